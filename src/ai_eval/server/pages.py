"""The pages. None of them changes anything that is stored."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, groupby

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from ai_eval.report.formats import FORMATS
from ai_eval.report.page import banner
from ai_eval.server import api
from ai_eval.server.errors import NotFoundError
from ai_eval.server.listing import scores_of
from ai_eval.server.parameters import PageNumber, Position, RunCount, Search, Served, State
from ai_eval.server.plots import plots
from ai_eval.server.rendering import render
from ai_eval.server.sides import contender
from ai_eval.server.trends import FLAKY_WINDOW
from ai_eval.store.archive import RunIndex
from ai_eval.store.endpoints import KEY_VARIABLE
from ai_eval.store.summaries import SuiteSummary
from ai_eval.store.votes import Votes

_MOST_CHOICES = 1000

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class _Choice:
    value: str
    label: str


@router.get("/")
def runs_page(
    request: Request,
    served: Served,
    page: PageNumber = 1,
    state: State = "",
    suite: str = "",
    search: Search = "",
) -> HTMLResponse:
    with served.workspace.store() as store:
        suites = RunIndex(store).suite_names()
    runs = api.list_stored_runs(served, page, state, suite, search)
    return render(request, "runs.html", runs=runs, suites=suites, state=state, suite=suite, search=search)


@router.get("/runs/{id}")
def run_page(
    request: Request,
    served: Served,
    id: str,
    page: PageNumber = 1,
    suite: Position = -1,
    outcome: str = "",
    search: Search = "",
    case: str = "",
) -> HTMLResponse:
    listed, reading = api.get_run(served, id), served.workspace.reading(id)
    baseline = None
    with suppress(NotFoundError):
        baseline = reading.run.baseline and api.get_run(served, reading.run.baseline.id)
    return render(
        request,
        "run.html",
        listed=listed,
        run=reading.run,
        banner=Markup(banner(reading.run, reading.view)),
        report=Markup(reading.report_html),
        chart=Markup(reading.chart_html),
        found=reading.cases(page, suite, outcome, search, case),
        filters={"suite": suite, "outcome": outcome, "search": search, "case": case},
        baseline=baseline,
        launch=served.launcher.launch_of(id),
        is_ours=served.launcher.is_running(id),
        formats=FORMATS,
    )


@router.get("/start")
def start_page(
    request: Request, served: Served, suite: str = "", model: str = "", endpoint: str = "", baseline: str = ""
) -> HTMLResponse:
    suites = api.list_suites(served)
    chosen = next((each for each in suites if each.name == suite), suites[0] if suites else None)
    with served.workspace.store() as store:
        earlier = RunIndex(store).history(chosen.name, _MOST_CHOICES)[::-1] if chosen else []
    return render(
        request,
        "start.html",
        suites=suites,
        chosen=chosen,
        endpoints=api.list_endpoints(served),
        baselines=_choices(earlier, variants=False),
        given={"model": model, "endpoint": endpoint, "baseline": baseline},
    )


@router.get("/suites")
def suites_page(request: Request, served: Served) -> HTMLResponse:
    with served.workspace.store() as store:
        latest = {summary.suite: (scores_of(summary), runs) for summary, runs in RunIndex(store).latest()}
    stored = {each.name: each for each in api.list_suites(served)}
    return render(request, "suites.html", names=sorted({*latest, *stored}), latest=latest, stored=stored)


@router.get("/history")
def history_page(
    request: Request, served: Served, suite: str, branch: str = "", runs: RunCount = 50
) -> HTMLResponse:
    trend = api.get_history(served, suite, branch, runs)
    return render(
        request,
        "history.html",
        trend=trend,
        plots=plots(trend.points) if trend.points else [],
        is_stored=any(each.name == suite for each in api.list_suites(served)),
        branch=branch,
        runs=runs,
        window=FLAKY_WINDOW,
    )


@router.get("/compare")
def compare_page(
    request: Request,
    served: Served,
    a: str = "",
    b: str = "",
    page: PageNumber = 1,
    outcome: str = "",
    search: Search = "",
) -> HTMLResponse:
    compared = api.compare_sides(served, a, b, page, outcome, search) if a and b else None
    with served.workspace.store() as store:
        summaries = RunIndex(store).recent(_MOST_CHOICES)
    for id in {side.partition(".")[0] for side in (a, b) if side} - {each.run for each in summaries}:
        summaries += served.workspace.entry(id).suites
    choices = _choices(summaries, variants=True)
    values = {"a": a, "b": b, "offered": _offered(summaries, a, b), "outcome": outcome, "search": search}
    return render(request, "compare.html", compared=compared, choices=choices, **values)


@router.get("/votes")
def leaderboard_page(request: Request, served: Served, suite: str = "") -> HTMLResponse:
    with served.workspace.store() as store:
        archive = RunIndex(store)
        suites, suite = archive.suite_names(), suite or Votes(store).latest_suite() or ""
        summaries = archive.history(suite, 100)
    newest_first = sorted(summaries, key=lambda each: each.started, reverse=True)
    board = api.get_leaderboard(served, suite)
    return render(
        request, "votes.html", suites=suites, board=board, contenders=list(map(contender, newest_first))
    )


@router.get("/vote")
def ballot_page(request: Request, served: Served, a: str, b: str, last: str = "") -> HTMLResponse:
    ballot, reveal = served.ballots.draw(a, b), served.ballots.reveal(last) if last else None
    return render(request, "vote.html", ballot=ballot, reveal=reveal)


@router.get("/settings")
def settings_page(request: Request, served: Served, edit: str = "") -> HTMLResponse:
    endpoints = api.list_endpoints(served)
    edited = next((each for each in endpoints if each.name == edit), None)
    can_encrypt = bool(served.workspace.environ.get(KEY_VARIABLE))
    return render(request, "settings.html", endpoints=endpoints, edited=edited, can_encrypt=can_encrypt)


@router.get("/api")
def api_page(request: Request) -> HTMLResponse:
    return render(request, "api.html", paths=request.app.openapi()["paths"], address=str(request.base_url))


def _offered(summaries: list[SuiteSummary], a: str, b: str) -> list[str]:
    """The two choices to select. Unless they are given: the newest run, and its suite's one before."""
    b = b or (summaries[0].run if summaries else "")
    run = b.partition(".")[0]
    suites = {each.suite for each in summaries if each.run == run}
    earlier = dropwhile(lambda each: each.run != run, summaries)
    a = a or next(
        (each.run for each in (*earlier, *summaries) if each.run != run and each.suite in suites), ""
    )
    parts = Counter(each.run for each in summaries)
    sides = [a, b] if a else [f"{run}.0", f"{run}.1"]
    return [whole if parts[whole := side.partition(".")[0]] == 1 else side for side in sides]


def _choices(summaries: list[SuiteSummary], variants: bool) -> list[_Choice]:
    """Each run, and with `variants` each part of one that has several."""
    choices = []
    for id, group in groupby(summaries, lambda each: each.run):
        first, *rest = own = list(group)
        names = ", ".join(dict.fromkeys(each.suite for each in own))
        told = [names[:60], "" if rest else ", ".join(first.served)[:60], first.branch, first.verdict, id]
        choices.append(_Choice(id, " · ".join(filter(None, told))))
        if rest and variants:
            choices += [
                _Choice(each.side, f"↳ {each.suite} · {each.variant or 'all cases'} · {id}") for each in own
            ]
    return choices

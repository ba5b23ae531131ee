"""The routes of the dashboard's pages. None of them changes anything that is stored."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, groupby

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, Response
from markupsafe import Markup

from ai_eval.core.run import Run
from ai_eval.report.formats import FORMATS
from ai_eval.report.page import banner
from ai_eval.server import api
from ai_eval.server.errors import NotFoundError
from ai_eval.server.guard import origin_of
from ai_eval.server.images import image_response
from ai_eval.server.launch_details import LaunchDetails
from ai_eval.server.listing import scores_of
from ai_eval.server.parameters import InjectedServices, PageNumber, RunCount, Search, State, SuitePosition
from ai_eval.server.plots import plots
from ai_eval.server.rendering import render
from ai_eval.server.run_view import ALL_SUITES
from ai_eval.server.sides import contender, run_id_of
from ai_eval.server.suites import named_in, parsed
from ai_eval.server.trends import FLAKY_WINDOW
from ai_eval.store.endpoints import KEY_VARIABLE
from ai_eval.store.run_index import RunIndex
from ai_eval.store.suites import StoredSuites
from ai_eval.store.summaries import SuiteSummary
from ai_eval.store.votes import Votes
from ai_eval.util.secrets import Masker

_MOST_OPTIONS = 1000

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class _SelectOption:
    value: str
    label: str


@router.get("/")
def runs_page(
    request: Request,
    services: InjectedServices,
    page: PageNumber = 1,
    state: State = "",
    suite: str = "",
    search: Search = "",
) -> HTMLResponse:
    with services.workspace.store() as store:
        suites = RunIndex(store).suite_names()
    runs = api.list_stored_runs(services, page, state, suite, search)
    return render(request, "runs.html", runs=runs, suites=suites, state=state, suite=suite, search=search)


@router.get("/runs/{id}")
def run_page(
    request: Request,
    services: InjectedServices,
    id: str,
    page: PageNumber = 1,
    suite: SuitePosition = ALL_SUITES,
    outcome: str = "",
    search: Search = "",
    case: str = "",
) -> HTMLResponse:
    listed = api.get_run(services, id)
    run_view = services.workspace.run_view(id)
    baseline = None
    if run_view.run.baseline:
        with suppress(NotFoundError):  # the baseline need not be in this store
            baseline = api.get_run(services, run_view.run.baseline.id)
    return render(
        request,
        "run.html",
        listed=listed,
        run=run_view.run,
        banner=Markup(banner(run_view.run, run_view.view)),
        report=Markup(run_view.report_html),
        chart=Markup(run_view.chart_html),
        case_list=run_view.cases(page, suite, outcome, search, case),
        filters={"suite": suite, "outcome": outcome, "search": search, "case": case},
        baseline=baseline,
        launch=services.launcher.launch_of(id),
        details=LaunchDetails.load(services.workspace.folder, id),
        served=sorted({model for summary in services.workspace.entry(id).suites for model in summary.served}),
        commonest_error=_commonest_error(run_view.run) if listed.state == "error" else None,
        can_cancel=services.launcher.is_running(id),
        formats=FORMATS,
    )


@router.get("/runs/{id}/images/{digest}")
def image(services: InjectedServices, id: str, digest: str) -> Response:
    return image_response(services.workspace.run_view(id).images.find(digest))


@router.get("/ballots/{id}/images/{digest}")
def ballot_image(services: InjectedServices, id: str, digest: str) -> Response:
    """Serves an image at an address that does not tell a voter whose it is."""
    return image_response(services.ballots.image(id, digest))


@router.get("/start")
def start_page(
    request: Request,
    services: InjectedServices,
    suite: str = "",
    model: str = "",
    endpoint: str = "",
    baseline: str = "",
    repeats: str = "",
) -> HTMLResponse:
    suites = api.list_suites(services)
    chosen = None
    source = None
    newest_first: list[SuiteSummary] = []
    if suites:
        chosen = next((stored for stored in suites if stored.name == suite), suites[0])
        with services.workspace.store() as store:
            newest_first = RunIndex(store).history(chosen.name, _MOST_OPTIONS)[::-1]
            source = StoredSuites(store).source(chosen.name)
    module = parsed(source) if source else {}
    return render(
        request,
        "start.html",
        suites=suites,
        chosen=chosen,
        own_models=[Masker(services.workspace.environ)(model) for model in named_in(module, "model")],
        own_endpoints=named_in(module, "endpoint"),
        endpoints=api.list_endpoints(services),
        baselines=_run_options(newest_first, with_variants=False),
        prefilled={"model": model, "endpoint": endpoint, "baseline": baseline, "repeats": repeats},
    )


@router.get("/suites")
def suites_page(request: Request, services: InjectedServices, edit: str = "") -> HTMLResponse:
    with services.workspace.store() as store:
        latest = {
            variants[0].suite: (list(map(scores_of, variants)), runs)
            for variants, runs in RunIndex(store).latest()
        }
        source = StoredSuites(store).source(edit) if edit else None
    if edit and not source:
        raise NotFoundError(f"there is no stored suite '{edit}'")
    file_name, text = source or ("", "")
    stored = {suite.name: suite for suite in api.list_suites(services)}
    return render(
        request,
        "suites.html",
        names=sorted({*latest, *stored}),
        latest=latest,
        stored=stored,
        edit=edit,
        file_name=file_name,
        text=text,
    )


@router.get("/history")
def history_page(
    request: Request, services: InjectedServices, suite: str, branch: str = "", runs: RunCount = 50
) -> HTMLResponse:
    trend = api.get_history(services, suite, branch, runs)
    return render(
        request,
        "history.html",
        trend=trend,
        plots=plots(trend.points) if trend.points else [],
        is_stored=any(stored.name == suite for stored in api.list_suites(services)),
        branch=branch,
        runs=runs,
        window=FLAKY_WINDOW,
    )


@router.get("/compare")
def compare_page(
    request: Request,
    services: InjectedServices,
    a: str = "",
    b: str = "",
    page: PageNumber = 1,
    outcome: str = "",
    search: Search = "",
) -> HTMLResponse:
    compared = api.compare_sides(services, a, b, page, outcome, search) if a and b else None
    with services.workspace.store() as store:
        summaries = RunIndex(store).recent(_MOST_OPTIONS)
    # A run that the address names must be among the options, however old it is.
    named_runs = {run_id_of(side) for side in (a, b) if side}
    for run_id in named_runs - {summary.run for summary in summaries}:
        summaries += services.workspace.entry(run_id).suites
    return render(
        request,
        "compare.html",
        compared=compared,
        options=_run_options(summaries, with_variants=True),
        selected=_selected_sides(summaries, a, b),
        a=a,
        b=b,
        outcome=outcome,
        search=search,
    )


@router.get("/votes")
def leaderboard_page(request: Request, services: InjectedServices, suite: str = "") -> HTMLResponse:
    with services.workspace.store() as store:
        index = RunIndex(store)
        suites = index.suite_names()
        suite = suite or Votes(store).latest_suite() or ""
        summaries = index.history(suite, 100)
    newest_first = sorted(summaries, key=lambda summary: summary.started, reverse=True)
    board = api.get_leaderboard(services, suite)
    return render(
        request, "votes.html", suites=suites, board=board, contenders=list(map(contender, newest_first))
    )


@router.get("/vote")
def ballot_page(request: Request, services: InjectedServices, a: str, b: str, last: str = "") -> HTMLResponse:
    ballot = services.ballots.draw(a, b)
    reveal = services.ballots.reveal(last) if last else None
    return render(request, "vote.html", ballot=ballot, reveal=reveal)


@router.get("/settings")
def settings_page(request: Request, services: InjectedServices, edit: str = "") -> HTMLResponse:
    endpoints = api.list_endpoints(services)
    edited = next((endpoint for endpoint in endpoints if endpoint.name == edit), None)
    can_encrypt = bool(services.workspace.environ.get(KEY_VARIABLE))
    return render(request, "settings.html", endpoints=endpoints, edited=edited, can_encrypt=can_encrypt)


@router.get("/api")
def api_page(request: Request) -> HTMLResponse:
    return render(request, "api.html", paths=request.app.openapi()["paths"], address=origin_of(request))


def _commonest_error(run: Run) -> tuple[str, int] | None:
    """Returns the message that the most trials errored with, and how many did."""
    messages = Counter(
        trial.error_message for suite in run.suites for trial in suite.trials if trial.error_message
    )
    return messages.most_common(1)[0] if messages else None


def _selected_sides(summaries: list[SuiteSummary], a: str, b: str) -> list[str]:
    """Returns the two options to select: those given, or else the newest run and one to compare it with."""
    if not b and summaries:
        b = summaries[0].run
    run_b = run_id_of(b)
    a = a or _run_to_compare_with(run_b, summaries)
    sides = [a, b] if a else [f"{run_b}.0", f"{run_b}.1"]
    # A run with a single variant has no option but that for the whole run.
    variants = Counter(summary.run for summary in summaries)
    return [run_id_of(side) if variants[run_id_of(side)] == 1 else side for side in sides]


def _run_to_compare_with(run_id: str, newest_first: list[SuiteSummary]) -> str:
    """Returns another run of one of this run's suites: the one before it, or else the newest, or else ""."""
    suites = {summary.suite for summary in newest_first if summary.run == run_id}
    older = dropwhile(lambda summary: summary.run != run_id, newest_first)
    for summary in (*older, *newest_first):
        if summary.run != run_id and summary.suite in suites:
            return summary.run
    return ""


def _run_options(summaries: list[SuiteSummary], with_variants: bool) -> list[_SelectOption]:
    """Returns an option for each run, and `with_variants` also for each variant of a run that has several."""
    options = []
    for run_id, group in groupby(summaries, lambda summary: summary.run):
        variants = list(group)
        first = variants[0]
        suite_names = ", ".join(dict.fromkeys(variant.suite for variant in variants))
        models = ", ".join(first.served) if len(variants) == 1 else ""
        verdict = "altered" if first.altered else first.verdict
        label_parts = [suite_names[:60], models[:60], first.branch, verdict, run_id]
        options.append(_SelectOption(run_id, " · ".join(filter(None, label_parts))))
        if with_variants and len(variants) > 1:
            for variant in variants:
                label = f"↳ {variant.suite} · {variant.variant or 'all cases'} · {run_id}"
                options.append(_SelectOption(variant.side, label))
    return options

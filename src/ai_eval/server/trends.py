"""A suite over time: its metrics run by run, and the cases that can't make up their minds."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from ai_eval.report.dumps import case_name
from ai_eval.server.errors import NotFoundError
from ai_eval.server.listing import Scores, scores_of
from ai_eval.server.workspace import Workspace
from ai_eval.store.archive import RunIndex
from ai_eval.store.summaries import SuiteSummary, Tally

FLAKY_WINDOW = 20
_MOST_FLAKY = 10


@dataclass(frozen=True)
class Sighting:
    run: str
    outcome: Literal["passed", "failed", "mixed"]


@dataclass(frozen=True)
class FlakyCase:
    id: str
    name: str
    variant: str | None
    mixed: int
    """Runs in which it both passed and failed."""
    flips: int
    """Times that it went from passing to failing or back, on one branch and with one subject."""
    runs: list[Sighting]


@dataclass(frozen=True)
class Trend:
    suite: str
    branches: list[str]
    points: list[Scores]
    flakiest: list[FlakyCase]


def trend(workspace: Workspace, suite: str, branch: str, runs: int) -> Trend:
    with workspace.store() as store:
        archive = RunIndex(store)
        if suite not in archive.suite_names():
            raise NotFoundError(f"no run has a suite '{suite}'")
        summaries, branches = archive.history(suite, runs, branch or None), archive.branches(suite)
        by_variant: dict[str | None, list[tuple[SuiteSummary, Tally]]] = defaultdict(list)
        recent = list(dict.fromkeys(each.run for each in summaries))[-FLAKY_WINDOW:]
        for each in summaries:
            if each.run in recent:
                by_variant[each.variant].append((each, archive.tally(each)))
    found = [case for tallies in by_variant.values() for case in _flaky(tallies)]
    found = sorted(found, key=lambda case: (-case.mixed - case.flips, case.id))[:_MOST_FLAKY]
    names = _names(workspace, summaries[-1], {case.id for case in found}) if found else {}
    flakiest = [replace(case, name=names.get(case.id, case.id)) for case in found]
    return Trend(suite, branches, list(map(scores_of, summaries)), flakiest)


def _flaky(tallies: list[tuple[SuiteSummary, Tally]]) -> list[FlakyCase]:
    """A case that broke and stayed broken is not flaky, nor is one that another model answers otherwise."""
    unsteady = {id for _, tally in tallies for id in tally.others}
    passed: dict[str, dict[int, bool]] = defaultdict(dict)
    mixed: dict[str, int] = defaultdict(int)
    for index, (_, tally) in enumerate(tallies):
        for id in unsteady.intersection(tally.steady):
            passed[id][index] = True
        for id, (passes, _) in tally.others.items():
            if passes:
                mixed[id] += 1
            else:
                passed[id][index] = False
    subjects = [(summary.subject_digest, summary.branch or "") for summary, _ in tallies]

    def flips(id: str) -> int:
        seen = sorted(passed[id].items(), key=lambda each: subjects[each[0]])
        return sum(was != now and subjects[a] == subjects[b] for (a, was), (b, now) in pairwise(seen))

    def sightings(id: str) -> list[Sighting]:
        return [
            Sighting(
                summary.run,
                "mixed" if index not in passed[id] else "passed" if passed[id][index] else "failed",
            )
            for index, (summary, tally) in enumerate(tallies)
            if index in passed[id] or id in tally.others
        ]

    scored = [(id, mixed[id], flips(id)) for id in unsteady]
    worst = sorted(
        (each for each in scored if each[1] or each[2] > 1), key=lambda each: (-each[1] - each[2], each[0])
    )
    variant = tallies[0][0].variant
    return [FlakyCase(id, id, variant, both, turns, sightings(id)) for id, both, turns in worst[:_MOST_FLAKY]]


def _names(workspace: Workspace, newest: SuiteSummary, ids: set[str]) -> dict[str, str]:
    cases = workspace.reading(newest.run).run.suites[newest.position].cases
    return {case.id: case_name(case).text for case in cases if case.id in ids}

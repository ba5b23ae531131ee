"""Follows a suite over time: its metrics run by run, and the cases that pass only now and then."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from ai_eval.report.dumps import case_name
from ai_eval.server.errors import NotFoundError
from ai_eval.server.listing import Scores, scores_of
from ai_eval.server.workspace import Workspace
from ai_eval.store.run_index import RunIndex
from ai_eval.store.summaries import SuiteSummary, Tally

FLAKY_WINDOW = 20
"""How many of the newest runs are searched for flaky cases."""
_MOST_FLAKY = 10

_RunOutcome = Literal["passed", "failed", "mixed"]
_Setup = tuple[str, str | None]
"""A subject's digest and a branch. Runs of one setup ought to agree."""


@dataclass(frozen=True)
class Sighting:
    """How one case did in one run."""

    run: str
    outcome: _RunOutcome


@dataclass(frozen=True)
class FlakyCase:
    """A case that sometimes passes and sometimes fails."""

    id: str
    name: str
    variant: str | None
    mixed: int
    """The number of runs in which it both passed and failed."""
    flips: int
    """How often it went from passing to failing or back, on one branch and with one subject."""
    runs: list[Sighting]
    rate: float
    """The share of its trials that went against its usual outcome, with each run weighing the same."""


@dataclass(frozen=True)
class Trend:
    """A suite's history, the oldest run first."""

    suite: str
    branches: list[str]
    points: list[Scores]
    flakiest: list[FlakyCase]
    unsteady: list[FlakyCase]
    """The cases that went back and forth only as the subject or the branch changed, which may be why."""
    searched: int
    """The number of runs that were searched for both kinds."""


def trend(workspace: Workspace, suite: str, branch: str, runs: int) -> Trend:
    """Returns the history of a suite's newest `runs` runs, on one branch or, with "", on all."""
    by_variant: dict[str | None, list[tuple[SuiteSummary, Tally]]] = defaultdict(list)
    with workspace.store() as store:
        index = RunIndex(store)
        if suite not in index.suite_names():
            raise NotFoundError(f"no run has a suite '{suite}'")
        summaries = index.history(suite, runs, branch or None, regrades=False)
        branches = index.branches(suite)
        recent_runs = list(dict.fromkeys(summary.run for summary in summaries))[-FLAKY_WINDOW:]
        for summary in summaries:
            if summary.run in recent_runs:
                by_variant[summary.variant].append((summary, index.tally(summary)))
    flaky: list[FlakyCase] = []
    unsteady: list[FlakyCase] = []
    for tallies in by_variant.values():
        for case_id, shares in _pass_shares([tally for _, tally in tallies]).items():
            seen = [(tallies[index][0], share) for index, share in shares.items()]
            if case := _if_flaky(case_id, seen, by_setup=True):
                flaky.append(case)
            elif case := _if_flaky(case_id, seen, by_setup=False):
                unsteady.append(case)
    return Trend(
        suite,
        branches,
        points=list(map(scores_of, summaries)),
        flakiest=_worst_with_names(workspace, summaries, flaky),
        unsteady=_worst_with_names(workspace, summaries, unsteady),
        searched=len(recent_runs),
    )


def _pass_shares(tallies: list[Tally]) -> dict[str, dict[int, float]]:
    """Returns the share of trials that passed, by case and index of the run, for cases that ever failed."""
    failed = {case_id for tally in tallies for case_id in tally.others}
    shares: dict[str, dict[int, float]] = defaultdict(dict)
    for index, tally in enumerate(tallies):
        for case_id in failed.intersection(tally.steady):
            shares[case_id][index] = 1
        for case_id, (passes, trials) in tally.others.items():
            shares[case_id][index] = passes / trials
    return shares


def _if_flaky(case_id: str, seen: list[tuple[SuiteSummary, float]], by_setup: bool) -> FlakyCase | None:
    """Returns the case, named by its id, if it went back and forth: within a setup, or over all runs."""
    groups: dict[_Setup | None, list[float]] = defaultdict(list)
    for summary, share in seen:
        groups[(summary.subject_digest, summary.branch) if by_setup else None].append(share)
    mixed = sum(0 < share < 1 for _, share in seen)
    flips = sum(map(_count_flips, groups.values()))
    # A single flip is a case that broke and stayed broken, or that was fixed.
    if not mixed and flips <= 1:
        return None
    unusual = sum(min(sum(shares), len(shares) - sum(shares)) for shares in groups.values())
    return FlakyCase(
        id=case_id,
        name=case_id,
        variant=seen[0][0].variant,
        mixed=mixed,
        flips=flips,
        runs=[Sighting(summary.run, _outcome(share)) for summary, share in seen],
        rate=unusual / len(seen),
    )


def _outcome(share: float) -> _RunOutcome:
    if share == 1:
        return "passed"
    return "mixed" if share else "failed"


def _count_flips(shares: list[float]) -> int:
    """Counts a case's turns between passing every trial and failing every trial."""
    clear = [share for share in shares if share in (0, 1)]
    return sum(before != after for before, after in pairwise(clear))


def _worst_with_names(
    workspace: Workspace, summaries: list[SuiteSummary], cases: list[FlakyCase]
) -> list[FlakyCase]:
    """Returns the cases with the highest rates, under the names that they have in the newest run."""
    if not cases:
        return []
    flaky = sorted(cases, key=lambda case: (-case.rate, -case.mixed - case.flips, case.id))[:_MOST_FLAKY]
    newest = summaries[-1]
    ids = {case.id for case in flaky}
    records = workspace.run_view(newest.run).run.suites[newest.position].cases
    names = {record.id: case_name(record).text for record in records if record.id in ids}
    return [replace(case, name=names.get(case.id, case.id)) for case in flaky]

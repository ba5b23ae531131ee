"""Follows a suite over time: its metrics run by run, and the cases that pass only now and then."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal

from ai_eval.report.dumps import case_name
from ai_eval.server.errors import NotFoundError
from ai_eval.server.listing import Scores, scores_of
from ai_eval.server.workspace import Workspace
from ai_eval.store.archive import RunIndex
from ai_eval.store.summaries import SuiteSummary, Tally

FLAKY_WINDOW = 20
"""How many of the newest runs are searched for flaky cases."""
_MOST_FLAKY = 10

_RunOutcome = Literal["passed", "failed", "mixed"]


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


@dataclass(frozen=True)
class Trend:
    """A suite's history, the oldest run first."""

    suite: str
    branches: list[str]
    points: list[Scores]
    flakiest: list[FlakyCase]


def trend(workspace: Workspace, suite: str, branch: str, runs: int) -> Trend:
    """Returns the history of a suite's newest `runs` runs, on one branch or, with "", on all."""
    by_variant: dict[str | None, list[tuple[SuiteSummary, Tally]]] = defaultdict(list)
    with workspace.store() as store:
        index = RunIndex(store)
        if suite not in index.suite_names():
            raise NotFoundError(f"no run has a suite '{suite}'")
        summaries = index.history(suite, runs, branch or None)
        branches = index.branches(suite)
        recent_runs = list(dict.fromkeys(summary.run for summary in summaries))[-FLAKY_WINDOW:]
        for summary in summaries:
            if summary.run in recent_runs:
                by_variant[summary.variant].append((summary, index.tally(summary)))
    flaky = [case for tallies in by_variant.values() for case in _flakiest_of_variant(tallies)]
    flaky.sort(key=lambda case: (-(case.mixed + case.flips), case.id))
    flakiest = _with_names(workspace, summaries[-1], flaky[:_MOST_FLAKY]) if flaky else []
    return Trend(suite, branches, points=list(map(scores_of, summaries)), flakiest=flakiest)


def _flakiest_of_variant(tallies: list[tuple[SuiteSummary, Tally]]) -> list[FlakyCase]:
    """Returns the flakiest cases in one variant's runs. They are named by their ids for now."""
    summaries = [summary for summary, _ in tallies]
    setups = [(summary.subject_digest, summary.branch or "") for summary in summaries]
    outcomes_by_case = _outcomes_of_unsteady_cases([tally for _, tally in tallies])
    counts = {}
    for case_id, outcomes in outcomes_by_case.items():
        mixed = list(outcomes.values()).count("mixed")
        flips = _count_flips(outcomes, setups)
        # A single flip is a case that broke and stayed broken, or that was fixed.
        if mixed or flips > 1:
            counts[case_id] = (mixed, flips)
    worst_first = sorted(counts, key=lambda case_id: (-sum(counts[case_id]), case_id))

    flakiest = []
    for case_id in worst_first[:_MOST_FLAKY]:
        mixed, flips = counts[case_id]
        runs = [
            Sighting(summaries[index].run, outcome) for index, outcome in outcomes_by_case[case_id].items()
        ]
        variant = summaries[0].variant
        flakiest.append(
            FlakyCase(id=case_id, name=case_id, variant=variant, mixed=mixed, flips=flips, runs=runs)
        )
    return flakiest


def _outcomes_of_unsteady_cases(tallies: list[Tally]) -> dict[str, dict[int, _RunOutcome]]:
    """Returns the outcomes of each case that failed at least once, by its id and the index of the run."""
    unsteady = {case_id for tally in tallies for case_id in tally.others}
    outcomes: dict[str, dict[int, _RunOutcome]] = defaultdict(dict)
    for index, tally in enumerate(tallies):
        for case_id in unsteady.intersection(tally.steady):
            outcomes[case_id][index] = "passed"
        for case_id, (passes, _) in tally.others.items():
            outcomes[case_id][index] = "mixed" if passes else "failed"
    return outcomes


def _count_flips(outcomes: dict[int, _RunOutcome], setups: list[tuple[str, str]]) -> int:
    """Counts a case's turns between passing and failing. Another subject or branch may rightly differ."""
    flips = 0
    latest: dict[tuple[str, str], _RunOutcome] = {}
    for index, outcome in outcomes.items():
        if outcome == "mixed":
            continue
        if latest.get(setups[index], outcome) != outcome:
            flips += 1
        latest[setups[index]] = outcome
    return flips


def _with_names(workspace: Workspace, newest: SuiteSummary, flaky: list[FlakyCase]) -> list[FlakyCase]:
    """Returns the cases with the names that they have in the newest run."""
    ids = {case.id for case in flaky}
    records = workspace.run_view(newest.run).run.suites[newest.position].cases
    names = {record.id: case_name(record).text for record in records if record.id in ids}
    return [replace(case, name=names.get(case.id, case.id)) for case in flaky]

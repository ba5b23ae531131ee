"""Finds the cases that got a new id since the baseline, so that they are still compared."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter

from msgspec.structs import replace

from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Trial

_Likeness = Callable[[CaseRecord], Hashable]
# The first tells apart cases that share their input and expected value.
_STRICTEST_FIRST: tuple[_Likeness, ...] = (
    attrgetter("input_digest", "expected_digest", "scoring_digest", "metadata_digest"),
    attrgetter("input_digest", "expected_digest"),
)


def baseline_with_ids_of(run: Run, baseline: Run) -> Run:
    """Returns the baseline with each renamed case, in every suite, under the id that it has in `run`."""
    cases = {suite.identity: suite.cases for suite in run.suites}
    suites = [with_ids_of(cases.get(suite.identity, ()), suite) for suite in baseline.suites]
    return replace(baseline, suites=suites)


def with_ids_of(cases: Sequence[CaseRecord], baseline: SuiteResult) -> SuiteResult:
    """Returns the baseline's suite with each renamed case under the id that it has in `cases`."""
    return with_new_ids(baseline, find_renames(baseline.cases, cases))


def find_renames(before: Sequence[CaseRecord], after: Sequence[CaseRecord]) -> dict[str, str]:
    """Returns the old id of each renamed case, by its new id.

    Among the cases that are not the same under their own id, two are paired if they are the only ones with
    their input and expected value. Only digests are read, so a private baseline serves too.
    """
    unpaired_before = {case.id: case for case in before}
    unpaired_after = {}
    for case in after:
        old_case = unpaired_before.get(case.id)
        if old_case and old_case.is_same_as(case):
            del unpaired_before[case.id]
        else:
            unpaired_after[case.id] = case

    renamed = {}
    for likeness in _STRICTEST_FIRST:
        old_ids = _unique_ids(unpaired_before.values(), likeness)
        for key, new_id in _unique_ids(unpaired_after.values(), likeness).items():
            if key in old_ids:
                renamed[new_id] = old_ids[key]
                del unpaired_before[old_ids[key]]
                del unpaired_after[new_id]
    return renamed


def _unique_ids(cases: Iterable[CaseRecord], likeness: _Likeness) -> dict[Hashable, str]:
    """Returns the id of each case that is like no other."""
    alike = defaultdict(list)
    for case in cases:
        alike[likeness(case)].append(case.id)
    return {key: ids[0] for key, ids in alike.items() if len(ids) == 1}


def with_new_ids(baseline: SuiteResult, renamed: dict[str, str]) -> SuiteResult:
    """Returns the suite's cases and trials under their new ids. Its own assessment is left out."""
    if not renamed:
        return baseline
    new_ids = {old_id: new_id for new_id, old_id in renamed.items()}
    # Where ids are row numbers, a deleted case's id passes to the next row. The two must stay apart.
    taken = {*renamed, *(case.id for case in baseline.cases)}
    for case in baseline.cases:
        if case.id in renamed and case.id not in new_ids:
            free_id = case.id
            while free_id in taken:
                free_id += " (old)"
            taken.add(free_id)
            new_ids[case.id] = free_id

    def moved(trials: list[Trial]) -> list[Trial]:
        return [replace(trial, case=new_ids.get(trial.case, trial.case)) for trial in trials]

    return replace(
        baseline,
        cases=[replace(case, id=new_ids.get(case.id, case.id)) for case in baseline.cases],
        trials=moved(baseline.trials),
        preferences=moved(baseline.preferences),
        replayed={new_ids.get(case_id, case_id): count for case_id, count in baseline.replayed.items()},
        findings=[],
        regressed=[],
        comparison=None,
    )

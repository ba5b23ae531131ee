"""Finds the edits to a suite's own rules, its slices and its critical cases that could make a pass easier."""

from collections.abc import Iterator

from ai_eval.core.findings import Edit
from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.rules import settings_with
from ai_eval.core.run import Run
from ai_eval.gate.rules import loosened_in_suite


def edits_to_rules(run: Run, suite: SuiteResult, baseline: Run, old_suite: SuiteResult) -> Iterator[Edit]:
    """Yields the edits of an assessed suite. `old_suite` must have its renamed cases under their new ids."""
    before = settings_with(baseline.gate, old_suite.rules)
    after = settings_with(run.gate, suite.rules)
    for key in loosened_in_suite(run, suite, baseline, old_suite):
        yield Edit("gate_loosened", suite.title, key, before=getattr(before, key), after=getattr(after, key))

    cases = {case.id: case for case in suite.cases}
    in_both = [(old, cases[old.id]) for old in old_suite.cases if old.id in cases]
    gone = set(suite.comparison.gone if suite.comparison else ())
    if removed := [old.id for old in old_suite.cases if old.critical and old.id in gone]:
        yield Edit("critical_removed", suite.title, cases=removed)
    if untagged := [new.id for old, new in in_both if old.critical and not new.critical]:
        yield Edit("critical_untagged", suite.title, cases=untagged)

    for by in dict.fromkeys(before.slice_by):
        moved = [new.id for old, new in in_both if _slice_keys(old, by) - _slice_keys(new, by)]
        if moved and by not in after.slice_by:
            yield Edit("slicing_removed", suite.title, by)
        elif moved and by != "expected":  # a changed expected value is an edit already
            yield Edit("slice_left", suite.title, by, cases=moved)


def _slice_keys(case: CaseRecord, by: str) -> set[str]:
    return {name.key for name in case.slices if name.by == by}

"""Finds the edits to the evals themselves, since the baseline, that could make a pass easier."""

from collections.abc import Iterator

from ai_eval.core.findings import Edit, EditKind, is_below
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.gate.renames import with_ids_of
from ai_eval.gate.rule_edits import edits_to_rules
from ai_eval.gate.rules import loosened

_DIGEST_BY_EDIT: dict[EditKind, str] = {
    "input_changed": "input_digest",
    "expected_changed": "expected_digest",
    "scoring_changed": "scoring_digest",
    "metadata_changed": "metadata_digest",
}


def missing_suites(run: Run, baseline: Run) -> list[SuiteResult]:
    """Returns the baseline's suites that are gone. Only a run of everything can tell that from left out."""
    if not run.selection.everything or run.selection.some_cases:
        return []
    present = {suite.identity for suite in run.suites}
    return [suite for suite in baseline.suites if suite.identity not in present]


def find_edits(run: Run, baseline: Run) -> Iterator[Edit]:
    """Yields the edits of a run whose suites are assessed already."""
    yield from _edits_to_settings(run, baseline)
    for suite in missing_suites(run, baseline):
        yield Edit("suite_removed", suite.title)
    old_suites = {suite.identity: suite for suite in baseline.suites}
    for suite in run.suites:
        old_suite = old_suites.get(suite.identity)
        if not old_suite:
            continue
        if old_suite.gate and not suite.gate:
            yield Edit("suite_ungated", suite.title)
        if old_suite.conversation_digest != suite.conversation_digest:
            yield Edit("conversation_changed", suite.title)
        yield from _edits_to_metrics(suite, old_suite, run.selection.some_cases)
        old_suite = with_ids_of(suite.cases, old_suite)
        yield from edits_to_rules(run, suite, baseline, old_suite)
        yield from _edits_to_cases(suite, old_suite)


def _edits_to_settings(run: Run, baseline: Run) -> Iterator[Edit]:
    # A suite that sets a key for itself is listed too, with its own values.
    for key in loosened(baseline.gate, run.gate):
        yield Edit(
            "gate_loosened", name=key, before=getattr(baseline.gate, key), after=getattr(run.gate, key)
        )
    if baseline.fail and not run.fail:
        yield Edit("gate_loosened", name="fail", before=True, after=False)


def _edits_to_metrics(suite: SuiteResult, old_suite: SuiteResult, some_cases: bool) -> Iterator[Edit]:
    metrics = {metric.key: metric for metric in suite.metrics}
    for old in old_suite.metrics:
        new = metrics.get(old.key)
        if not new:
            # In a run of some cases, the metric may belong to the others.
            if not some_cases:
                yield Edit("metric_removed", suite.title, old.key)
            continue
        if is_below(new.threshold, old.threshold):
            yield Edit("threshold_lowered", suite.title, old.key, before=old.threshold, after=new.threshold)
        if old.gate and not new.gate:
            yield Edit("metric_ungated", suite.title, old.key)
        if old.evaluator_digest != new.evaluator_digest:
            yield Edit("evaluator_changed", suite.title, old.key)


def _edits_to_cases(suite: SuiteResult, old_suite: SuiteResult) -> Iterator[Edit]:
    if suite.comparison and suite.comparison.gone:
        yield Edit("cases_removed", suite.title, cases=suite.comparison.gone)
    old_cases = {case.id: case for case in old_suite.cases}
    in_both = [(old_cases[case.id], case) for case in suite.cases if case.id in old_cases]
    for kind, digest in _DIGEST_BY_EDIT.items():
        changed = [new.id for old, new in in_both if getattr(old, digest) != getattr(new, digest)]
        if changed:
            yield Edit(kind, suite.title, cases=changed)

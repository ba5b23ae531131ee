"""What a change did to the evals themselves, where that could make a pass easier."""

from collections.abc import Iterator

from ai_eval.core.results import Edit, EditKind, SuiteResult, is_below
from ai_eval.core.run import Run

_LOOSER_WHEN_HIGHER = ("regression_rate", "mean_drop", "max_errors")
_LOOSER_WHEN_LOWER = ("regression_threshold", "baseline_repeats", "recheck")


def missing_suites(run: Run, baseline: Run) -> list[SuiteResult]:
    """Only a run of everything can tell that a suite is gone, and not just left out."""
    if not run.selection.everything or run.selection.some_cases:
        return []
    present = {suite.identity for suite in run.suites}
    return [suite for suite in baseline.suites if suite.identity not in present]


def edits(run: Run, baseline: Run) -> Iterator[Edit]:
    for name in (*_LOOSER_WHEN_HIGHER, *_LOOSER_WHEN_LOWER):
        before, after = getattr(baseline.gate, name), getattr(run.gate, name)
        if after > before if name in _LOOSER_WHEN_HIGHER else after < before:
            yield Edit("gate_loosened", name=name, before=before, after=after)
    if baseline.fail and not run.fail:
        yield Edit("gate_loosened", name="fail", before=True, after=False)
    for suite in missing_suites(run, baseline):
        yield Edit("suite_removed", suite.title)
    old = {suite.identity: suite for suite in baseline.suites}
    for suite in run.suites:
        if was := old.get(suite.identity):
            yield from _to_metrics(suite, was, run.selection.some_cases)
            yield from _to_cases(suite, was)


def _to_metrics(suite: SuiteResult, was: SuiteResult, some_cases: bool) -> Iterator[Edit]:
    if was.gate and not suite.gate:
        yield Edit("suite_ungated", suite.title)
    now = {metric.key: metric for metric in suite.metrics}
    for old in was.metrics:
        if not (new := now.get(old.key)):
            if not some_cases:
                yield Edit("metric_removed", suite.title, old.key)
            continue
        if is_below(new.threshold, old.threshold):
            yield Edit("threshold_lowered", suite.title, old.key, old.threshold, new.threshold)
        if old.gate and not new.gate:
            yield Edit("metric_ungated", suite.title, old.key)
        if old.evaluator_digest != new.evaluator_digest:
            yield Edit("evaluator_changed", suite.title, old.key)


def _to_cases(suite: SuiteResult, was: SuiteResult) -> Iterator[Edit]:
    if suite.comparison and suite.comparison.gone:
        yield Edit("cases_removed", suite.title, cases=suite.comparison.gone)
    old = {case.id: case for case in was.cases}
    kinds: dict[EditKind, str] = {
        "input_changed": "input_digest",
        "expected_changed": "expected_digest",
        "scoring_changed": "scoring_digest",
        "metadata_changed": "metadata_digest",
    }
    for kind, part in kinds.items():
        changed = [
            case.id for case in suite.cases if getattr(old.get(case.id, case), part) != getattr(case, part)
        ]
        if changed:
            yield Edit(kind, suite.title, cases=changed)

"""Why an assessed run is not a clean pass. The verdict and the report's first line both come from this."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ai_eval.core.results import Metric, SuiteResult
from ai_eval.core.run import Run, Verdict

Kind = Literal["unfinished", "errors", "unscored", "broke", "fell", "under", "lost", "gone"]
_WORST_FIRST: tuple[Kind, ...] = (
    "unfinished",
    "errors",
    "unscored",
    "broke",
    "fell",
    "under",
    "lost",
    "gone",
)
_ERRORS = _WORST_FIRST[:3]
_EXCUSABLE = ("broke", "fell", "lost", "gone")


@dataclass(frozen=True)
class Cause:
    kind: Kind
    suite: SuiteResult | None = None
    metric: Metric | None = None
    name: str = ""
    excused: bool = False


def causes(run: Run) -> list[Cause]:
    found = sorted(_causes(run), key=lambda cause: _WORST_FIRST.index(cause.kind))
    return [
        Cause(each.kind, each.suite, each.metric, each.name, bool(run.excuse) and each.kind in _EXCUSABLE)
        for each in found
    ]


def verdict_of(found: list[Cause]) -> Verdict:
    if any(cause.kind in _ERRORS for cause in found):
        return "error"
    return "pass" if all(cause.excused for cause in found) else "fail"


def _causes(run: Run) -> Iterator[Cause]:
    if not run.finished:
        yield Cause("unfinished")
        return
    if run.errors > run.gate.max_errors:
        yield Cause("errors")
    for title in run.lost_suites:
        yield Cause("gone", name=title)
    unscored = False
    for suite in run.suites:
        for cause in _of_suite(suite, run.selection.some_cases or run.controls) if suite.gate else ():
            unscored |= cause.kind == "unscored"
            yield cause
    graded = (grade for suite in run.suites for trial in suite.trials for grade in trial.scores)
    if not unscored and not any(grade.grade is not None and not grade.error for grade in graded):
        yield Cause("unscored")


def _of_suite(suite: SuiteResult, some_cases: bool) -> Iterator[Cause]:
    if comparison := suite.comparison:
        if comparison.too_many_broke:
            yield Cause("broke", suite)
        for key in comparison.lost_metrics:
            yield Cause("gone", suite, name=key)
    for metric in suite.metrics:
        if not metric.gate:
            continue
        if not metric.n and not some_cases:
            yield Cause("unscored", suite, metric)
        if metric.under:
            yield Cause("under", suite, metric)
        if metric.change and metric.change.fell:
            yield Cause("fell", suite, metric)
        if metric.change and metric.change.lost:
            yield Cause("lost", suite, metric)

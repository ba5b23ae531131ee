"""Lists why an assessed run is not a clean pass. The verdict and the report's headline come from this."""

from collections.abc import Iterator
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from ai_eval.core.findings import Metric
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run, Verdict

CauseKind = Literal[
    "unfinished",  # The run was cut off.
    "errors",  # More trials errored than `max_errors` allows.
    "mostly_errors",  # Most trials errored, even if those errors are old or within `max_errors`.
    "unscored",  # A gating metric, or the whole run, graded nothing.
    "critical",  # A critical case broke.
    "broke",  # More of a suite's cases broke than `regression_rate` allows.
    "fell",  # A mean fell by more than `mean_drop`, and beyond noise.
    "slice",  # Too many cases broke, or a mean fell, within one slice.
    "under",  # A mean is under its threshold.
    "cost",  # The cost rose past `max_cost_rise`, or can no longer be seen.
    "latency",  # The latency rose past `max_latency_rise`.
    "lost",  # Under half of the baseline's cases can still be compared.
    "gone",  # A gating suite or metric of the baseline no longer exists.
]
_WORST_FIRST = get_args(CauseKind)
_GIVE_AN_ERROR: tuple[CauseKind, ...] = ("unfinished", "errors", "mostly_errors", "unscored")
EXPENSES: tuple[CauseKind, ...] = ("cost", "latency")
_EXCUSABLE: tuple[CauseKind, ...] = ("critical", "broke", "fell", "slice", *EXPENSES, "lost", "gone")
_MAY_BE_DRIFT: tuple[CauseKind, ...] = ("critical", "broke", "fell", "slice", "under")
"""The causes that are confirmed on the base. One that turns out to be drift is no cause."""


class Cause(Struct, frozen=True):
    """One reason why a run is not a clean pass."""

    kind: CauseKind
    suite: SuiteResult | None = None
    metric: Metric | None = None
    name: str = ""
    """The title of the suite, or the key of the metric, that is gone."""
    excused: bool = False
    """True if it does not fail the run, because the change was accepted or this is main's own run."""


def causes(run: Run) -> list[Cause]:
    """Returns the causes of an assessed run, the worst first."""
    found = sorted(_find_causes(run), key=lambda cause: _WORST_FIRST.index(cause.kind))
    if run.excuse:
        return [replace(cause, excused=cause.kind in _EXCUSABLE) for cause in found]
    return found


def verdict_of(run_causes: list[Cause]) -> Verdict:
    if any(cause.kind in _GIVE_AN_ERROR for cause in run_causes):
        return "error"
    return "pass" if all(cause.excused for cause in run_causes) else "fail"


def has_too_many_errors(run: Run) -> bool:
    """Tells whether errored trials are why an assessed run is red."""
    return run.errors > run.gate.max_errors or run.mostly_errors


def regressed_or_errored(run: Run) -> bool:
    """Tells whether a run is red for something that would pass if the run were its own baseline."""
    return any(cause.kind != "under" and not cause.excused for cause in causes(run))


def suites_to_confirm(run: Run) -> list[SuiteResult]:
    """Returns the suites that are red for something which drift could explain, once for each cause."""
    deciding = (cause for cause in causes(run) if cause.kind in _MAY_BE_DRIFT and not cause.excused)
    return [cause.suite for cause in deciding if cause.suite]


def _find_causes(run: Run) -> list[Cause]:
    if not run.finished:
        return [Cause("unfinished")]
    found = [Cause("gone", name=title) for title in run.lost_suites]
    if run.errors > run.gate.max_errors:
        found.append(Cause("errors"))
    if run.mostly_errors:
        found.append(Cause("mostly_errors"))
    may_be_unscored = run.selection.some_cases or run.controls
    for suite in run.suites:
        if suite.gate:
            found += _causes_in_suite(suite, may_be_unscored)
    if not any(cause.kind == "unscored" for cause in found) and not _has_any_grade(run):
        found.append(Cause("unscored"))
    return found


def _has_any_grade(run: Run) -> bool:
    grades = (grade for suite in run.suites for trial in suite.trials for grade in trial.scores)
    return any(grade.grade is not None and not grade.error for grade in grades)


def _causes_in_suite(suite: SuiteResult, may_be_unscored: bool) -> Iterator[Cause]:
    """`may_be_unscored` is for a run that may hold none of the cases that a metric grades."""
    if suite.comparison:
        if suite.comparison.too_many_broke:
            yield Cause("broke", suite)
        if suite.comparison.broken_critical:
            yield Cause("critical", suite)
        if any(result.is_red for result in suite.slices):
            yield Cause("slice", suite)
        for key in suite.comparison.lost_metrics:
            yield Cause("gone", suite, name=key)
    for expense in suite.expenses:
        if expense.is_too_high or expense.lost:
            yield Cause(expense.kind, suite)
    for metric in suite.metrics:
        if not metric.gate:
            continue
        if not metric.n and not may_be_unscored:
            yield Cause("unscored", suite, metric)
        if metric.fails_threshold:
            yield Cause("under", suite, metric)
        if metric.regressed:
            yield Cause("fell", suite, metric)
        if metric.change and metric.change.lost:
            yield Cause("lost", suite, metric)

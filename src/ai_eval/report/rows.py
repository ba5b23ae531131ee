"""The rows of the score table: one for each metric of each suite, and for the parts of it that moved."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from msgspec.structs import replace

from ai_eval.core.expenses import Expense
from ai_eval.core.findings import Change, Drift, Metric
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.gate.blame import blamed_metrics, critical_breaks, metrics_with_worse_cases
from ai_eval.gate.causes import Cause, causes, has_too_many_errors
from ai_eval.report import expenses
from ai_eval.report.slices import slice_label
from ai_eval.report.words import Name, Sentence, bar, name, percent, plain, points, say
from ai_eval.util.values import pluralize

Result = Literal["pass", "fail", "error", "warn", "info"]
"""How a run, a row or a case is marked. `warn` needs a look and `info` does not; neither fails the run."""

_MAX_PART_ROWS = 10


@dataclass(frozen=True)
class Row:
    """One metric of one suite, with its figures as text. A dash stands where there is no figure."""

    result: Result
    suite: Name
    metric: Name
    before: str = "–"
    now: str = "–"
    change: str = "–"
    direction: int = 0
    """It is −1 or 1 where the metric got worse or better beyond noise, and otherwise 0."""
    needs: str = "–"
    scored: str = "–"
    parts: tuple["Row", ...] = ()
    """The rows of the metric's critical cases and slices, which a table keeps right below it."""


def with_parts(table: Iterable[Row]) -> list[Row]:
    """Returns the rows, each followed by its parts."""
    return [each for row in table for each in (row, *row.parts)]


def rows(run: Run) -> list[Row]:
    """Returns the rows of every suite, and one for each suite that the baseline had and this run lacks."""
    deciding = [cause for cause in causes(run) if not cause.excused]
    table = [row for suite in run.suites for row in _rows_of_suite(run, suite, deciding)]
    for title in run.lost_suites:
        result: Result = "warn" if run.excuse else "fail"
        table.append(Row(result, name(title, quiet=True), name("all", quiet=True), change="gone"))
    return table


def suite_rows(run: Run, suite: SuiteResult) -> list[Row]:
    """Returns one suite's part of the table, which starts with a row for each metric, in their order."""
    return rows(replace(run, suites=[suite], lost_suites=[]))


def _rows_of_suite(run: Run, suite: SuiteResult, deciding: list[Cause]) -> Iterator[Row]:
    blamed = blamed_metrics(run, suite, deciding)
    with_errors = {
        grade.key for trial in suite.trials if trial.error for grade in trial.scores if grade.error
    }
    with_worse_cases = metrics_with_worse_cases(suite)
    parts = [*_critical_rows(run, suite), *_slice_rows(run, suite)]
    for metric in suite.metrics:
        has_worse_cases = metric.key in with_worse_cases
        result = _result(
            run,
            suite,
            metric,
            fails=metric.key in blamed,
            has_errors=metric.key in with_errors,
            has_worse_cases=has_worse_cases,
        )
        own_parts = tuple(row for key, row in parts if key == metric.key)
        yield dataclasses.replace(_metric_row(run, suite, metric, result, has_worse_cases), parts=own_parts)
    yield from (_expense_row(run, suite, each) for each in suite.expenses if each.moved or each.lost)
    title = name(suite.title, quiet=True)
    if suite.comparison:
        for key in suite.comparison.lost_metrics:
            yield Row("fail" if key in blamed else "warn", title, name(key, quiet=True), change="gone")
    if not suite.metrics:
        yield Row("info", title, name("none", quiet=True), scored=f"0/{len(suite.cases)}")


def _expense_row(run: Run, suite: SuiteResult, expense: Expense) -> Row:
    """Returns the row for a cost or a latency that moved."""
    has_risen = expense.after > expense.before
    result: Result = "warn" if has_risen or expense.lost else "pass"
    if not suite.gate or not run.finished:
        result = "info"
    elif (expense.is_too_high or expense.lost) and not run.excuse:
        result = "fail"
    row = Row(
        result,
        name(suite.title, quiet=True),
        name(expenses.label(expense), quiet=True),
        change="not comparable",
        needs=expenses.limit_text(expense),
        scored=f"{expense.compared:,}/{len(suite.cases):,}",
    )
    if not expense.moved:
        return row
    qualifier = ", drift" if expense.drifted else "" if expense.beyond_noise else ", may be noise"
    return dataclasses.replace(
        row,
        before=expenses.amount_text(expense.before, expense.unit),
        now=expenses.amount_text(expense.after, expense.unit),
        change=expenses.rise_text(expense) + qualifier,
    )


def _critical_rows(run: Run, suite: SuiteResult) -> Iterator[tuple[str, Row]]:
    """Yields a row for each critical case that broke, with the key of its metric."""
    for finding in critical_breaks(run, suite)[:_MAX_PART_ROWS]:
        row = _part_row(run, suite, finding.metric, say("critical {}", finding.case), is_red=True)
        before, now = (percent(fmean(grades or [0])) for grades in (finding.before, finding.after))
        change = "broke" if run.rechecked else "regressed"
        yield finding.metric, dataclasses.replace(row, before=before, now=now, change=change, direction=-1)


def _slice_rows(run: Run, suite: SuiteResult) -> Iterator[tuple[str, Row]]:
    """Yields a row for each slice that moved, with the key of its metric."""
    for result in suite.slices[:_MAX_PART_ROWS]:
        row = _part_row(run, suite, result.metric, slice_label(result.name), result.is_red)
        change = result.change
        row = dataclasses.replace(row, scored=f"{change.compared if change else 0:,}/{result.size:,}")
        if change:
            direction = direction_of(change, result.too_many_broke)
            row = dataclasses.replace(
                row,
                result="warn" if direction < 0 and row.result == "pass" else row.result,
                before=percent(change.before or 0),
                now=percent(change.after or 0),
                change=change_text(change, drift=result.drift),
                direction=direction,
            )
        if result.too_many_broke:
            verb = "broke" if run.rechecked else "regressed"
            row = dataclasses.replace(row, change=f"{len(result.broken):,} {verb}", direction=-1)
        yield result.metric, row
    if left_out := suite.slices[_MAX_PART_ROWS:]:
        label = say(pluralize(len(left_out), "more slice"))
        yield left_out[0].metric, _part_row(run, suite, None, label, left_out[0].is_red)


def _part_row(run: Run, suite: SuiteResult, key: str | None, label: Sentence, is_red: bool) -> Row:
    """Returns a row with no figures yet, for a part of a suite."""
    result: Result = "pass"
    if not suite.gate or run.verdict is None or not run.finished:
        result = "info"
    elif is_red:
        result = "warn" if run.excuse else "fail"
    of_metric = f"{key}, " if key and len(suite.metrics) > 1 else ""
    return Row(result, name(suite.title, quiet=True), name(f"↳ {of_metric}{plain(label)}", quiet=True))


def _result(
    run: Run, suite: SuiteResult, metric: Metric, *, fails: bool, has_errors: bool, has_worse_cases: bool
) -> Result:
    if not (suite.gate and metric.gate) or run.verdict is None or not run.finished:
        return "info"
    if has_errors and has_too_many_errors(run):
        return "error"
    if fails:
        return "fail" if metric.n else "error"
    change = metric.change
    has_drifted = metric.drift or any(
        finding.status == "drifted" and finding.metric == metric.key for finding in suite.findings
    )
    if has_errors or has_worse_cases or has_drifted or (change and (change.fell or change.lost)):
        return "warn"
    return "pass" if metric.n else "info"


def _metric_row(run: Run, suite: SuiteResult, metric: Metric, result: Result, has_worse_cases: bool) -> Row:
    change = metric.change
    change_cell = _change_cell(change, metric, has_worse_cases and run.rechecked) if change else "new"
    if change_cell == points(0) and suite.request_comparison and suite.request_comparison.all_same:
        change_cell = "same requests"
    return Row(
        result=result,
        suite=name(suite.title, quiet=True),
        metric=name(metric.key, quiet=True),
        before=_baseline_mean_text(change, metric.threshold) if change else "–",
        now=_mean_text(metric.mean, metric.threshold, metric.under),
        change=change_cell,
        direction=direction_of(change, has_worse_cases) if change else 0,
        needs=f"≥ {bar(metric.threshold)}" if suite.gate and metric.gate else "no gate",
        scored=f"{metric.n:,}/{len(suite.cases):,}",
    )


def _baseline_mean_text(change: Change, threshold: float) -> str:
    mean = change.before if change.compared else change.uncompared_before
    return _mean_text(mean, threshold, change.under_before)


def _mean_text(mean: float | None, threshold: float, is_under: bool) -> str:
    if mean is None:
        return "–"
    return percent(mean, unlike=threshold if is_under else None)


def direction_of(change: Change, has_worse_cases: bool) -> int:
    """Returns −1 or 1 where a mean got worse or better beyond noise, or fell as cases broke, and else 0."""
    if change.drop > 0:
        return -1 if change.beyond_noise or has_worse_cases else 0
    return 1 if change.beyond_noise else 0


def _change_cell(change: Change, metric: Metric, has_broken_cases: bool) -> str:
    text = change_text(change, has_broken_cases, metric.drift)
    return text if change.compared in (metric.n, 0) else f"{text}, on {change.compared:,} shared"


def change_text(change: Change, has_broken_cases: bool = False, drift: Drift | None = None) -> str:
    """Returns a change in points with its interval, as in "−14.0 (−22 to −6), beyond noise"."""
    if not change.interval:
        return "not comparable"
    text = points(-change.drop)
    low, high = change.interval
    has_moved = abs(change.drop) > 1e-9
    if has_moved and low != high:
        decimals = 0 if high - low >= 0.05 else 1
        text += f" ({points(low, decimals)} to {points(high, decimals)})"
    if change.fell and drift and drift.explains_fall:
        return f"{text}, drift"
    if change.beyond_noise:
        return f"{text}, beyond noise"
    # Beside a confirmed break, the word "noise" would mislead.
    return f"{text}, noise" if has_moved and not has_broken_cases else text

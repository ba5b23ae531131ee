"""The score table."""

from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from ai_eval.core.results import Change, Metric, SuiteResult
from ai_eval.core.run import Run
from ai_eval.gate.causes import causes
from ai_eval.report.words import Name, bar, name, percent, points

Result = Literal["pass", "fail", "error", "warn", "info"]


@dataclass(frozen=True)
class Row:
    result: Result
    suite: Name
    metric: Name
    before: str
    now: str
    change: str
    direction: int
    """−1 or 1 where the metric got worse or better, beyond noise."""
    needs: str
    scored: str


def rows(run: Run) -> list[Row]:
    deciding = {
        (id(cause.suite), cause.metric.key if cause.metric else cause.name)
        for cause in causes(run)
        if not cause.excused
    }
    table = []
    for suite in run.suites:
        title = name(suite.title, quiet=True)
        erring = {grade.key for trial in suite.trials if trial.error for grade in trial.scores if grade.error}
        regressed = set(suite.regressed)
        worse = {each.metric for each in suite.findings if each.case in regressed and each.status in _WORSE}
        for metric in suite.metrics:
            fails = (id(suite), metric.key) in deciding or (
                (id(suite), "") in deciding and metric.key in worse
            )
            result = _result(run, suite, metric, fails, metric.key in erring, metric.key in worse)
            table.append(_row(run, suite, metric, title, result, metric.key in worse))
        for key in suite.comparison.lost_metrics if suite.comparison else ():
            result = "fail" if (id(suite), key) in deciding else "warn"
            table.append(Row(result, title, name(key, quiet=True), "–", "–", "gone", 0, "–", "–"))
        if not suite.metrics:
            table.append(
                Row("info", title, name("none", quiet=True), "–", "–", "–", 0, "–", f"0/{len(suite.cases)}")
            )
    for gone in run.lost_suites:
        result = "warn" if run.excuse else "fail"
        table.append(
            Row(result, name(gone, quiet=True), name("all", quiet=True), "–", "–", "gone", 0, "–", "–")
        )
    return table


def suite_rows(run: Run, suite: SuiteResult) -> list[Row]:
    """Returns one suite's part of the table, which starts with a row for each metric, in their order."""
    return rows(replace(run, suites=[suite], lost_suites=[]))


_WORSE = ("broke", "unconfirmed")


def _result(run: Run, suite: SuiteResult, metric: Metric, fails: bool, erring: bool, worse: bool) -> Result:
    if not (suite.gate and metric.gate) or run.verdict is None or not run.finished:
        return "info"
    if (erring and run.errors > run.gate.max_errors) or (fails and not metric.n):
        return "error"
    if fails:
        return "fail"
    change = metric.change
    return (
        "warn"
        if erring or worse or (change and (change.fell or change.lost))
        else "pass"
        if metric.n
        else "info"
    )


def _row(run: Run, suite: SuiteResult, metric: Metric, title: Name, result: Result, worse: bool) -> Row:
    change = metric.change
    difference = _difference(change) if change else 0
    return Row(
        result,
        title,
        name(metric.key, quiet=True),
        "–"
        if not change or change.before is None
        else percent(change.before, metric.threshold if change.under_before else None),
        "–" if metric.mean is None else percent(metric.mean, metric.threshold if metric.under else None),
        _change(change, metric, worse and run.rechecked) if change else "new",
        (-1 if difference < 0 else 1)
        if change and (change.beyond_noise or (worse and difference < 0))
        else 0,
        f"≥ {bar(metric.threshold)}" if suite.gate and metric.gate else "no gate",
        f"{metric.n:,}/{len(suite.cases):,}",
    )


def _difference(change: Change) -> float:
    return (change.after or 0) - (change.before or 0)


def _change(change: Change, metric: Metric, has_broken_cases: bool) -> str:
    text = change_text(change)
    if has_broken_cases and not change.beyond_noise:
        text = text.removesuffix(", noise")  # beside a confirmed break, that would mislead
    return text if change.compared in (metric.n, 0) else f"{text}, on {change.compared:,} shared"


def change_text(change: Change) -> str:
    if not change.interval:
        return "not comparable"
    text, (low, high) = points(_difference(change)), change.interval
    if low != high:
        decimals = 0 if high - low >= 0.05 else 1
        text += f" ({points(low, decimals)} to {points(high, decimals)})"
    return text + (
        ", beyond noise" if change.beyond_noise else ", noise" if abs(_difference(change)) > 1e-9 else ""
    )

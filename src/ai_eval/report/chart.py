"""The chart of each metric's mean against its threshold, and of its change with the interval."""

from dataclasses import dataclass

from markupsafe import Markup

from ai_eval.core.findings import Change
from ai_eval.core.rules import settings_with
from ai_eval.core.run import Run
from ai_eval.report.hypertext import macros
from ai_eval.report.rows import suite_rows
from ai_eval.report.view import View
from ai_eval.report.words import points

_AXIS_LIMITS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class _ChangePlot:
    """Where the parts of a change are drawn, as shares of the plot's width. No change is at 0.5."""

    low: float
    high: float
    point: float
    allowed_drop: float
    figure: str


def chart(run: Run, view: View) -> Markup:
    """Returns the chart as HTML and SVG, or nothing if no metric was scored."""
    scored = [
        (row, metric, settings_with(run.gate, suite.rules).mean_drop)
        for suite in run.suites
        for metric, row in zip(suite.metrics, suite_rows(run, suite), strict=False)
        if metric.mean is not None
    ]
    if not scored:
        return Markup()
    interval_ends = [
        abs(end) for _, metric, _ in scored if metric.change for end in metric.change.interval or ()
    ]
    largest_allowed = max(allowed for _, _, allowed in scored)
    limit = next(limit for limit in _AXIS_LIMITS if limit >= max([*interval_ends, largest_allowed]))
    change_ticks = [points(-limit, 0), "0", points(limit, 0)] if interval_ends else []
    lines = [(row, metric, _change_plot(metric.change, allowed, limit)) for row, metric, allowed in scored]
    return Markup(macros("chart.html").chart(view, lines, change_ticks))


def _change_plot(change: Change | None, allowed_drop: float, limit: float) -> _ChangePlot | None:
    """Returns the plot of a change on an axis from −`limit` to `limit`, or None if it has no interval."""
    if not change or not change.interval or change.before is None or change.after is None:
        return None

    def position(difference: float) -> float:
        return 0.5 + difference / limit / 2

    low, high = change.interval
    difference = change.after - change.before
    return _ChangePlot(
        low=position(low),
        high=position(high),
        point=position(difference),
        allowed_drop=position(-allowed_drop),
        figure=points(difference),
    )

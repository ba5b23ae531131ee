"""Each metric's mean against its threshold, and its change with the interval, as HTML and SVG."""

from ai_eval.core.results import Metric
from ai_eval.core.run import Run
from ai_eval.report.cases import rows_of
from ai_eval.report.hypertext import text
from ai_eval.report.rows import Row
from ai_eval.report.view import View
from ai_eval.report.words import points

_REACHES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0)


def chart(run: Run, view: View) -> str:
    """Empty if nothing was scored."""
    lines = [
        (metric, row)
        for suite in run.suites
        for metric, row in zip(suite.metrics, rows_of(run, suite), strict=False)
        if metric.mean is not None
    ]
    if not lines:
        return ""
    ends = [abs(end) for metric, _ in lines if metric.change for end in metric.change.interval or ()]
    reach = next(each for each in _REACHES if each >= max([*ends, run.gate.mean_drop])) if ends else None
    before, now = text(view.sides[0].text), view.sides[1]
    keys = {"bar": now, "needs": "Threshold"}
    axes = _axis("Score", "0", "50%", "100%")
    if reach:
        keys |= {"was": before, "interval": "Change, with its interval", "allowed": "Allowed drop"}
        axes += _axis("Change in points", points(-reach, 0), "0", points(reach, 0))
    body = "".join(
        f'<div class="line {row.result}"><div class="label"><span>{text(row.suite.text)}</span> '
        f"{text(row.metric.text)}</div>{_score(metric, row, before)}"
        f"{_change(metric, row, reach, run.gate.mean_drop) if reach else ''}</div>"
        for metric, row in lines
    )
    legend = "".join(f'<span class="key {kind}">{words}</span>' for kind, words in keys.items())
    return (
        f'<figure class="chart{" compared" if reach else ""}">'
        f'<div class="line axes" aria-hidden="true"><div class="label"></div>{axes}</div>{body}'
        f"<figcaption>{legend}</figcaption></figure>"
    )


def _axis(title: str, *ticks: str) -> str:
    scale = "".join(f"<span>{tick}</span>" for tick in ticks)
    return f'<div class="plot"><div class="axis"><b>{title}</b>{scale}</div></div>'


def _plot(shapes: list[str], description: str, figure: str) -> str:
    return (
        f'<div class="plot"><svg role="img" aria-label="{description}"><title>{description}</title>'
        f'{"".join(shapes)}</svg><span class="figure" aria-hidden="true">{figure}</span></div>'
    )


def _upright(kind: str, x: float) -> str:
    return f'<line class="{kind}" x1="{x:.2%}" x2="{x:.2%}" y1="0" y2="100%"/>'


def _score(metric: Metric, row: Row, baseline: str) -> str:
    shapes = [
        '<rect class="track" width="100%" y="7" height="10" rx="3"/>',
        f'<rect class="bar" width="{metric.mean or 0:.2%}" y="7" height="10" rx="3"/>',
        _upright("needs", metric.threshold),
    ]
    description = f"{row.now}, {row.needs}"
    if metric.change and metric.change.before is not None:
        shapes.append(f'<circle class="was" cx="{metric.change.before:.2%}" cy="12" r="5"/>')
        description += f"; {baseline}: {row.before}"
    return _plot(shapes, description, row.now)


def _change(metric: Metric, row: Row, reach: float, allowed: float) -> str:
    def x(difference: float) -> float:
        return 0.5 + difference / reach / 2

    change = metric.change
    if not change or not change.interval or change.before is None or change.after is None:
        return f'<div class="plot"><span class="note">{row.change}</span></div>'
    low, high = change.interval
    difference = change.after - change.before
    trend = {-1: "worse", 0: "level", 1: "better"}[row.direction]
    shapes = [
        f'<rect class="allowed" x="{x(-allowed):.2%}" width="{0.5 - x(-allowed):.2%}" height="100%"/>',
        _upright("zero", 0.5),
        f'<line class="interval {trend}" x1="{x(low):.2%}" x2="{x(high):.2%}" y1="12" y2="12"/>',
        f'<circle class="point {trend}" cx="{x(difference):.2%}" cy="12" r="5"/>',
    ]
    return _plot(shapes, f"Change: {row.change}", points(difference))

"""Lays out the charts of a suite's history. Positions are shares of the width and height, from top left."""

import math
from dataclasses import dataclass
from itertools import pairwise

from ai_eval.server.listing import Scores

COLOURS = 6
_FLOORS = (0.9, 0.8, 0.6, 0.4, 0.2, 0.0)
"""The scores at which a chart's vertical axis may start."""
_MOST_TICKS = 5
_MOST_RUNS_FOR_EVEN_TICKS = 30
_MOST_DOTS = 200


@dataclass(frozen=True)
class Dot:
    """One variant's mean in one run."""

    x: float
    y: float
    mean: float
    threshold: float
    scores: Scores


@dataclass(frozen=True)
class Series:
    """One variant's line through its runs on one branch."""

    variant: str | None
    branch: str | None
    colour: int
    path: str
    """The `points` of an SVG polyline."""
    dots: list[Dot]
    last: Dot


@dataclass(frozen=True)
class Plot:
    """The chart of one metric."""

    metric: str
    series: list[Series]
    threshold_path: str
    threshold: float
    levels: list[float]
    """The scores at which lines are drawn across, the highest first."""
    ticks: list[Scores]
    """The runs that are named under the horizontal axis."""


def plots(points: list[Scores]) -> list[Plot]:
    """Returns a chart for each metric, the newest run's first. Runs are evenly spaced, oldest first."""
    runs = list({point.run: point for point in points}.values())
    if len(runs) == 1:
        x_by_run = {runs[0].run: 0.5}
    else:
        x_by_run = {point.run: index / (len(runs) - 1) for index, point in enumerate(runs)}
    keys = dict.fromkeys(
        key for point in reversed(points) for key, mean in point.means.items() if mean is not None
    )
    ticks = _ticks(runs)
    return [_plot(key, points, x_by_run, ticks) for key in keys]


def _ticks(runs: list[Scores]) -> list[Scores]:
    """Picks evenly spaced runs to name. With few runs, a tick that is a little off its dot would show."""
    last = len(runs) - 1
    if len(runs) > _MOST_RUNS_FOR_EVEN_TICKS:
        gaps = _MOST_TICKS - 1
    else:
        gaps = max(count for count in range(1, _MOST_TICKS) if last % count == 0)
    indexes = sorted({round(last * tick / gaps) for tick in range(gaps + 1)})
    return [runs[index] for index in indexes]


def _plot(key: str, points: list[Scores], x_by_run: dict[str, float], ticks: list[Scores]) -> Plot:
    scored = [(point, mean) for point in points if (mean := point.means.get(key)) is not None]
    lowest = min(min(mean, point.thresholds[key]) for point, mean in scored)
    floor = next((floor for floor in _FLOORS if floor < lowest), 0.0)
    dots = [
        Dot(
            x=x_by_run[point.run], y=_y(mean, floor), mean=mean, threshold=point.thresholds[key], scores=point
        )
        for point, mean in scored
    ]
    series = []
    # Lines are numbered over all metrics, so that each has the same colour in every chart.
    dots_by_line: dict[tuple[str | None, str | None], list[Dot]] = {
        (point.variant, point.branch): [] for point in points
    }
    for dot in dots:
        dots_by_line[dot.scores.variant, dot.scores.branch].append(dot)
    for index, ((variant, branch), own_dots) in enumerate(dots_by_line.items()):
        if own_dots:
            path = _polyline([(dot.x, dot.y) for dot in own_dots])
            series.append(
                Series(variant, branch, index % COLOURS, path, dots=own_dots[-_MOST_DOTS:], last=own_dots[-1])
            )
    bands = 2 if floor in (0.4, 0.9) else 4  # so that the lines fall on round figures
    return Plot(
        metric=key,
        series=series,
        threshold_path=_threshold_line(dots, floor),
        threshold=dots[-1].threshold,
        levels=[1 - (1 - floor) * index / bands for index in range(bands + 1)],
        ticks=ticks,
    )


def _threshold_line(dots: list[Dot], floor: float) -> str:
    """Returns a line across the chart, with a step at each run where the threshold changed."""
    corners = [(0.0, _y(dots[0].threshold, floor))]
    for before, after in pairwise(dots):
        if not math.isclose(before.threshold, after.threshold):
            corners.append((after.x, _y(before.threshold, floor)))
            corners.append((after.x, _y(after.threshold, floor)))
    corners.append((1.0, _y(dots[-1].threshold, floor)))
    return _polyline(corners)


def _y(score: float, floor: float) -> float:
    return (1 - score) / (1 - floor)


def _polyline(corners: list[tuple[float, float]]) -> str:
    return " ".join(f"{x * 100:.2f},{y * 100:.2f}" for x, y in corners)

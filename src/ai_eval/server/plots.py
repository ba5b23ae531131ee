"""Where the marks of a suite's charts go, as shares of the width and the height."""

import math
from dataclasses import dataclass
from itertools import pairwise

from ai_eval.server.listing import Scores

COLOURS = 6
_FLOORS = (0.9, 0.8, 0.6, 0.4, 0.2, 0.0)
_MOST_TICKS = 5
_MOST_DOTS = 200


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    mean: float
    threshold: float
    scores: Scores


@dataclass(frozen=True)
class Series:
    variant: str | None
    colour: int
    path: str
    dots: list[Dot]
    last: Dot


@dataclass(frozen=True)
class Plot:
    metric: str
    series: list[Series]
    threshold_path: str
    threshold: float
    levels: list[float]
    """The scores at which lines are drawn across, the highest first."""
    ticks: list[Scores]


def plots(points: list[Scores]) -> list[Plot]:
    """One for each metric, the newest run's first. Runs are evenly spaced, as commits are in a log."""
    runs = list({each.run: each for each in points}.values())
    xs = {each.run: index / (len(runs) - 1) if len(runs) > 1 else 0.5 for index, each in enumerate(runs)}
    variants = list(dict.fromkeys(each.variant for each in points))
    steps = max(each for each in range(1, _MOST_TICKS) if (len(runs) - 1) % each == 0 or len(runs) > 30)
    ticks = list(
        {
            runs[at].run: runs[at] for at in (round((len(runs) - 1) * n / steps) for n in range(steps + 1))
        }.values()
    )
    keys = dict.fromkeys(
        key for each in reversed(points) for key, mean in each.means.items() if mean is not None
    )
    return [_plot(key, points, xs, variants, ticks) for key in keys]


def _plot(
    key: str, points: list[Scores], xs: dict[str, float], variants: list[str | None], ticks: list[Scores]
) -> Plot:
    scored = [
        (each, mean, each.thresholds[key]) for each in points if (mean := each.means.get(key)) is not None
    ]
    lowest = min(min(mean, threshold) for _, mean, threshold in scored)
    floor = next(each for each in _FLOORS if each < lowest or not each)

    def y(score: float) -> float:
        return (1 - score) / (1 - floor)

    dots = [Dot(xs[each.run], y(mean), mean, threshold, each) for each, mean, threshold in scored]
    series = [
        Series(
            variant, index % COLOURS, _path([(each.x, each.y) for each in own]), own[-_MOST_DOTS:], own[-1]
        )
        for index, variant in enumerate(variants)
        if (own := [each for each in dots if each.scores.variant == variant])
    ]
    bar = [(0.0, y(dots[0].threshold))]
    for before, after in pairwise(dots):
        if not math.isclose(before.threshold, after.threshold):
            bar += (after.x, y(before.threshold)), (after.x, y(after.threshold))
    bar.append((1.0, y(dots[-1].threshold)))
    parts = 4 if floor in (0.0, 0.2, 0.6, 0.8) else 2
    levels = [1 - (1 - floor) * index / parts for index in range(parts + 1)]
    return Plot(key, series, _path(bar), dots[-1].threshold, levels, ticks)


def _path(corners: list[tuple[float, float]]) -> str:
    return " ".join(f"{x * 100:.2f},{y * 100:.2f}" for x, y in corners)

"""The mean rule and the threshold: did a metric fall, and would more trials of every case tell?"""

import math

from ai_eval.core.results import Change, Metric, is_below
from ai_eval.gate.statistics import Pair, change_interval, mean, permutation_p, variance, visible_drop

FALSE_ALARMS = 0.005
"""The level of the test at each look, shared among the gating metrics of a run."""
LOOKS = {1: 0.25, 2: 0.15, 3: 0.1, 5: 0.05, 8: 0.0}
"""Trials a case at which the mean is tested, each with the greatest p at which it is worth going on."""


def describe_change(
    change: Change, pairs: list[Pair], threshold: float, mean_drop: float, level: float
) -> None:
    change.before = mean([mean(before) for before, _ in pairs])
    change.after = mean([mean(after) for _, after in pairs])
    change.under_before = is_below(change.before, threshold)
    difference = change.after - change.before
    low, high = change_interval(pairs)
    if is_below(0, abs(difference)):
        falling = pairs if difference < 0 else [(after, before) for before, after in pairs]
        change.beyond_noise = permutation_p(falling, enough=level) <= level
    if change.beyond_noise:  # the exact test knows the sign better than the interval does
        low, high = (low, min(high, 0.0)) if difference < 0 else (max(low, 0.0), high)
    change.interval = (low, high)
    change.fell = change.beyond_noise and is_below(difference, -mean_drop)


def smallest_visible_drop(pairs: list[Pair], trials: int, mean_drop: float, level: float) -> float | None:
    visible = visible_drop([before for before, _ in pairs], trials, level)
    return visible if visible > mean_drop else None


def next_look(pairs: list[Pair], rounds: int, mean_drop: float) -> int:
    """The trials a case at which to test the mean again, or `rounds` if nothing suggests a drop."""
    later = [look for look in LOOKS if look > rounds]
    if not later:
        return rounds
    worth = LOOKS[max(look for look in LOOKS if look <= rounds)]
    drop = mean([mean(before) - mean(after) for before, after in pairs])
    return later[0] if drop > mean_drop / 2 and permutation_p(pairs, enough=worth) <= worth else rounds


def rounds_for_threshold(metric: Metric, pairs: list[Pair], rounds: int, recorded: int) -> int:
    """As many rounds as the baseline has, if the metric is under its threshold by what may be noise."""
    if not metric.under or metric.mean is None or (metric.change and metric.change.under_before):
        return rounds
    if recorded <= rounds or is_below(
        (metric.mean * rounds + recorded - rounds) / recorded, metric.threshold
    ):
        return rounds  # not even perfect trials could lift it
    noise = math.sqrt(sum(variance([*before, *after]) for before, after in pairs) / rounds) / len(pairs)
    return recorded if metric.threshold - metric.mean <= 3 * noise else rounds

"""The mean rule and the threshold: did a metric fall, and would more trials of every case tell?"""

import math

from ai_eval.core.results import Change, Metric, is_below
from ai_eval.gate.statistics import Pair, change_interval, mean, permutation_p, variance, visible_drop

LOOKS = {1: 0.001, 2: 0.001, 3: 0.001, 5: 0.002, 8: 0.005}
"""Trials a case at which the mean is tested, each with its level. They add up to 1% of false alarms."""
_WORTH_ANOTHER_LOOK = 1.0


def level_at(rounds: int, is_only_look: bool) -> float:
    return LOOKS[max(look for look in LOOKS if look <= max(rounds, 1) or is_only_look)]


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
    recorded = max(len(before) for before, _ in pairs)
    grades = [list(before) * recorded if before is after else before for before, after in pairs]
    visible = visible_drop(grades, trials, level)
    return visible if visible > mean_drop else None


def next_look(pairs: list[Pair], rounds: int, mean_drop: float) -> int:
    """The trials a case at which to test the mean again, or `rounds` if nothing suggests a drop."""
    later = [look for look in LOOKS if look > rounds]
    drop = mean([mean(before) - mean(after) for before, after in pairs])
    if not later or drop <= (mean_drop / 2 if rounds > 1 else 0) or drop + 2 * _noise_of(pairs) <= mean_drop:
        return rounds
    return later[0] if _surprise(pairs) >= _WORTH_ANOTHER_LOOK else rounds


def _noise_of(pairs: list[Pair]) -> float:
    """The standard error of the change. One trial of ours has no variance, so its whole change stands in."""
    ours = [
        variance(after) / len(after) if len(after) > 1 else (after[0] - mean(before)) ** 2
        for before, after in pairs
    ]
    return math.sqrt(sum(ours) + sum(variance(before) / len(before) for before, _ in pairs)) / len(pairs)


def _surprise(pairs: list[Pair]) -> float:
    """How far our grades fall short of what the baseline predicts, in standard deviations.

    A steady case weighs more than a flaky one, which finds a drop with far fewer trials. This only chooses
    where trials are spent and never decides a verdict, so it need not be exact.
    """
    centres, spreads = [mean(before) for before, _ in pairs], [variance(before) for before, _ in pairs]
    overall, usual_spread = mean(centres), mean(spreads) + 1e-4
    # Five passes in five does not mean that a case never fails: both figures lean toward the suite's.
    lean = min(1.0, usual_spread / max(len(before) for before, _ in pairs) / (variance(centres) + 1e-9))
    shortfall = information = 0.0
    for (before, after), centre, spread in zip(pairs, centres, spreads, strict=True):
        predicted = centre + lean * (overall - centre)
        weight = predicted / ((spread + usual_spread) / 2 * (1 / len(before) + 1 / len(after)))
        shortfall += weight * (predicted - mean(after))
        information += weight * predicted
    return shortfall / math.sqrt(information) if information else 0.0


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

"""The rules for a metric's mean: did it fall, and would more trials of every case settle a doubt?"""

import math
from statistics import NormalDist

from ai_eval.core.findings import Change, is_below
from ai_eval.gate.looks import latest_look, next_look
from ai_eval.gate.permutation import permutation_p
from ai_eval.gate.statistics import Pair, case_means, change_interval, mean, variance, visible_drop

LOOKS = {1: 0.001, 2: 0.001, 3: 0.001, 5: 0.002, 8: 0.005}
"""After how many rounds each look is taken, and its chance of a false alarm. These add up to 1%."""
MAX_ROUNDS = max(LOOKS)
_LEVEL_OF_OTHER_LOOKS = 0.0001
"""The level after any other number of rounds, which only a threshold asks for."""
_SURPRISE_WORTH_A_LOOK = 1.0


def level_after(rounds: int, repeats: int = 1) -> float:
    """Returns the level of the look after this many rounds, of which `repeats` were planned."""
    if rounds > repeats and rounds not in LOOKS:
        return _LEVEL_OF_OTHER_LOOKS
    return LOOKS[latest_look(LOOKS, max(rounds, 1))]


def known_unchanged(grade: float) -> Pair:
    """Returns the pair for a case that replayed the baseline's replies, and got the same grades.

    Such grades are no new sample, and must add no noise. Both sides are one list, which marks the pair.
    """
    grades = [grade]
    return grades, grades


def _all_known_unchanged(pairs: list[Pair]) -> bool:
    return all(before is after for before, after in pairs)


def measure_change(pairs: list[Pair], level: float, threshold: float = 0, mean_drop: float = 0) -> Change:
    """Returns how the mean changed over these cases.

    The change is beyond noise if luck alone would give one as large with a chance of at most `level`.
    The mean fell if the change is beyond noise, and a drop of more than `mean_drop` too.
    """
    means = case_means(pairs)
    before, after = map(mean, means)
    difference = after - before
    beyond_noise = False
    if is_below(0, abs(difference)):
        # The test looks for a drop, so for a rise the sides are swapped.
        falling = pairs if difference < 0 else ((new, old) for old, new in pairs)
        beyond_noise = permutation_p(falling, enough=level) <= level

    low, high = change_interval(pairs, means)
    # The exact test knows the sign better than the interval does.
    if beyond_noise and difference < 0:
        high = min(high, 0.0)
    elif beyond_noise:
        low = max(low, 0.0)
    return Change(
        compared=len(pairs),
        baseline_cases=len(pairs),
        before=before,
        after=after,
        interval=(0.0, 0.0) if _all_known_unchanged(pairs) else (low, high),
        beyond_noise=beyond_noise,
        fell=beyond_noise and is_below(difference, -mean_drop),
        under_before=is_below(before, threshold),
    )


def smallest_visible_drop(pairs: list[Pair], rounds: int, mean_drop: float, level: float) -> float | None:
    """Returns the smallest drop that this many rounds can detect, or None if they can detect `mean_drop`."""
    if _all_known_unchanged(pairs):
        return None
    baseline_rounds = max(len(before) for before, _ in pairs)
    # The one grade of a case that is known to be unchanged stands for all of its trials.
    grades = [list(before) * baseline_rounds if before is after else before for before, after in pairs]
    visible = visible_drop(grades, rounds, level)
    return visible if visible > mean_drop else None


def rounds_for_drop(pairs: list[Pair], rounds: int, mean_drop: float, metrics: int = 1) -> int:
    """Returns the rounds of the next look if the grades suggest a drop that matters, and else `rounds`.

    Any of a suite's `metrics` can ask for a round, so the more there are, the more it takes to ask.
    """
    if rounds >= MAX_ROUNDS:
        return rounds
    drop = mean([mean(before) - mean(after) for before, after in pairs])
    least_drop_to_follow = mean_drop / 2 if rounds > 1 else 0
    if drop <= least_drop_to_follow:
        return rounds
    largest_plausible_drop = drop + 2 * standard_error(pairs)
    if largest_plausible_drop <= mean_drop or _surprise(pairs) < _SURPRISE_WORTH_A_LOOK:
        return rounds
    if metrics > 1 and _chance_of_drop(pairs, drop) > _chance_worth_following(metrics, rounds):
        return rounds
    return next_look(LOOKS, rounds)


def _chance_of_drop(pairs: list[Pair], drop: float) -> float:
    """Returns about what the permutation test would, from a bell curve."""
    noise = sum(variance([*before, *after]) * (1 / len(before) + 1 / len(after)) for before, after in pairs)
    return NormalDist().cdf(-drop * len(pairs) / math.sqrt(noise)) if noise else 1.0


def _chance_worth_following(metrics: int, rounds: int) -> float:
    """Returns how unlikely the drop of one of several metrics must be, for it to get the suite another round.

    The worst of many metrics always looks bad. The first rounds are cheap and show little, so the bar starts
    low and rises: for 30 metrics it is 9%, then 0.9%, then 0.08%. The exponent was chosen by simulation.
    """
    chance = math.pow(metrics, -0.7 * min(rounds, 3))
    twice_the_last_level = 2 * LOOKS[MAX_ROUNDS] / metrics
    return max(chance, twice_the_last_level)


def standard_error(pairs: list[Pair]) -> float:
    """Returns how far luck typically moves the change in the mean."""
    # A single trial shows no scatter, so the case's whole change stands in for it.
    noise_after = sum(
        variance(after) / len(after) if len(after) > 1 else (after[0] - mean(before)) ** 2
        for before, after in pairs
    )
    noise_before = sum(variance(before) / len(before) for before, _ in pairs)
    return math.sqrt(noise_after + noise_before) / len(pairs)


def _surprise(pairs: list[Pair]) -> float:
    """Returns how far the new grades fall short of what the baseline predicts, in standard deviations.

    A steady case weighs more than a flaky one, which finds a drop with far fewer trials. This only chooses
    where trials are spent and never decides a verdict, so it need not be exact.
    """
    old_means = [mean(before) for before, _ in pairs]
    old_variances = [variance(before) for before, _ in pairs]
    suite_mean = mean(old_means)
    suite_variance = mean(old_variances) + 1e-4
    baseline_rounds = max(len(before) for before, _ in pairs)
    # Five passes in five does not mean that a case never fails. So each case's mean and variance are pulled
    # toward the suite's: the mean the more, the more of the differences between cases luck can explain.
    pull = min(1.0, suite_variance / baseline_rounds / (variance(old_means) + 1e-9))
    shortfall = 0.0
    shortfall_variance = 0.0
    for (before, after), old_mean, old_variance in zip(pairs, old_means, old_variances, strict=True):
        predicted = old_mean + pull * (suite_mean - old_mean)
        noise = (old_variance + suite_variance) / 2 * (1 / len(before) + 1 / len(after))
        weight = predicted / noise
        shortfall += weight * (predicted - mean(after))
        shortfall_variance += weight * predicted
    return shortfall / math.sqrt(shortfall_variance) if shortfall_variance else 0.0

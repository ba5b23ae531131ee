"""The arithmetic behind the gate's rules. `docs/internals/gate.md` says what the rules guarantee.

A name that ends in `_p` is a p-value: the chance that luck alone, with nothing changed, gives a result at
least as bad as the one that was seen. The smaller it is, the surer we are of a real change.
"""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist

Pair = tuple[Sequence[float], Sequence[float]]
"""The grades of one case on one metric: of its trials before the change, and of those after it."""
CaseMeans = tuple[list[float], list[float]]

_DETECTION_RATE = 0.8


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def variance(values: Sequence[float]) -> float:
    """Returns how much the values scatter: their sample variance, or 0 for a single value."""
    if min(values) == max(values):
        return 0.0
    average = mean(values)
    return math.fsum([(value - average) ** 2 for value in values]) / (len(values) - 1)


def is_binary(grades: Iterable[float]) -> bool:
    """Tells whether every grade is a plain pass (1) or fail (0)."""
    return all(grade in (0, 1) for grade in grades)


def case_means(pairs: Sequence[Pair]) -> CaseMeans:
    """Returns each case's mean grade before the change, and each case's mean grade after it."""
    # `mean` is written out, since calling it for every case would double the time.
    means_before = [math.fsum(before) / len(before) for before, _ in pairs]
    means_after = [math.fsum(after) / len(after) for _, after in pairs]
    return means_before, means_after


def precedence_p(baseline: int, rank: int, trials: int, reaching: int) -> float:
    """Returns the chance that, by luck, so few of a case's new trials are as good as its old ones.

    The case has `baseline` old trials, and the bar is the `rank`-th best of them. Of its `trials` new ones,
    `reaching` are at the bar or above. If nothing changed, every order of the old and new trials from best to
    worst is as likely as any other, whatever the grades look like. So the chance is the share of orders that
    have at most `reaching` new trials above the bar. Statisticians call this a precedence test.
    """
    orders = 0
    for new_above in range(reaching + 1):
        new_below = trials - new_above
        orders_above = math.comb(rank - 1 + new_above, new_above)
        orders_below = math.comb(baseline - rank + new_below, new_below)
        orders += orders_above * orders_below
    return orders / math.comb(baseline + trials, baseline)


def change_interval(pairs: Sequence[Pair], means: CaseMeans | None = None) -> tuple[float, float]:
    """Returns a range that holds the true change in the mean about 95% of the time.

    Its width comes from how much the cases' changes scatter. A few cases may show no scatter by luck, so like
    Wilson's interval it also allows for a few trials that could have gone the other way.
    A caller that has the `case_means` of the pairs already gives them as `means`.
    """
    cases = len(pairs)
    means_before, means_after = means or case_means(pairs)
    before = mean(means_before)
    after = mean(means_after)
    variance_of_change = (
        variance([new - old for old, new in zip(means_before, means_after, strict=True)]) / cases
    )
    fewest_trials_before = min([len(grades) for grades, _ in pairs])
    fewest_trials_after = min([len(grades) for _, grades in pairs])

    def margin(room_after: float, room_before: float) -> float:
        """Returns the width on one side, where each side's grades have this much room to move that way."""
        effect_of_one_trial = (
            max(room_after / fewest_trials_after, room_before / fewest_trials_before) / cases
        )
        allowance = effect_of_one_trial / (1 + 4 * effect_of_one_trial)
        return 2 * allowance + 2 * math.sqrt(allowance**2 + variance_of_change)

    change = after - before
    low = change - margin(room_after=after, room_before=1 - before)
    high = change + margin(room_after=1 - after, room_before=before)
    return max(-1.0, low), min(1.0, high)


def visible_drop(baseline: Sequence[Sequence[float]], trials: int, level: float) -> float:
    """Returns about the smallest drop, spread over all cases, that the mean's test finds four times in five.

    `baseline` has each case's old grades, and each case gets `trials` new ones. To be found, a drop must be a
    certain number of standard errors large: `drop² = scale × (noise + added_noise × drop)`, solved here.
    """
    standard_errors = NormalDist().inv_cdf(1 - level) + NormalDist().inv_cdf(_DETECTION_RATE)
    old_trials = mean([len(grades) for grades in baseline])
    scale = standard_errors**2 * (1 / old_trials + 1 / trials) / len(baseline)
    noise = mean([variance(grades) for grades in baseline])
    # Pass-or-fail grades can only drop by failing now and then, which is noise of its own.
    is_pass_or_fail = all(is_binary(grades) for grades in baseline)
    added_noise = trials / (trials + old_trials) if is_pass_or_fail else 0.0
    linear_term = scale * added_noise
    return min(1.0, (linear_term + math.sqrt(linear_term**2 + 4 * scale * noise)) / 2)

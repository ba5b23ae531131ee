"""The tests and the interval. `docs/gate.md` says what they guarantee."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from statistics import NormalDist

Pair = tuple[Sequence[float], Sequence[float]]
"""One case's grades: the baseline's trials, and ours."""

_LEVELS = 20
_EXACT_WORK = 3_000_000
_NEGLIGIBLE = 1e-13
_HOPELESS = 0.5


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def variance(values: Sequence[float]) -> float:
    if min(values) == max(values):
        return 0.0
    centre = mean(values)
    return math.fsum([(value - centre) ** 2 for value in values]) / (len(values) - 1)


def precedence_p(baseline: int, rank: int, trials: int, reaching: int) -> float:
    """With no change, the chance that at most `reaching` trials reach the baseline's `rank`-th best.

    It holds for any distribution of grades. With none reaching it is C(K, R) / C(K + M, R).
    """
    orders = sum(
        math.comb(rank - 1 + above, above) * math.comb(baseline - rank + trials - above, trials - above)
        for above in range(reaching + 1)
    )
    return orders / math.comb(baseline + trials, baseline)


def permutation_p(pairs: Iterable[Pair], enough: float = 0.0) -> float:
    """The chance that our grades would sum to this little, were the sides shuffled within each case.

    Grades are first put on a grid of 20 steps, which treats both sides alike and so keeps the test exact.
    A bound that is never too small takes over where it is under `enough` already, where it shows that the
    chance is nowhere near that, or where the suite is very large.
    """
    varied = [(before, after) for before, after in pairs if min(*before, *after) != max(*before, *after)]
    if not varied:
        return 1.0
    step = max(max(*before, *after) - min(*before, *after) for before, after in varied) / _LEVELS
    strata = []
    for before, after in varied:
        low = min(*before, *after)
        strata.append(([round((each - low) / step) for each in (*after, *before)], len(after)))
    unit = math.gcd(*(level for levels, _ in strata for level in levels))
    observed = sum(sum(levels[:drawn]) for levels, drawn in strata) // unit
    kinds = Counter((tuple(sorted(level // unit for level in levels)), drawn) for levels, drawn in strata)
    bound = _bernstein(kinds, observed)
    exact = None if bound <= enough or bound > _HOPELESS > 10 * enough > 0 else _convolved(kinds, observed)
    return bound if exact is None else min(exact, bound)


_Kinds = Counter[tuple[tuple[int, ...], int]]


def _bernstein(kinds: _Kinds, observed: int) -> float:
    centre = spread = reach = 0.0
    for (levels, drawn), count in kinds.items():
        centre += count * drawn * mean(levels)
        spread += count * drawn * (1 - drawn / len(levels)) * variance(levels)
        reach = max(reach, drawn * mean(levels) - sum(levels[:drawn]))
    gap = centre - observed
    return math.exp(-(gap**2) / (2 * (spread + reach * gap / 3))) if gap > 0 else 1.0


def _convolved(kinds: _Kinds, observed: int) -> float | None:
    """None when it would take too long."""
    work = sum(len(levels) * drawn * (1 + sum(levels[-drawn:])) for levels, drawn in kinds)
    chances, lowest, dropped = [1.0], 0, 0.0
    for kind in kinds.elements():
        if work > _EXACT_WORK:
            return None
        sums = _sums_of_draws(*kind)
        work += len(sums) * len(chances)
        widened = [0.0] * (len(chances) + max(sums))
        for total, chance in sums.items():
            window = slice(total, total + len(chances))
            widened[window] = [old + chance * new for old, new in zip(widened[window], chances, strict=True)]
        kept = [index for index, chance in enumerate(widened) if chance > _NEGLIGIBLE]
        chances = widened[kept[0] : kept[-1] + 1]
        lowest += kept[0]
        dropped += _NEGLIGIBLE * (len(widened) - len(chances))
    return math.fsum(chances[: max(0, observed - lowest + 1)]) + dropped


@lru_cache(maxsize=4096)
def _sums_of_draws(levels: tuple[int, ...], drawn: int) -> dict[int, float]:
    """The distribution of the sum of `drawn` of the levels, taken without replacement."""
    ways: list[Counter[int]] = [Counter({0: 1}), *(Counter() for _ in range(drawn))]
    for level in levels:
        for taken in range(drawn, 0, -1):
            for total, count in ways[taken - 1].items():
                ways[taken][total + level] += count
    return {total: count / math.comb(len(levels), drawn) for total, count in ways[drawn].items()}


def change_interval(pairs: Sequence[Pair]) -> tuple[float, float]:
    """About 95% for the change in the mean. Like Wilson's, it widens by what a few unseen trials could do."""
    cases = len(pairs)
    before, after = mean([mean(each) for each, _ in pairs]), mean([mean(each) for _, each in pairs])
    spread = variance([mean(ours) - mean(theirs) for theirs, ours in pairs]) / cases
    fewest_before, fewest_after = (min(len(pair[side]) for pair in pairs) for side in (0, 1))

    def reach(room_after: float, room_before: float) -> float:
        one_trial = max(room_after / fewest_after, room_before / fewest_before) / cases
        unseen = one_trial / (1 + 4 * one_trial)
        return 2 * unseen + 2 * math.sqrt(unseen**2 + spread)

    change = after - before
    return max(-1.0, change - reach(after, 1 - before)), min(1.0, change + reach(1 - after, before))


def visible_drop(baseline: Sequence[Sequence[float]], trials: int, level: float) -> float:
    """Roughly the least drop, spread over all cases, that the test finds four times in five."""
    deviations = NormalDist().inv_cdf(1 - level) + NormalDist().inv_cdf(0.8)
    recorded = mean([len(grades) for grades in baseline])
    scale = deviations**2 * (1 / recorded + 1 / trials) / len(baseline)
    noise = mean([variance(grades) for grades in baseline])
    # A drop in pass-or-fail grades brings noise of its own.
    own = trials / (trials + recorded) if all(is_binary(grades) for grades in baseline) else 0.0
    return min(1.0, (scale * own + math.sqrt((scale * own) ** 2 + 4 * scale * noise)) / 2)


def is_binary(grades: Iterable[float]) -> bool:
    return all(grade in (0, 1) for grade in grades)

"""The permutation test, which tells whether luck can explain a drop in the mean.

If nothing changed, it is luck which of a case's grades came before the change and which after. So imagine
dealing each case's grades out again at random between the two sides. The test gives the share of all such
deals in which the "after" side sums to as little as it really did. A tiny share means that it was not luck.

The deals are counted and never sampled, so the same grades always give the same answer.
"""

import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

from ai_eval.gate.statistics import Pair, mean, variance

_GRID_STEPS = 20
_MAX_WORK = 3_000_000
"""The most multiplications that are spent on an exact answer."""
_NEGLIGIBLE_CHANCE = 1e-13
_HOPELESS_CHANCE = 0.5
_BERRY_ESSEEN_CONSTANT = 0.56


class _Deck(NamedTuple):
    """The grades of both sides of one case, as whole numbers in rising order."""

    grades: tuple[int, ...]
    drawn: int
    """How many of them go to the "after" side."""


class _Total(NamedTuple):
    """How the sum of the "after" side behaves over all deals."""

    mean: float
    variance: float
    largest_fall: float
    """The most by which one case's sum can be below its mean."""
    largest_rise: float


def permutation_p(pairs: Iterable[Pair], enough: float = 0.0) -> float:
    """Returns the chance that luck alone makes the grades after the change sum to this little.

    A caller that only asks whether the chance is at most some level gives that as `enough`. Where the answer
    is plain, and where the suite is very large, it then gets a quick figure that is never too small.
    """
    decks, observed = _put_on_grid(pairs)
    if not decks:
        return 1.0
    total = _describe_total(decks)
    at_most = _upper_bound(total, observed)
    if at_most <= enough:
        return at_most
    is_hopeless = 0 < 10 * enough < _HOPELESS_CHANCE < at_most
    if is_hopeless or 0 < enough < _lower_bound(total, observed):
        return at_most
    exact = _exact_chance(decks, observed)
    return at_most if exact is None else min(exact, at_most)


def _put_on_grid(pairs: Iterable[Pair]) -> tuple[Counter[_Deck], int]:
    """Returns how many cases have each deck, and the sum that the "after" side really has.

    Grades are rounded to whole steps so that deals can be counted. Both sides are rounded alike, which keeps
    the test exact. A case whose grades are all equal is the same in every deal, and is left out.
    """
    # Large suites repeat the same few grades, so each distinct pair is worked on once.
    distinct = Counter(((*after, *before), len(after)) for before, after in pairs)
    varied = [
        (grades, drawn, cases) for (grades, drawn), cases in distinct.items() if min(grades) != max(grades)
    ]
    if not varied:
        return Counter(), 0
    step = max(max(grades) - min(grades) for grades, _, _ in varied) / _GRID_STEPS
    on_grid = []
    for grades, drawn, cases in varied:
        lowest = min(grades)
        on_grid.append(([round((grade - lowest) / step) for grade in grades], drawn, cases))
    # Smaller numbers mean fewer sums to count: pass-or-fail grades become 0 and 1, not 0 and 20.
    divisor = math.gcd(*{steps for grades, _, _ in on_grid for steps in grades})
    decks: Counter[_Deck] = Counter()
    observed = 0
    for steps, drawn, cases in on_grid:
        reduced = [number // divisor for number in steps]
        observed += cases * sum(reduced[:drawn])
        decks[_Deck(tuple(sorted(reduced)), drawn)] += cases
    return decks, observed


def _describe_total(decks: Counter[_Deck]) -> _Total:
    total_mean = 0.0
    total_variance = 0.0
    largest_fall = 0.0
    largest_rise = 0.0
    for (grades, drawn), cases in decks.items():
        average = mean(grades)
        total_mean += cases * drawn * average
        total_variance += cases * drawn * (1 - drawn / len(grades)) * variance(grades)
        largest_fall = max(largest_fall, drawn * average - sum(grades[:drawn]))
        largest_rise = max(largest_rise, sum(grades[-drawn:]) - drawn * average)
    return _Total(total_mean, total_variance, largest_fall, largest_rise)


def _upper_bound(total: _Total, observed: int) -> float:
    """Returns a figure that the chance can't be above, by Bernstein's inequality."""
    shortfall = total.mean - observed
    if shortfall <= 0:
        return 1.0
    return math.exp(-(shortfall**2) / (2 * (total.variance + total.largest_fall * shortfall / 3)))


def _lower_bound(total: _Total, observed: int) -> float:
    """Returns a figure that the chance can't be below.

    A sum over many cases follows a bell curve closely, and the Berry-Esseen theorem says how closely.
    """
    deviation = math.sqrt(total.variance)
    largest_error = _BERRY_ESSEEN_CONSTANT * max(total.largest_fall, total.largest_rise) / deviation
    return NormalDist(total.mean, deviation).cdf(observed) - largest_error


def _exact_chance(decks: Counter[_Deck], observed: int) -> float | None:
    """Returns the chance by adding one case at a time to a table of sums, or None if that takes too long."""
    work = sum(len(grades) * drawn * (1 + sum(grades[-drawn:])) for grades, drawn in decks)
    chances = [1.0]  # `chances[n]` is the chance that the cases so far sum to `lowest_sum + n`
    lowest_sum = 0
    dropped = 0.0
    for deck in decks.elements():
        if work > _MAX_WORK:
            return None
        own_sums = _chances_of_sums(deck)
        work += len(own_sums) * len(chances)
        widened = [0.0] * (len(chances) + max(own_sums))
        for own_sum, chance in own_sums.items():
            window = slice(own_sum, own_sum + len(chances))
            widened[window] = [old + chance * new for old, new in zip(widened[window], chances, strict=True)]
        # Negligible ends are cut off. They count as low sums, so that the answer is never too small.
        kept = [index for index, chance in enumerate(widened) if chance > _NEGLIGIBLE_CHANCE]
        chances = widened[kept[0] : kept[-1] + 1]
        lowest_sum += kept[0]
        dropped += _NEGLIGIBLE_CHANCE * (len(widened) - len(chances))
    return math.fsum(chances[: max(0, observed - lowest_sum + 1)]) + dropped


@lru_cache(maxsize=4096)
def _chances_of_sums(deck: _Deck) -> dict[int, float]:
    """Returns each sum that the "after" side of one case can be dealt, with its chance."""
    # `ways[n][total]` is the number of ways to pick n of the grades seen so far that sum to `total`.
    ways: list[Counter[int]] = [Counter() for _ in range(deck.drawn + 1)]
    ways[0][0] = 1
    for grade in deck.grades:
        for picked in range(deck.drawn, 0, -1):
            for total, count in ways[picked - 1].items():
                ways[picked][total + grade] += count
    deals = math.comb(len(deck.grades), deck.drawn)
    return {total: count / deals for total, count in ways[deck.drawn].items()}

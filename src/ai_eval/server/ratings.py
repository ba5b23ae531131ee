"""Ratings on the Elo scale, from a Bradley-Terry model that is fitted to all votes at once.

Only the totals of each pair enter the fit, so the order of votes can't matter.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

CENTRE = 1000
_POINTS = 400 / math.log(10)
"""A lead of 400 points is odds of ten to one."""
_PRIOR = (_POINTS / 400) ** 2
"""The precision of a normal prior, 400 points wide. It keeps the rating of the unbeaten finite."""
_Z = 1.96
_MAX_STEPS = 100

Game = tuple[str, str, float]
"""Two players, and the first one's result: 1, 0, or 0.5 for a tie."""
_Totals = dict[tuple[str, str], list[float]]


@dataclass(frozen=True)
class Rating:
    player: str
    rating: float
    low: float
    high: float


def fit(games: Iterable[Game]) -> list[list[Rating]]:
    """One list, best first, for each group of players whom votes connect. Groups can't be compared."""
    totals: _Totals = defaultdict(list)
    groups: dict[str, set[str]] = {}
    for one, other, result in games:
        totals[min(one, other), max(one, other)].append(result if one < other else 1 - result)
    for one, other in totals:
        joined = groups.get(one, {one}) | groups.get(other, {other})
        groups.update(dict.fromkeys(joined, joined))
    return [
        _fit_group(list(group), totals) for group in sorted({tuple(sorted(each)) for each in groups.values()})
    ]


def _fit_group(players: list[str], totals: _Totals) -> list[Rating]:
    seat = {player: index for index, player in enumerate(players)}
    pairs = [
        (seat[one], seat[other], math.fsum(results), len(results))
        for (one, other), results in sorted(totals.items())
        if one in seat
    ]
    size = len(players)
    strengths = [0.0] * size
    for _ in range(_MAX_STEPS):  # Newton's method
        slope = [-_PRIOR * each for each in strengths]
        curvature = [[_PRIOR * (row == column) for column in range(size)] for row in range(size)]
        for one, other, won, played in pairs:
            chance = (1 + math.tanh((strengths[one] - strengths[other]) / 2)) / 2
            for own, rival, sign in ((one, other, 1), (other, one, -1)):
                slope[own] += sign * (won - played * chance)
                curvature[own][own] += played * chance * (1 - chance)
                curvature[own][rival] -= played * chance * (1 - chance)
        covariance = _inverse(curvature)
        steps = [math.fsum(map(float.__mul__, row, slope)) for row in covariance]
        longest = max(map(abs, steps))
        strengths = [each + step / max(1, longest) for each, step in zip(strengths, steps, strict=True)]
        if longest < 1e-7:
            break
    ratings = []
    for index, player in enumerate(players):
        # Votes say nothing of the group's mean, which is fixed at the centre: its variance is taken out.
        reach = _Z * _POINTS * math.sqrt(max(0, covariance[index][index] - 1 / (_PRIOR * size)))
        rating = CENTRE + _POINTS * strengths[index]
        ratings.append(Rating(player, rating, rating - reach, rating + reach))
    return sorted(ratings, key=lambda each: -round(each.rating, 6))


def _inverse(matrix: list[list[float]]) -> list[list[float]]:
    """By Gauss-Jordan. The matrix is positive definite, so it needs no pivoting."""
    size = len(matrix)
    rows = [[*row, *(float(index == column) for column in range(size))] for index, row in enumerate(matrix)]
    for index in range(size):
        lead = rows[index][index]
        pivot = rows[index] = [each / lead for each in rows[index]]
        for other, row in enumerate(rows):
            if other != index and (factor := row[index]):
                rows[other] = [each - factor * part for each, part in zip(row, pivot, strict=True)]
    return [row[size:] for row in rows]

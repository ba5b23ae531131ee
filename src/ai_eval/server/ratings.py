"""Turns votes between pairs of players into ratings on the Elo scale, as in chess.

Each player has a strength, and the chance that one beats another grows with the gap between theirs (the
Bradley-Terry model). The fit finds the strengths that explain all the votes best. Only each pair's totals
enter it, so the order of the votes can't matter.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

AVERAGE_RATING = 1000
_POINTS_PER_STRENGTH = 400 / math.log(10)
"""With this scale, a lead of 400 points means odds of ten to one."""
_PULL_TO_AVERAGE = (_POINTS_PER_STRENGTH / 400) ** 2
"""Keeps an unbeaten player's rating finite. It is the precision of a normal prior that is 400 points wide."""
_DEVIATIONS_FOR_95_PERCENT = 1.96
_MAX_STEPS = 100

Game = tuple[str, str, float]
"""Two players, and the first one's result: 1 for a win, 0 for a loss, or 0.5 for a tie."""
_Matrix = list[list[float]]


@dataclass(frozen=True)
class Rating:
    """A player's rating, with the range that holds the true one about 95% of the time."""

    player: str
    rating: float
    low: float
    high: float


class _Matchup(NamedTuple):
    """All games between two players, who are given by their index."""

    first: int
    second: int
    won_by_first: float
    played: int


def fit(games: Iterable[Game]) -> list[list[Rating]]:
    """Returns one list, best first, for each group of players whom games connect. Groups don't compare."""
    results: dict[tuple[str, str], list[float]] = defaultdict(list)
    for first, second, result in games:
        if first < second:
            results[first, second].append(result)
        else:
            results[second, first].append(1 - result)
    ratings = []
    for players in _connected_groups(results):
        index = {player: position for position, player in enumerate(players)}
        matchups = [
            _Matchup(index[first], index[second], math.fsum(own_results), len(own_results))
            for (first, second), own_results in sorted(results.items())
            if first in index
        ]
        ratings.append(_rate_group(players, matchups))
    return ratings


def _connected_groups(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, ...]]:
    group_of: dict[str, set[str]] = {}
    for first, second in pairs:
        joined = group_of.get(first, {first}) | group_of.get(second, {second})
        group_of.update(dict.fromkeys(joined, joined))
    return sorted({tuple(sorted(group)) for group in group_of.values()})


def _rate_group(players: tuple[str, ...], matchups: list[_Matchup]) -> list[Rating]:
    strengths, covariance = _best_strengths(len(players), matchups)
    # Games say nothing about the group's average, which is fixed. So its uncertainty is taken out.
    variance_of_average = 1 / (_PULL_TO_AVERAGE * len(players))
    ratings = []
    for index, player in enumerate(players):
        variance = max(0, covariance[index][index] - variance_of_average)
        margin = _DEVIATIONS_FOR_95_PERCENT * _POINTS_PER_STRENGTH * math.sqrt(variance)
        rating = AVERAGE_RATING + _POINTS_PER_STRENGTH * strengths[index]
        ratings.append(Rating(player, rating, low=rating - margin, high=rating + margin))
    return sorted(ratings, key=lambda rated: -round(rated.rating, 6))


def _best_strengths(players: int, matchups: list[_Matchup]) -> tuple[list[float], _Matrix]:
    """Returns the strengths that fit the games best, and their covariance, which says how sure they are.

    This is Newton's method: from equal strengths, it steps toward a better fit until the steps are tiny.
    """
    strengths = [0.0] * players
    for _ in range(_MAX_STEPS):
        slope = [-_PULL_TO_AVERAGE * strength for strength in strengths]
        curvature = _diagonal(players, _PULL_TO_AVERAGE)
        for first, second, won_by_first, played in matchups:
            chance_of_first = (1 + math.tanh((strengths[first] - strengths[second]) / 2)) / 2
            unexpected_wins = won_by_first - played * chance_of_first
            slope[first] += unexpected_wins
            slope[second] -= unexpected_wins
            information = played * chance_of_first * (1 - chance_of_first)
            for player, rival in ((first, second), (second, first)):
                curvature[player][player] += information
                curvature[player][rival] -= information
        covariance = _inverse(curvature)
        steps = [math.fsum(map(float.__mul__, row, slope)) for row in covariance]
        longest = max(map(abs, steps))
        damping = max(1, longest)  # a long step would overshoot
        strengths = [strength + step / damping for strength, step in zip(strengths, steps, strict=True)]
        if longest < 1e-7:
            break
    return strengths, covariance


def _diagonal(size: int, value: float) -> _Matrix:
    return [[value if row == column else 0.0 for column in range(size)] for row in range(size)]


def _inverse(matrix: _Matrix) -> _Matrix:
    """Inverts a matrix by Gauss-Jordan elimination. Ours is positive definite, so no rows need swapping."""
    size = len(matrix)
    rows = [row + identity_row for row, identity_row in zip(matrix, _diagonal(size, 1.0), strict=True)]
    for index in range(size):
        pivot = rows[index][index]
        pivot_row = [value / pivot for value in rows[index]]
        rows[index] = pivot_row
        for other, row in enumerate(rows):
            factor = row[index]
            if other != index and factor:
                rows[other] = [value - factor * part for value, part in zip(row, pivot_row, strict=True)]
    return [row[size:] for row in rows]

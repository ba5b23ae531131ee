"""A suite's leaderboards: one from people's votes and one from its pairwise judge's, never mixed."""

from collections import Counter
from dataclasses import dataclass

from ai_eval.server.ratings import Game, fit
from ai_eval.server.sides import Contender, contender
from ai_eval.server.workspace import Workspace
from ai_eval.store.archive import RunIndex
from ai_eval.store.summaries import SuiteSummary
from ai_eval.store.votes import Votes

_RESULTS = {"left": 1.0, "tie": 0.5, "right": 0.0}


@dataclass(frozen=True)
class Standing:
    contender: Contender
    rating: float
    low: float
    high: float
    votes: int
    wins: int
    ties: int
    losses: int


@dataclass(frozen=True)
class Board:
    votes: int
    groups: list[list[Standing]]
    """Ratings can be compared within a group alone."""


@dataclass(frozen=True)
class Agreement:
    """Over people's votes on pairs of outputs that the judge saw too."""

    compared: int
    same: int
    opposite: int
    """Each preferred another output. In the rest, one of them called a tie."""


@dataclass(frozen=True)
class Leaderboard:
    suite: str
    people: Board
    judge: Board
    agreement: Agreement


def leaderboard(workspace: Workspace, suite: str) -> Leaderboard:
    """The judge's board has the runs that people voted on, and the latest that it judged."""
    with workspace.store() as store:
        archive, votes = RunIndex(store), Votes(store).of_suite(suite)
        runs = {each.run for each in archive.history(suite, 1, judged=True)}
        runs |= {side.partition(".")[0] for vote in votes for side in (vote.left, vote.right)}
        summaries: dict[str, SuiteSummary] = {}
        judged: dict[tuple[str, str, str], float] = {}
        for entry in filter(None, map(archive.entry, runs)):
            variants = [each for each in entry.suites if each.suite == suite]
            summaries |= {each.side: each for each in variants}
            for each in variants[1:]:
                for case, grade in archive.tally(each).preferred.items():
                    judged[each.side, variants[0].side, case] = 0.5 if grade == 0.5 else float(grade > 0.5)
    gaps = []
    for vote in votes:
        if (left := judged.get((vote.left, vote.right, vote.case))) is not None:
            gaps.append(abs(left - _RESULTS[vote.choice]))
        elif (right := judged.get((vote.right, vote.left, vote.case))) is not None:
            gaps.append(abs(1 - right - _RESULTS[vote.choice]))
    return Leaderboard(
        suite,
        _board([(vote.left, vote.right, _RESULTS[vote.choice]) for vote in votes], summaries),
        _board([(one, other, result) for (one, other, _), result in judged.items()], summaries),
        Agreement(len(gaps), gaps.count(0), gaps.count(1)),
    )


def _board(games: list[Game], summaries: dict[str, SuiteSummary]) -> Board:
    results = Counter(each for one, other, result in games for each in ((one, result), (other, 1 - result)))

    def standing(side: str, rating: float, low: float, high: float) -> Standing:
        record = [results[side, result] for result in (1.0, 0.5, 0.0)]
        return Standing(contender(summaries[side]), rating, low, high, sum(record), *record)

    groups = [
        [standing(each.player, each.rating, each.low, each.high) for each in group] for group in fit(games)
    ]
    return Board(len(games), sorted(groups, key=lambda group: -sum(each.votes for each in group)))

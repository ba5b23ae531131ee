"""Builds a suite's two leaderboards: one from people's votes, and one from its pairwise judge's."""

from collections import Counter
from dataclasses import dataclass

from ai_eval.server.ratings import Game, Rating, fit
from ai_eval.server.sides import Contender, contender, run_id_of
from ai_eval.server.workspace import Workspace
from ai_eval.store.run_index import RunIndex
from ai_eval.store.summaries import SuiteSummary
from ai_eval.store.votes import Vote, Votes

_WIN = 1.0
_TIE = 0.5
_LOSS = 0.0
_RESULT_FOR_LEFT = {"left": _WIN, "tie": _TIE, "right": _LOSS}

_Judgements = dict[tuple[str, str, str], float]
"""The judge's results, by two sides and a case id. Each is the result of the first of the two sides."""


@dataclass(frozen=True)
class Standing:
    """One variant's row on a leaderboard."""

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
    """The ratings from one kind of voter."""

    votes: int
    groups: list[list[Standing]]
    """Each group holds variants that votes connect. Ratings of different groups can't be compared."""


@dataclass(frozen=True)
class Agreement:
    """How far people and the judge agree, on the pairs of outputs that both saw."""

    compared: int
    same: int
    opposite: int
    """The votes where each preferred a different output. In the rest, just one of them called a tie."""


@dataclass(frozen=True)
class Leaderboard:
    """A suite's ratings. People's votes and the judge's are never mixed."""

    suite: str
    people: Board
    judge: Board
    agreement: Agreement


def leaderboard(workspace: Workspace, suite: str) -> Leaderboard:
    """Returns the leaderboards. The judge's covers the runs that people voted on, and the last it judged."""
    summaries: dict[str, SuiteSummary] = {}
    judgements: _Judgements = {}
    with workspace.store() as store:
        index = RunIndex(store)
        votes = Votes(store).of_suite(suite)
        run_ids = {summary.run for summary in index.history(suite, 1, judged=True)}
        run_ids |= {run_id_of(side) for vote in votes for side in (vote.left, vote.right)}
        for listing in filter(None, map(index.entry, run_ids)):
            variants = [summary for summary in listing.suites if summary.suite == suite]
            summaries |= {variant.side: variant for variant in variants}
            for variant in variants[1:]:
                for case_id, grade in index.tally(variant).preferred.items():
                    judgements[variant.side, variants[0].side, case_id] = _result_of_grade(grade)
    by_people = [(vote.left, vote.right, _RESULT_FOR_LEFT[vote.choice]) for vote in votes]
    by_judge = [(side, rival, result) for (side, rival, _), result in judgements.items()]
    return Leaderboard(
        suite=suite,
        people=_board(by_people, summaries),
        judge=_board(by_judge, summaries),
        agreement=_agreement(votes, judgements),
    )


def _result_of_grade(grade: float) -> float:
    if grade == _TIE:
        return _TIE
    return _WIN if grade > _TIE else _LOSS


def _agreement(votes: list[Vote], judgements: _Judgements) -> Agreement:
    gaps = []
    for vote in votes:
        if (vote.left, vote.right, vote.case) in judgements:
            judged_for_left = judgements[vote.left, vote.right, vote.case]
        elif (vote.right, vote.left, vote.case) in judgements:
            judged_for_left = 1 - judgements[vote.right, vote.left, vote.case]
        else:
            continue
        gaps.append(abs(judged_for_left - _RESULT_FOR_LEFT[vote.choice]))
    return Agreement(compared=len(gaps), same=gaps.count(0), opposite=gaps.count(1))


def _board(games: list[Game], summaries: dict[str, SuiteSummary]) -> Board:
    results: Counter[tuple[str, float]] = Counter()
    for side, rival, result in games:
        results[side, result] += 1
        results[rival, 1 - result] += 1

    def standing(rated: Rating) -> Standing:
        wins, ties, losses = (results[rated.player, result] for result in (_WIN, _TIE, _LOSS))
        return Standing(
            contender=contender(summaries[rated.player]),
            rating=rated.rating,
            low=rated.low,
            high=rated.high,
            votes=wins + ties + losses,
            wins=wins,
            ties=ties,
            losses=losses,
        )

    groups = [[standing(rated) for rated in group] for group in fit(games)]
    groups.sort(key=lambda group: -sum(row.votes for row in group))
    return Board(votes=len(games), groups=groups)

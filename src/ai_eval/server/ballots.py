"""Blind votes. Which output is whose stays on the server until the vote is cast."""

import secrets
import threading
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.report.dumps import case_name
from ai_eval.report.words import value_text
from ai_eval.server.errors import ConflictError, NotFoundError
from ai_eval.server.run_view import ROOM, answer_of
from ai_eval.server.sides import Contender, Pairs, contender, paired
from ai_eval.server.workspace import Workspace
from ai_eval.store.votes import Choice, Vote, Votes
from ai_eval.util.errors import EvalError, Problem

_MOST_OPEN = 5000


@dataclass(frozen=True)
class Ballot:
    id: str
    suite: str
    case: str
    input: str
    expected: str | None
    left: str
    right: str
    left_diff: str
    right_diff: str
    cases: int
    """On which the two sides' outputs differ."""
    voted: int
    """Those that have a vote already."""


@dataclass(frozen=True)
class Reveal:
    ballot: str
    suite: str
    choice: Choice
    left: Contender
    right: Contender


class BallotBox:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._open: dict[str, tuple[str, str, str, str]] = {}
        self._lock = threading.Lock()

    def draw(self, a: str, b: str) -> Ballot:
        """One of the cases that have the fewest votes between these two."""
        pairs = tuple(
            (one, other)
            for one, other in paired(self._workspace, a, b)[0]
            if one.suite.name == other.suite.name and one.summary.side != other.summary.side
        )
        questions = _questions(pairs)
        with self._workspace.store() as store:
            suites = {one.suite.name for one, _ in pairs}
            votes = [vote for suite in suites for vote in Votes(store).of_suite(suite)]
        cast = Counter(
            (vote.case, *sides)
            for vote in votes
            for sides in ((vote.left, vote.right), (vote.right, vote.left))
        )
        counts = [cast.get(key, 0) for key in questions]
        fewest = min(counts)
        case, *sides = key = secrets.choice(
            [key for key, count in zip(questions, counts, strict=True) if count == fewest]
        )
        record, suite, outputs = questions[key]
        left = secrets.randbelow(2)
        id = secrets.token_hex(16)
        with self._lock:
            self._open[id] = suite, case, sides[left], sides[1 - left]
            if len(self._open) > _MOST_OPEN:
                del self._open[next(iter(self._open))]
        return Ballot(
            id=id,
            suite=suite,
            case=case_name(record).text,
            input=_shown(record.input),
            expected=None if record.expected is None else _shown(record.expected),
            left=_shown(outputs[left][0]),
            right=_shown(outputs[1 - left][0]),
            left_diff=_shown(outputs[left][1]),
            right_diff=_shown(outputs[1 - left][1]),
            cases=len(counts),
            voted=len(counts) - counts.count(0),
        )

    def cast(self, id: str, choice: Choice) -> Reveal:
        """The first vote on a ballot stands: by the second, the names are known."""
        if drawn := self._open.get(id):
            with self._workspace.store() as store:
                Votes(store).cast(id, Vote(*drawn, choice))
        reveal = self.reveal(id)
        if reveal.choice != choice:
            raise ConflictError("this ballot has been cast already")
        return reveal

    def reveal(self, id: str) -> Reveal:
        with self._workspace.store() as store:
            vote = Votes(store).of_ballot(id)
        if not vote:
            raise NotFoundError(Problem("that ballot has lapsed, or has no vote yet", fix="Draw another."))
        return Reveal(id, vote.suite, vote.choice, self._contender(vote.left), self._contender(vote.right))

    def _contender(self, side: str) -> Contender:
        run, _, position = side.partition(".")
        return contender(self._workspace.entry(run).suites[int(position)])


@lru_cache(2)
def _questions(pairs: Pairs) -> dict[tuple[str, str, str], tuple[CaseRecord, str, tuple[Any, Any]]]:
    """By case and sides: the case, its suite and its two outputs."""
    if not pairs:
        raise EvalError(
            Problem("there is nothing to vote on", fix="Choose two runs or variants of one suite.")
        )
    if any(each.reading.run.private for pair in pairs for each in pair):
        raise EvalError("a private run has no outputs to vote on")
    questions = {}
    for one, other in pairs:
        ours, theirs = _first_outputs(one.suite), _first_outputs(other.suite)
        their_cases, sides = (
            {case.id: case for case in other.suite.cases},
            (one.summary.side, other.summary.side),
        )
        name = one.suite.name
        for case in one.suite.cases:
            id = case.id
            if id in ours and id in theirs and ours[id] != theirs[id] and case.is_same_as(their_cases[id]):
                questions[id, *sides] = case, name, (ours[id], theirs[id])
    if not questions:
        raise EvalError(
            Problem("these two share no case on which their outputs differ", fix="Choose others.")
        )
    return questions


def _first_outputs(suite: SuiteResult) -> dict[str, tuple[Any, str]]:
    """Those that a pairwise judge sees, so that the two can be held against each other."""
    return {trial.case: answer_of(trial) for trial in suite.trials if trial.attempt == 1 and trial.answered}


def _shown(value: Any) -> str:
    text = value_text(value)
    return text if len(text) <= ROOM else f"{text[:ROOM]}\n… {len(text) - ROOM:,} characters left out"

"""Lets people vote blind between two outputs. Whose output is whose stays on the server until they have."""

import secrets
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.trial import Trial
from ai_eval.report.dumps import case_name
from ai_eval.report.images import figures_in
from ai_eval.report.panels import Figure
from ai_eval.report.words import value_text
from ai_eval.server.errors import ConflictError, NotFoundError
from ai_eval.server.images import ImageLink
from ai_eval.server.run_view import output_and_diff
from ai_eval.server.sides import Contender, VariantPairs, contender, pair_sides, run_id_of
from ai_eval.server.workspace import Workspace
from ai_eval.store.votes import Vote, VotedSide, Votes
from ai_eval.util.errors import EvalError, Problem

_MOST_OPEN_BALLOTS = 5000


@dataclass(frozen=True)
class Ballot:
    """Two unnamed outputs for one case."""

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
    """The number of cases on which the two sides' outputs differ."""
    voted: int
    """How many of those have a vote already."""
    case_images: list[ImageLink]
    """The images in the input and the expected value."""
    left_images: list[ImageLink]
    right_images: list[ImageLink]


@dataclass(frozen=True)
class Reveal:
    """A vote that was cast, and whose outputs it was between."""

    ballot: str
    suite: str
    choice: VotedSide
    left: Contender
    right: Contender


class _Question(NamedTuple):
    """A case on which two variants differ, with the side and the first trial of each."""

    suite: str
    case: CaseRecord
    sides: tuple[str, str]
    trials: tuple[Trial, Trial]


class _OpenBallot(NamedTuple):
    """What the server remembers of a ballot that it has handed out."""

    suite: str
    case_id: str
    left_side: str
    right_side: str


class BallotBox:
    """Hands out ballots and takes votes. Open ballots are kept in memory, so they lapse on a restart."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._open: dict[str, _OpenBallot] = {}
        self._lock = threading.Lock()

    def draw(self, a: str, b: str) -> Ballot:
        """Returns a ballot on one of the cases that have the fewest votes between these two sides."""
        all_pairs, _ = pair_sides(self._workspace, a, b)
        pairs = tuple(
            (one, other)
            for one, other in all_pairs
            if one.suite.name == other.suite.name and one.summary.side != other.summary.side
        )
        questions = _find_questions(pairs)
        votes = self._count_votes({one.suite.name for one, _ in pairs})
        counts = [votes.get((question.case.id, question.sides), 0) for question in questions]
        fewest = min(counts)
        question = secrets.choice(
            [question for question, count in zip(questions, counts, strict=True) if count == fewest]
        )
        left = secrets.randbelow(2)
        right = 1 - left
        left_output, left_diff = output_and_diff(question.trials[left])
        right_output, right_diff = output_and_diff(question.trials[right])
        case = question.case
        ballot_id = self._remember(
            _OpenBallot(question.suite, case.id, question.sides[left], question.sides[right])
        )

        def links(figures: Iterable[Figure]) -> list[ImageLink]:
            return [ImageLink.to(figure, f"/ballots/{ballot_id}") for figure in figures]

        return Ballot(
            id=ballot_id,
            suite=question.suite,
            case=case_name(case).text,
            input=value_text(case.input),
            expected=None if case.expected is None else value_text(case.expected),
            left=value_text(left_output),
            right=value_text(right_output),
            left_diff=left_diff,
            right_diff=right_diff,
            cases=len(counts),
            voted=len(counts) - counts.count(0),
            case_images=links(figures_in(case)),
            left_images=links(_output_figures(question.trials[left])),
            right_images=links(_output_figures(question.trials[right])),
        )

    def image(self, ballot_id: str, digest: str) -> bytes:
        """Returns an image of either side of an open ballot, or no bytes if there is none."""
        ballot = self._open.get(ballot_id)
        sides = (ballot.left_side, ballot.right_side) if ballot else ()
        found = (self._workspace.run_view(run_id_of(side)).images.find(digest) for side in sides)
        return next(filter(None, found), b"")

    def cast(self, ballot_id: str, choice: VotedSide) -> Reveal:
        """Stores a vote. Only the first on a ballot counts, since after it the voter knows the names."""
        if ballot := self._open.get(ballot_id):
            vote = Vote(ballot.suite, ballot.case_id, ballot.left_side, ballot.right_side, choice)
            with self._workspace.store() as store:
                Votes(store).cast(ballot_id, vote)
        reveal = self.reveal(ballot_id)
        if reveal.choice != choice:
            raise ConflictError("this ballot has been cast already")
        return reveal

    def reveal(self, ballot_id: str) -> Reveal:
        """Returns whose outputs were on a ballot that has a vote."""
        with self._workspace.store() as store:
            vote = Votes(store).of_ballot(ballot_id)
        if not vote:
            raise NotFoundError(Problem("that ballot has lapsed, or has no vote yet", fix="Draw another."))
        return Reveal(
            ballot=ballot_id,
            suite=vote.suite,
            choice=vote.choice,
            left=self._contender(vote.left),
            right=self._contender(vote.right),
        )

    def _count_votes(self, suites: set[str]) -> Counter[tuple[str, tuple[str, str]]]:
        """Counts the votes by case id and sides, under both orders of the sides."""
        counts: Counter[tuple[str, tuple[str, str]]] = Counter()
        with self._workspace.store() as store:
            for suite in suites:
                for vote in Votes(store).of_suite(suite):
                    counts[vote.case, (vote.left, vote.right)] += 1
                    counts[vote.case, (vote.right, vote.left)] += 1
        return counts

    def _remember(self, ballot: _OpenBallot) -> str:
        """Keeps a ballot open, and returns its new id."""
        ballot_id = secrets.token_hex(16)
        with self._lock:
            self._open[ballot_id] = ballot
            if len(self._open) > _MOST_OPEN_BALLOTS:
                oldest = next(iter(self._open))
                del self._open[oldest]
        return ballot_id

    def _contender(self, side: str) -> Contender:
        run_id, _, position = side.partition(".")
        return contender(self._workspace.entry(run_id).suites[int(position)])


@lru_cache(2)
def _find_questions(pairs: VariantPairs) -> list[_Question]:
    if not pairs:
        fix = "Choose two runs or variants of one suite."
        raise EvalError(Problem("there is nothing to vote on", fix=fix))
    if any(variant.run.private for pair in pairs for variant in pair):
        raise EvalError("a private run has no outputs to vote on")
    questions = []
    for a, b in pairs:
        trials_a = _first_trials(a.suite)
        trials_b = _first_trials(b.suite)
        cases_b = {case.id: case for case in b.suite.cases}
        suite_name = a.suite.name
        sides = (a.summary.side, b.summary.side)
        for case in a.suite.cases:
            trial_a = trials_a.get(case.id)
            trial_b = trials_b.get(case.id)
            if not trial_a or not trial_b or output_and_diff(trial_a) == output_and_diff(trial_b):
                continue
            if case.is_same_as(cases_b[case.id]):
                questions.append(_Question(suite_name, case, sides, (trial_a, trial_b)))
    if not questions:
        message = "these two share no case on which their outputs differ"
        raise EvalError(Problem(message, fix="Choose others."))
    return questions


def _first_trials(suite: SuiteResult) -> dict[str, Trial]:
    """Returns each case's first trial. A pairwise judge sees the same, so its votes and people's compare."""
    return {trial.case: trial for trial in suite.trials if trial.attempt == 1 and trial.answered}


def _output_figures(trial: Trial) -> list[Figure]:
    return [Figure("Output", image)] if (image := trial.image_at()) else []

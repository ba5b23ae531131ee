"""Where a run's model calls get their answers from, and where they are recorded."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ai_eval.core.results import Reply, SuiteResult
from ai_eval.core.run import Answers, Run
from ai_eval.gate.reuse import lenders, wholly_reused
from ai_eval.recording import cassette
from ai_eval.recording.cassette import Call, Cassette
from ai_eval.recording.misses import Misses
from ai_eval.trial.plan import PlannedSuite, file_beside
from ai_eval.trial.recordings import Recordings, Request


@dataclass
class RecordingMode:
    """Every call goes live. The other sources answer some, or record them."""

    answers: Answers = field(default="live", init=False)

    def recordings(self, suite: PlannedSuite) -> Recordings:
        return Recordings()

    def free_attempts(self, suite: SuiteResult) -> dict[str, int]:
        """After the first trials: the cases that can have further attempts at no cost, and up to which."""
        return {}

    def finish(self, run: Run) -> None:
        """Called once the trials are made, also if the run was cut off."""


@dataclass
class Reuse(RecordingMode):
    """The baseline's replies answer the requests that it made too."""

    baseline: Run

    def __post_init__(self) -> None:
        self.answers = "reuse"
        self._suites = {suite.identity: suite for suite in self.baseline.suites}

    def recordings(self, suite: PlannedSuite) -> Recordings:
        recordings = Recordings()
        if theirs := self._suites.get((suite.name, suite.variant)):
            lent = [each for trials in lenders(theirs).values() for each in enumerate(trials, 1)]
            for attempt, trial in lent + [(1, trial) for trial in theirs.preferences]:
                for reply in trial.replies if not any(each.masked for each in trial.replies) else ():
                    recordings.add(trial.case, attempt, reply)
        return recordings

    def free_attempts(self, suite: SuiteResult) -> dict[str, int]:
        theirs = self._suites.get(suite.identity)
        return wholly_reused(suite, theirs) if theirs else {}


@dataclass
class _Cassettes(RecordingMode):
    """`given` takes the place of the files beside the modules."""

    root: Path
    given: Cassette | None = None
    _opened: dict[str, Cassette] = field(default_factory=dict, init=False)

    def _open(self, suite: PlannedSuite | SuiteResult) -> tuple[str, Cassette]:
        if self.given is not None:
            return "the cassette", self.given
        file = file_beside(suite.module, ".cassette.json")
        if file not in self._opened:
            path = self.root / file
            self._opened[file] = cassette.load(path) if path.exists() else cassette.create()
        return file, self._opened[file]


@dataclass
class Replay(_Cassettes):
    """A cassette answers. Unless `strict`, what it lacks goes live."""

    strict: bool = True
    baseline: Run | None = None

    def __post_init__(self) -> None:
        self.answers = "replay" if self.strict else "reuse"

    def recordings(self, suite: PlannedSuite) -> Recordings:
        calls = self._calls(suite)
        recordings = Recordings(Misses(calls, self._open(suite)[0]).explain if self.strict else None)
        for call in calls:
            recordings.add(call.case, call.attempt, cassette.as_reply(call))
        return recordings

    def _calls(self, suite: PlannedSuite | SuiteResult) -> list[Call]:
        identity = (suite.name, suite.variant)
        return [
            each
            for each in self._open(suite)[1].calls
            if not each.suite or (each.suite, each.variant) == identity
        ]

    def free_attempts(self, suite: SuiteResult) -> dict[str, int]:
        """As many as the baseline has, if recorded: one trial against five would differ by chance."""
        theirs = [
            each
            for each in (self.baseline.suites if self.baseline else ())
            if each.identity == suite.identity
        ]
        if not theirs or not self.strict:
            return {}
        last = {call.case: call.attempt for call in sorted(self._calls(suite), key=lambda call: call.attempt)}
        everywhere = min(last.values(), default=1)  # later attempts were made for suspects alone
        return {
            case.id: min(everywhere, theirs[0].rounds_of(case.id)) for case in suite.cases if case.id in last
        }


@dataclass
class Record(_Cassettes):
    """Every call goes live. A case that ran replaces its recordings, and the other cases keep theirs."""

    def __post_init__(self) -> None:
        self.answers = "record"
        self._made: dict[tuple[str, str | None], list[Call]] = defaultdict(list)
        self._ran: dict[tuple[str, str | None], set[tuple[str, int]]] = defaultdict(set)

    def recordings(self, suite: PlannedSuite) -> Recordings:
        self._open(suite)  # now, so that a damaged file costs no call
        return Recordings(record=partial(self._note, suite.name, suite.variant))

    def _note(
        self, suite: str, variant: str | None, case: str, attempt: int, kept: Sequence[tuple[Request, Reply]]
    ) -> None:
        self._ran[suite, variant].add((case, attempt))
        self._made[suite, variant] += [
            Call(
                suite=suite,
                variant=variant,
                case=case,
                attempt=attempt,
                judge=reply.judge,
                request=request,
                reply=reply.value,
                digest=reply.digest,
                seconds=reply.seconds,
                overlap=reply.overlap,
                usage=reply.usage,
                served=reply.served,
                partial=reply.partial,
            )
            for request, reply in kept
        ]

    def finish(self, run: Run) -> None:
        for suite in run.suites:
            _, opened = self._open(suite)
            others = [call for call in opened.calls if (call.suite, call.variant) != suite.identity]
            old = [call for call in opened.calls if (call.suite, call.variant) == suite.identity]
            calls = others + self._merged(run, suite, old)
            calls.sort(key=lambda call: (call.suite, call.variant or "", call.case, call.attempt))
            opened.calls[:] = calls
        for file, opened in self._opened.items():
            if opened.calls or (self.root / file).exists():
                cassette.save(opened, self.root / file)

    def _merged(self, run: Run, suite: SuiteResult, old: list[Call]) -> list[Call]:
        trials = {(trial.case, trial.attempt): trial for trial in suite.trials}
        had = {(call.case, call.attempt) for call in old}
        # A trial that errored must not cost the good recording that it would have replaced.
        fresh = {
            place
            for place in self._ran[suite.identity]
            if place in trials and not (trials[place].error and place in had)
        }
        selected = {case.id for case in suite.cases}

        def stays(call: Call) -> bool:
            place = (call.case, call.attempt)
            not_reached = not run.finished or (run.selection.some_cases and call.case not in selected)
            return place not in fresh and (place in trials or not_reached)

        made = [call for call in self._made[suite.identity] if (call.case, call.attempt) in fresh]
        return [*filter(stays, old), *cassette.create(made).calls]

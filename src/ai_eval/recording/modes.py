"""The modes that decide whether a run's model calls are live, recorded, replayed or reused."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Answers, Run
from ai_eval.core.settings import RecordingSettings
from ai_eval.core.trial import Reply, Trial
from ai_eval.gate.reuse import reusable_trials, wholly_reused
from ai_eval.recording import cassette
from ai_eval.recording.cassette import Call, Cassette
from ai_eval.recording.misses import MissExplainer
from ai_eval.trial.plan import PlannedSuite, file_beside
from ai_eval.trial.recordings import API, Recordings, Request, request_digest
from ai_eval.util.secrets import Masker
from ai_eval.util.spill import SpillFile
from ai_eval.util.values import to_json


@dataclass
class RecordingMode:
    """Every call goes live. The subclasses answer some, or record them."""

    answers: Answers = field(default="live", init=False)

    def recordings(self, suite: PlannedSuite, settings: RecordingSettings) -> Recordings:
        """Returns the replies that can answer the suite's calls."""
        recordings = Recordings(live=settings.live, volatile=list(map(re.compile, settings.volatile)))
        self._fill(recordings, suite)
        return recordings

    def _fill(self, recordings: Recordings, suite: PlannedSuite) -> None:
        """Adds this mode's replies, and what it does with a request that they lack."""

    def free_attempts(self, suite: SuiteResult) -> dict[str, int]:
        """Returns, by case, the last attempt that costs nothing. It is asked after the first trials."""
        return {}

    def mask_again(self, mask: Masker) -> None:
        """Masks in what was recorded the secrets that were learnt afterwards."""

    def finish(self, run: Run) -> None:
        """Saves what was recorded. It is called once the trials are made, also if the run was cut off."""


@dataclass
class Reuse(RecordingMode):
    """The baseline's replies answer the requests that it made too."""

    baseline: Run
    made_after: datetime | None = None
    """If set, an older reply is not used."""

    def __post_init__(self) -> None:
        self.answers = "reuse"
        self._baseline_suites = {suite.identity: suite for suite in self.baseline.suites}

    def _fill(self, recordings: Recordings, suite: PlannedSuite) -> None:
        baseline_suite = self._baseline_suites.get((suite.name, suite.variant))
        if baseline_suite is None:
            return
        recordings.predates_wire = self.baseline.format == 1 and not self.baseline.private
        numbered = [
            pair for trials in reusable_trials(baseline_suite).values() for pair in enumerate(trials, 1)
        ]
        numbered += [(1, trial) for trial in baseline_suite.preferences]
        for attempt, trial in numbered:
            if any(reply.masked for reply in trial.replies):
                continue  # A reply with a secret masked in it is not what the model said.
            for reply in trial.replies:
                if self._is_young_enough(reply):
                    recordings.add(trial.case, attempt, replace(reply, made=self._date_of(reply)))

    def answers_all_of(self, trial: Trial) -> bool:
        """Tells whether a trial of the baseline could be made again with no live call."""
        return bool(trial.replies) and all(map(self._is_young_enough, trial.replies))

    def _date_of(self, reply: Reply) -> datetime:
        return reply.made or self.baseline.started

    def _is_young_enough(self, reply: Reply) -> bool:
        return self.made_after is None or self._date_of(reply) > self.made_after

    def free_attempts(self, suite: SuiteResult) -> dict[str, int]:
        baseline_suite = self._baseline_suites.get(suite.identity)
        return wholly_reused(suite, baseline_suite) if baseline_suite else {}


@dataclass
class _CassetteMode(RecordingMode):
    """A mode that uses cassettes: the files beside the modules, or else the one that is `given`."""

    root: Path
    given: Cassette | None = None
    _opened: dict[str, Cassette] = field(default_factory=dict, init=False)
    _spill: SpillFile = field(default_factory=SpillFile, init=False)

    def _open(self, suite: PlannedSuite | SuiteResult) -> tuple[str, Cassette]:
        """Returns the name of the suite's cassette, for messages, and its content."""
        if self.given is not None:
            return "the cassette", self.given
        file = file_beside(suite.module, ".cassette.json")
        if file not in self._opened:
            path = self.root / file
            self._opened[file] = (
                cassette.load_spilled(path, self._spill) if path.exists() else cassette.create()
            )
        return file, self._opened[file]


@dataclass
class Replay(_CassetteMode):
    """A cassette answers. Unless `strict`, what it lacks goes live."""

    strict: bool = True
    baseline: Run | None = None

    def __post_init__(self) -> None:
        self.answers = "replay" if self.strict else "reuse"

    def _fill(self, recordings: Recordings, suite: PlannedSuite) -> None:
        file, opened = self._open(suite)
        calls = self._calls(suite)
        recordings.predates_wire = opened.format == 1
        recordings.has_wire_calls = any(API in call.request for call in calls)
        if self.strict:
            recordings.explain_miss = MissExplainer(calls, file, recordings.volatile).explain
        for call in calls:
            reply = cassette.as_reply(call)
            digests = {reply.digest}
            # `volatile` may have changed since. The stored digest still serves a request that was masked.
            if recordings.volatile or API in call.request:
                digests.add(request_digest(call.request, recordings.volatile))
            for digest in digests:
                recordings.add(call.case, call.attempt, replace(reply, digest=digest))

    def _calls(self, suite: PlannedSuite | SuiteResult) -> list[Call]:
        identity = (suite.name, suite.variant)
        return [
            call
            for call in self._open(suite)[1].calls
            if not call.suite or (call.suite, call.variant) == identity
        ]

    def free_attempts(self, suite: SuiteResult) -> dict[str, int]:
        """Returns as many attempts as the baseline has, if they were recorded.

        One trial against the baseline's five would differ by chance.
        """
        if not self.baseline or not self.strict:
            return {}
        baseline_suite = next((old for old in self.baseline.suites if old.identity == suite.identity), None)
        if baseline_suite is None:
            return {}
        calls = sorted(self._calls(suite), key=lambda call: call.attempt)
        last_attempts = {call.case: call.attempt for call in calls}
        full_rounds = min(last_attempts.values(), default=1)  # Later attempts were rechecks of some cases.
        return {
            case.id: min(full_rounds, baseline_suite.rounds_of(case.id))
            for case in suite.cases
            if case.id in last_attempts
        }


@dataclass
class Record(_CassetteMode):
    """Every call goes live. A case that ran replaces its recordings, and the other cases keep theirs."""

    def __post_init__(self) -> None:
        self.answers = "record"
        self._new_calls: dict[tuple[str, str | None], list[Call]] = defaultdict(list)
        self._trials_run: dict[tuple[str, str | None], set[tuple[str, int]]] = defaultdict(set)

    def _fill(self, recordings: Recordings, suite: PlannedSuite) -> None:
        self._open(suite)  # It is opened now, so that a damaged file costs no call.
        recordings.record = partial(self._add_trial, suite.name, suite.variant)

    def _add_trial(
        self, suite: str, variant: str | None, case: str, attempt: int, kept: Sequence[tuple[Request, Reply]]
    ) -> None:
        self._trials_run[suite, variant].add((case, attempt))
        for request, reply in kept:
            call = cassette.as_call(reply, request, suite=suite, variant=variant, case=case, attempt=attempt)
            self._spill.take_from(call)
            self._new_calls[suite, variant].append(call)

    def mask_again(self, mask: Masker) -> None:
        for calls in self._new_calls.values():
            for call in calls:
                call.request = to_json(call.request, mask)
                call.reply = to_json(call.reply, mask)
                call.failed_answer = call.failed_answer and mask(call.failed_answer)
                self._spill.take_from(call)

    def finish(self, run: Run) -> None:
        for suite in run.suites:
            _, opened = self._open(suite)
            others = [call for call in opened.calls if (call.suite, call.variant) != suite.identity]
            old = [call for call in opened.calls if (call.suite, call.variant) == suite.identity]
            calls = others + self._merge_calls(run, suite, old)
            calls.sort(key=lambda call: (call.suite, call.variant or "", call.case, call.attempt))
            opened.calls[:] = calls
            opened.format = cassette.FORMAT
        for file, opened in self._opened.items():
            if opened.calls or (self.root / file).exists():
                cassette.save(opened, self.root / file)

    def _merge_calls(self, run: Run, suite: SuiteResult, old: list[Call]) -> list[Call]:
        """Returns the suite's calls after this run: the old ones that stay, and the new ones."""
        trials = {(trial.case, trial.attempt): trial for trial in suite.trials}
        recorded_before = {(call.case, call.attempt) for call in old}
        # A trial that errored must not cost the good recording that it would have replaced.
        replacing = {
            trial_key
            for trial_key in self._trials_run[suite.identity]
            if trial_key in trials and not (trials[trial_key].error and trial_key in recorded_before)
        }
        selected = {case.id for case in suite.cases}

        def stays(call: Call) -> bool:
            trial_key = (call.case, call.attempt)
            not_reached = not run.finished or (run.selection.some_cases and call.case not in selected)
            return trial_key not in replacing and (trial_key in trials or not_reached)

        new_calls = [
            call for call in self._new_calls[suite.identity] if (call.case, call.attempt) in replacing
        ]
        if self.given is not None:  # Its owner may edit the calls, so they are copies, and are in memory.
            new_calls = cassette.create(new_calls).calls
        return [*filter(stays, old), *new_calls]

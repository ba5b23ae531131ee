"""Runs simulated suites through the real loop and gate, with no threads, sealing or storing."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NoReturn

from simulated import Subject

from ai_eval.core.findings import Metric
from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.settings import GateSettings, ReportSettings
from ai_eval.core.slices import SliceName
from ai_eval.core.trial import Grade, Trial, Usage
from ai_eval.gate.verdict import Gate
from ai_eval.recording.modes import RecordingMode, Reuse
from ai_eval.runner.loop import BaseTrials, make_trials_until_settled
from ai_eval.runner.observer import FinishedTrial
from ai_eval.runner.scheduler import Scheduler

_ONE_CALL = Usage(calls=1)
_NOTHING_PAID = Usage()


@dataclass(frozen=True)
class SimulatedSuite:
    """A suite whose trials are made up on the spot. It has one `Subject` for each metric, by its key."""

    name: str
    subjects: dict[str, Subject]
    threshold: float = 0
    caches: bool = False
    """The app calls its model once for each case, and repeats that answer from then on."""
    reused: SuiteResult | None = None
    """The baseline's suite, whose replies answer the requests that are not new."""
    new_requests: float = 1
    """The share of cases whose request the baseline did not make."""
    slices: int = 0
    """The first 12 cases are one slice, and the others are dealt among the rest."""
    critical: int = 0
    """How many of the first cases are critical."""

    @property
    def size(self) -> int:
        return len(next(iter(self.subjects.values())).means)

    def empty_result(self, repeats: int) -> SuiteResult:
        return SuiteResult(
            name=self.name,
            variant=None,
            regressed=[],
            metrics=[Metric(key, None, 0, self.threshold) for key in self.subjects],
            cases=[self._record(case) for case in range(self.size)],
            trials=[],
            repeats=repeats,
            rounds=repeats,
            critical_repeats=GateSettings().critical_repeats if self.critical and repeats > 1 else 0,
        )

    def _record(self, case: int) -> CaseRecord:
        record = CaseRecord(str(case), case, str(case), case, critical=case < self.critical)
        if self.slices:
            record.slices = (SliceName("tags", "first" if case < 12 else str(case % (self.slices - 1))),)
        return record

    def trial(self, case: int, attempt: int) -> Trial:
        trial = Trial(str(case), attempt, None, None, [], usage=_ONE_CALL)
        if self.reused and case >= self.new_requests * self.size and attempt <= self.reused.rounds:
            old = next(old for old in self.reused.trials if (old.case, old.attempt) == (trial.case, attempt))
            trial.paid = _NOTHING_PAID
            # A case whose mean is now 0 broke in the code after the call.
            trial.scores = [
                grade if self.subjects[grade.key].means[case] else Grade(grade.key, 0, None)
                for grade in old.scores
            ]
            return trial
        if self.caches and attempt > 1:
            trial.usage = None
        answer = 1 if self.caches else attempt
        trial.scores = [Grade(key, each.grade(case, answer), None) for key, each in self.subjects.items()]
        return trial


class _SimulatedScheduler(Scheduler):
    """The real scheduler says which trials are missing. Here they are made up, in place of being run."""

    def __init__(self, run: Run, mode: RecordingMode, suites: Sequence[SimulatedSuite]) -> None:
        super().__init__(run, _no_plan, mode, observers=(), stop=threading.Event())
        self._suites = suites

    def run_batch(
        self,
        jobs: Mapping[int, Sequence[tuple[str, Any]]],
        start: object,
        keep: Callable[[list[FinishedTrial]], None],
    ) -> bool:
        for index, missing in jobs.items():
            keep([(index, self._suites[index].trial(int(case), attempt)) for case, attempt in missing])
        return True


def _no_plan() -> NoReturn:
    raise AssertionError("a simulated run has no plan")


def simulate(
    suites: Sequence[SimulatedSuite],
    repeats: int = 1,
    baseline: Run | None = None,
    base: BaseTrials | None = None,
) -> Run:
    """Returns the run, with its verdict, that `ai_eval.run` would make of these suites."""
    run = Run(
        format=1,
        id="simulated",
        verdict=None,
        started=datetime.now(UTC),
        gate=GateSettings(confirm_on_base=base is not None),
        report=ReportSettings(),
        suites=[suite.empty_result(repeats) for suite in suites],
    )
    mode = Reuse(baseline) if baseline and any(suite.reused for suite in suites) else RecordingMode()
    gate = Gate(baseline, recheck=True)
    make_trials_until_settled(run, gate, _SimulatedScheduler(run, mode, suites), mode, base)
    return run

"""Makes the trials that a run lacks, a batch at a time."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Trial, Usage
from ai_eval.engine.caller import Caller
from ai_eval.engine.garbage import GarbageMeter
from ai_eval.engine.late_secrets import mask_again
from ai_eval.engine.limits import Budget, RateLimiter
from ai_eval.engine.main_thread import main_thread_calls
from ai_eval.engine.outages import Outages, Pause
from ai_eval.engine.pool import Pool, TrialTask
from ai_eval.engine.regrade import make_or_regrade
from ai_eval.engine.trial import SuiteRunner
from ai_eval.gate.rechecks import TrialsNeeded
from ai_eval.models.prices import Prices
from ai_eval.patches.trials import langchain_patch, trial_patches
from ai_eval.recording.modes import RecordingMode
from ai_eval.recording.watching import watched
from ai_eval.runner.held_errors import HeldErrors
from ai_eval.runner.observer import FinishedTrial, Observer
from ai_eval.runner.plan import RunPlan, check_unchanged
from ai_eval.subjects.function import FunctionSubject
from ai_eval.trial.plan import PlannedCase, PlannedSuite
from ai_eval.trial.recordings import Recordings
from ai_eval.trial.state import TrialState
from ai_eval.trial.transcript import mask_transcript
from ai_eval.trial.transcript_store import TranscriptPacker, rewrite_transcripts
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.spill import SpillFile
from ai_eval.util.tracebacks import shorten_traceback, with_relative_paths

if TYPE_CHECKING:
    from ai_eval.workdirs.manager import WorkdirManager

Job = TypeVar("Job")


@dataclass
class Scheduler:
    """Runs batches of jobs for one run, within its concurrency, rate and budget."""

    run: Run
    get_plan: Callable[[], RunPlan]
    mode: RecordingMode
    observers: Sequence[Observer]
    stop: threading.Event
    is_resumed: bool = False
    _workdirs: "WorkdirManager | None" = field(default=None, init=False)
    _shown_pauses: list[Pause] = field(default_factory=list, init=False)
    _garbage: GarbageMeter = field(default_factory=GarbageMeter, init=False)
    _secrets_at_first_trial: int | None = field(default=None, init=False)

    def close(self) -> None:
        """Ends every process of the run's trials, and removes every folder."""
        if self._workdirs:
            self._workdirs.close()

    def _open_workdirs(self) -> "WorkdirManager":
        from ai_eval.workdirs.archive import WorkdirArchive
        from ai_eval.workdirs.manager import WorkdirManager

        plan = self._plan
        archive = WorkdirArchive(plan.archive) if plan.archive else None
        for suite in plan.suites:
            if archive and suite.workdir:
                archive.keep(suite.workdir, plan.mask)
        try:
            return WorkdirManager(archive)
        except OSError as error:
            raise EvalError(Problem(f"no workdir can be made: {error}", fix="Check TMPDIR.")) from None

    @cached_property
    def _plan(self) -> RunPlan:
        plan = self.get_plan()
        check_unchanged(self.run, plan)
        return plan

    @cached_property
    def budget(self) -> Budget:
        limit = self._plan.settings.max_cost
        return Budget(limit, Usage() if limit is None else self.run.spent)

    @cached_property
    def _spill(self) -> SpillFile:
        return SpillFile(for_library=self._plan.originals is not None)

    @cached_property
    def _outages(self) -> Outages:
        return Outages(self._plan.settings.outage_timeout)

    def _on_tick(self, is_idle: bool) -> None:
        if is_idle:
            for observer in self.observers:
                observer.idle()
        pauses = self._outages.pauses()
        if pauses != self._shown_pauses:
            self._shown_pauses = pauses
            for observer in self.observers:
                observer.paused(pauses)

    @cached_property
    def runners(self) -> list[SuiteRunner]:
        """One runner for each suite. They share the rate limit, the prices and the workdirs."""
        plan = self._plan
        settings = plan.settings
        has_functions = any(isinstance(suite.subject, FunctionSubject) for suite in plan.suites)
        if has_functions and self.mode.answers in ("record", "replay"):
            langchain_patch.import_now()
        wrap = partial(watched, plan.callbacks)
        limiter = RateLimiter(settings.requests_per_minute)
        prices = Prices(settings.prices)
        context = copy_context()
        if any(suite.workdir for suite in plan.suites):
            self._workdirs = self._open_workdirs()
        return [
            SuiteRunner(
                suite,
                Caller(suite.timeout, settings.retries, plan.mask, wrap, limiter, self._outages),
                context,
                partial(TrialState, plan.mask, prices, self._recordings(suite)),
                plan.originals,
                self._workdirs,
            )
            for suite in plan.suites
        ]

    def _recordings(self, suite: PlannedSuite) -> Recordings:
        recordings = self.mode.recordings(suite, self._plan.settings.recording)
        recordings.keeps_requests = self.run.report.requests
        return recordings

    @cached_property
    def _packers(self) -> list[TranscriptPacker]:
        return [TranscriptPacker(suite.trials) for suite in self.run.suites]

    def make_trials(self, needed: Mapping[int, TrialsNeeded], rechecking: bool) -> bool:
        """Makes the trials that each suite, by position, lacks. Returns False if the run was cut off."""
        suites = self.run.suites
        jobs = {
            index: missing for index in needed if (missing := _missing_trials(suites[index], needed[index]))
        }

        def keep(trials: list[FinishedTrial]) -> None:
            for index, trial in trials:
                if trial.error:
                    trial.error = with_relative_paths(trial.error, self._plan.root)
                if trial.traceback:
                    trial.traceback = shorten_traceback(trial.traceback, self._plan.root)
                if trial.requests and not self.run.source:  # A regrade's trials are packed already.
                    self._packers[index].pack(trial)
                suites[index].trials.append(trial)
            for observer in self.observers:
                observer.finished(trials)

        if jobs:
            for observer in self.observers:
                observer.scheduled({index: len(missing) for index, missing in jobs.items()}, rechecking)
        finished = self.run_batch(jobs, make_or_regrade, keep)
        for index in needed:
            if finished:
                suites[index].rounds = needed[index].rounds
            suites[index].sort_trials()
        return finished

    def mask_late_secrets(self) -> None:
        """Masks in every trial the secrets that were learnt while the trials ran."""
        if self._secrets_at_first_trial is None:
            return
        mask = self._plan.mask
        mask.add_environment(os.environ)  # A trial may have set a key that we never saw being sent.
        if self._secrets_at_first_trial == mask.count:
            return
        self.mode.mask_again(mask)
        changed = []
        for index, suite in enumerate(self.run.suites):
            repacked = rewrite_transcripts(suite.trials, partial(mask_transcript, mask=mask))
            changed += [(index, trial) for trial in suite.trials if mask_again(trial, mask) or repacked]
            for trial in (*suite.preferences, *(suite.on_base.trials if suite.on_base else ())):
                mask_again(trial, mask)
        for observer in self.observers:
            observer.revised(changed)

    def note_unmetered_subjects(self) -> None:
        """Adds a note for each subject whose model calls we did not see, so that `max_cost` missed them."""
        made_trials = self._secrets_at_first_trial is not None
        if not made_trials or self._plan.settings.max_cost is None:
            return
        for suite in self.run.suites:
            if any(trial.answered for trial in suite.trials) and not any(
                trial.usage for trial in suite.trials
            ):
                self.run.notes.append(
                    f"`--max-cost` saw no model call of the subject of `{suite.title}`, "
                    "so it did not limit that."
                )

    def run_batch(
        self,
        jobs: Mapping[int, list[tuple[str, Job]]],
        start: Callable[[SuiteRunner, PlannedCase, Job], TrialTask[Trial]],
        keep: Callable[[list[FinishedTrial]], None],
    ) -> bool:
        """Runs the jobs, and returns False if the run was cut off first.

        `jobs` has pairs of a case's id and a job for each suite's position. `start` turns a job into a
        task for the pool, and `keep` receives the results as they finish. Each job is taken off its list as
        it starts, which leaves its memory to the results.
        """
        if not jobs:
            return not self.stop.is_set()
        runners = self.runners
        plan = self._plan
        if self._secrets_at_first_trial is None:
            self._secrets_at_first_trial = plan.mask.count
        budget = self.budget
        spill = self._spill
        by_module: dict[str | None, list[int]] = defaultdict(list)
        for index in jobs:
            by_module[self.run.suites[index].module].append(index)

        def charged_to_budget(index: int, steps: TrialTask[Trial]) -> TrialTask[FinishedTrial]:
            trial = yield from steps
            budget.add(trial.spent)
            # Memory is freed here, as the thread that stores trials may be far behind.
            self._garbage.count(trial)
            spill.take_from(trial)
            return index, trial

        def tasks(positions: list[int]) -> Iterator[TrialTask[FinishedTrial]]:
            for index in positions:
                cases = {case.record.id: case for case in runners[index].suite.cases}
                jobs[index].reverse()
                while jobs[index]:
                    case_id, job = jobs[index].pop()
                    if budget.exceeded:
                        self.run.stopped = budget.exceeded
                        return
                    yield charged_to_budget(index, start(runners[index], cases[case_id], job))

        held = HeldErrors(runners, keep)
        concurrency = plan.settings.concurrency
        workers = min(concurrency, sum(map(len, jobs.values())))
        modules = list(map(tasks, by_module.values()))
        with trial_patches(), main_thread_calls(concurrency, self.stop) as main_thread:
            Pool(modules, workers, plan.jobs or concurrency, plan.host, main_thread).run(
                held.sift if self.is_resumed else keep, self.stop, self._on_tick
            )
        if not self.stop.is_set():  # A run that the user cut off names no reason.
            self.run.stopped = self.run.stopped or held.reason_to_stop()
        for suite in plan.suites:
            if suite.snapshots:
                suite.snapshots.save()
        return not self.stop.is_set() and not self.run.stopped


def _missing_trials(suite: SuiteResult, needed: TrialsNeeded) -> list[tuple[str, int]]:
    """Returns cases and attempts, round by round, so that a run which is cut off has seen the most cases."""
    existing = {(trial.case, trial.attempt) for trial in suite.trials}
    missing = []
    for case in suite.cases:
        rounds = suite.rounds_of(case.id) if case.id in suite.replayed else needed.rounds
        attempts = range(1, max(rounds, needed.attempts.get(case.id, 0)) + 1)
        missing += [(case.id, attempt) for attempt in attempts if (case.id, attempt) not in existing]
    return sorted(missing, key=lambda job: job[1])

"""Makes the trials that a run lacks, a batch at a time."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ai_eval.core.results import SuiteResult, Trial, Usage
from ai_eval.core.run import Run
from ai_eval.core.settings import Settings
from ai_eval.engine.caller import Caller
from ai_eval.engine.limits import Budget, RateLimiter
from ai_eval.engine.loops import LoopHost
from ai_eval.engine.originals import Originals
from ai_eval.engine.pool import Pool, TrialTask
from ai_eval.engine.trial import RegradeJob, SuiteRunner
from ai_eval.gate.suite import TrialsNeeded
from ai_eval.gate.variants import families
from ai_eval.gate.verdict import Gate
from ai_eval.models.prices import Prices
from ai_eval.patches.output import captured
from ai_eval.planning.selection import plan_digest
from ai_eval.recording.modes import RecordingMode
from ai_eval.recording.watching import start_watching, watched
from ai_eval.subjects.function import FunctionSubject
from ai_eval.trial.plan import PlannedCase, PlannedSuite
from ai_eval.trial.state import TrialState
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.secrets import Masker
from ai_eval.util.values import text_of

if TYPE_CHECKING:
    from ai_eval.workdirs.manager import WorkdirManager

Job = TypeVar("Job")
Finished = tuple[int, Trial]
"""A trial, with the position of its suite in the run."""


class Observer:
    """Is told of a run's progress, always on the thread that called `complete`."""

    def began(self, run: Run) -> None: ...

    def scheduled(self, trials: dict[int, int], rechecking: bool) -> None:
        """A batch starts, with this many trials for each suite's position."""

    def finished(self, trials: list[Finished]) -> None: ...

    def ended(self, run: Run) -> None: ...


@dataclass(frozen=True)
class RunPlan:
    """What it takes to make trials."""

    suites: list[PlannedSuite]
    settings: Settings
    mask: Masker
    jobs: int | None = None
    callbacks: list[Any] = field(default_factory=list)
    host: LoopHost | None = None
    originals: Originals | None = None
    archive: Path | None = None
    """Where to keep the workdirs that trials start from, and to look for those of earlier runs."""

    @cached_property
    def digest(self) -> str:
        return plan_digest(self.suites)


def check_unchanged(run: Run, execution: RunPlan) -> None:
    """Trials of other cases, subjects or evaluators must not join a run."""
    if execution.digest != run.plan_digest:
        message = f"the suites have changed since run {run.id} made its trials"
        raise EvalError(Problem(message, fix="Use the same code and options, or start a new run."))


@dataclass
class Scheduler:
    run: Run
    get_execution: Callable[[], RunPlan]
    source: RecordingMode
    observers: Sequence[Observer]
    stop: threading.Event
    _workshop: "WorkdirManager | None" = field(default=None, init=False)

    def close(self) -> None:
        """Ends every process of the run's trials, and removes every folder."""
        if self._workshop:
            self._workshop.close()

    def _open_workshop(self) -> "WorkdirManager":
        from ai_eval.workdirs.archive import WorkdirArchive
        from ai_eval.workdirs.manager import WorkdirManager

        execution = self._execution
        archive = WorkdirArchive(execution.archive) if execution.archive else None
        for suite in execution.suites:
            if archive and suite.workdir:
                archive.keep(suite.workdir, execution.mask)
        try:
            return WorkdirManager(archive)
        except OSError as error:
            raise EvalError(Problem(f"no workdir can be made: {error}", fix="Check TMPDIR.")) from None

    @cached_property
    def _execution(self) -> RunPlan:
        execution = self.get_execution()
        check_unchanged(self.run, execution)
        return execution

    @cached_property
    def _budget(self) -> Budget:
        made = (trial for suite in self.run.suites for trial in (*suite.trials, *suite.preferences))
        return Budget(self._execution.settings.max_cost, made)

    @cached_property
    def _runners(self) -> list[SuiteRunner]:
        execution, settings = self._execution, self._execution.settings
        has_functions = any(isinstance(suite.subject, FunctionSubject) for suite in execution.suites)
        start_watching(surely=has_functions and self.source.answers in ("record", "replay"))
        wrap, mask = partial(watched, execution.callbacks), execution.mask
        pace, prices, context = (
            RateLimiter(settings.requests_per_minute),
            Prices(settings.prices),
            copy_context(),
        )
        if any(suite.workdir for suite in execution.suites):
            self._workshop = self._open_workshop()
        return [
            SuiteRunner(
                suite,
                Caller(suite.timeout, settings.retries, mask, wrap, pace),
                context,
                partial(TrialState, mask, prices, self.source.recordings(suite)),
                execution.originals,
                self._workshop,
            )
            for suite in execution.suites
        ]

    def make(self, wanted: Mapping[int, TrialsNeeded], rechecking: bool) -> bool:
        """False if the run was cut off first."""
        suites = self.run.suites
        lacking = {index: jobs for index, each in wanted.items() if (jobs := _lacking(suites[index], each))}

        def keep(finished: list[Finished]) -> None:
            for index, trial in finished:
                suites[index].trials.append(trial)
            for observer in self.observers:
                observer.finished(finished)

        for observer in self.observers if lacking else ():
            observer.scheduled({index: len(jobs) for index, jobs in lacking.items()}, rechecking)
        finished = self._run(lacking, SuiteRunner.trial, keep)
        for index, each in wanted.items():
            suites[index].rounds = each.rounds if finished else suites[index].rounds
            suites[index].sort_trials()
        return finished

    def regrade_baseline(self, gate: Gate) -> bool:
        """Has each evaluator that changed grade the baseline's outputs too."""
        suites = self.run.suites
        stale = {index: found for index, suite in enumerate(suites) if (found := gate.stale(suite))}
        made: dict[int, list[Trial]] = defaultdict(list)

        def keep(finished: list[Finished]) -> None:
            for index, trial in finished:
                made[index].append(trial)

        jobs = {
            index: [(trial.case, RegradeJob(trial, keys)) for trial, keys in stale[index]] for index in stale
        }
        finished = not jobs or self._run(jobs, SuiteRunner.regraded, keep)
        spent = sum((trial.spent for trials in made.values() for trial in trials), Usage())
        self.run.regrading = spent if spent.calls else None
        for index in stale if finished else ():
            made[index].sort(key=lambda trial: (trial.case, trial.attempt))
            gate.take_regraded(suites[index], stale[index], made[index])
        return finished

    def note_unmetered(self) -> None:
        """Says where `max_cost` had nothing to count."""
        if "_budget" in vars(self) and self._execution.settings.max_cost is not None:
            self.run.notes += [
                f"`--max-cost` saw no model call of the subject of `{suite.title}`, so it did not limit that."
                for suite in self.run.suites
                if any(trial.answered for trial in suite.trials)
                and not any(trial.usage for trial in suite.trials)
            ]

    def judge_pairs(self) -> bool:
        """Has the pairwise judge compare each variant's first outputs with the first variant's."""
        run = self.run
        if run.private or run.selection.shard:
            return True
        position = {suite.identity: index for index, suite in enumerate(run.suites)}
        lacking = {
            position[suite.identity]: jobs
            for first, *others in families(run.suites)
            for suite in others
            if suite.pairwise and (jobs := _unjudged(suite, first))
        }

        def keep(finished: list[Finished]) -> None:
            for index, trial in finished:
                run.suites[index].preferences.append(trial)

        finished = not lacking or self._run(lacking, SuiteRunner.preference, keep)
        for index in lacking:
            run.suites[index].preferences.sort(key=lambda trial: trial.case)
        return finished

    def _run(
        self,
        jobs: Mapping[int, Sequence[tuple[str, Job]]],
        start: Callable[[SuiteRunner, PlannedCase, Job], TrialTask[Trial]],
        keep: Callable[[list[Finished]], None],
    ) -> bool:
        if not jobs:
            return not self.stop.is_set()
        runners, execution, budget = self._runners, self._execution, self._budget
        by_module: dict[str | None, list[int]] = defaultdict(list)
        for index in jobs:
            by_module[self.run.suites[index].module].append(index)

        def paid_for(index: int, steps: TrialTask[Trial]) -> TrialTask[Finished]:
            trial = yield from steps
            budget.add(trial)
            return index, trial

        def trials(positions: list[int]) -> Iterator[TrialTask[Finished]]:
            for index in positions:
                cases = {case.record.id: case for case in runners[index].suite.cases}
                for id, job in jobs[index]:
                    if budget.exceeded:
                        self.run.stopped = budget.exceeded
                        return
                    yield paid_for(index, start(runners[index], cases[id], job))

        concurrency = execution.settings.concurrency
        workers = min(concurrency, sum(map(len, jobs.values())))
        modules = list(map(trials, by_module.values()))
        with captured():
            Pool(modules, workers, execution.jobs or concurrency, execution.host).run(keep, self.stop)
        for file in filter(None, (suite.snapshots for suite in execution.suites)):
            file.save()
        return not self.stop.is_set() and not self.run.stopped


def _lacking(suite: SuiteResult, wanted: TrialsNeeded) -> list[tuple[str, int]]:
    """Round by round, so that a run which is cut off has seen as many cases as it could."""
    made = {(trial.case, trial.attempt) for trial in suite.trials}
    jobs = []
    for case in suite.cases:
        rounds = suite.rounds_of(case.id) if case.id in suite.replayed else wanted.rounds
        attempts = range(1, max(rounds, wanted.attempts.get(case.id, 0)) + 1)
        jobs += [(case.id, attempt) for attempt in attempts if (case.id, attempt) not in made]
    return sorted(jobs, key=lambda job: job[1])


def _unjudged(suite: SuiteResult, first: SuiteResult) -> list[tuple[str, tuple[Any, Any]]]:
    def work_of(trial: Trial) -> Any:
        return f"{text_of(trial.output)}\n\n{trial.work.diff}" if trial.work else trial.output

    ours, theirs = (
        {trial.case: work_of(trial) for trial in each.trials if trial.attempt == 1 and trial.answered}
        for each in (suite, first)
    )
    judged = {trial.case for trial in suite.preferences}
    return [(id, (ours[id], theirs[id])) for id in ours if id in theirs and id not in judged]

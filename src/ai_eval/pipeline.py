"""The one path from planned suites to a verdict. The command line, the Action and the library all take it."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any

from msgspec.structs import replace

from ai_eval.core.errors import EvalError, Problem
from ai_eval.core.plan import PlannedSuite
from ai_eval.core.records import seal
from ai_eval.core.results import SuiteResult, Trial
from ai_eval.core.run import Run, Selection, new_run_id
from ai_eval.core.secrets import Masker
from ai_eval.core.settings import Settings
from ai_eval.engine.capture import captured
from ai_eval.engine.loops import Host
from ai_eval.engine.pool import Pool, Steps
from ai_eval.engine.trial import SuiteRunner
from ai_eval.gate.suite import Wanted
from ai_eval.gate.verdict import Gate
from ai_eval.models import observing
from ai_eval.planning.selection import plan_digest, shard_of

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
class Execution:
    """What it takes to make trials."""

    suites: list[PlannedSuite]
    settings: Settings
    mask: Masker
    jobs: int | None = None
    callbacks: list[Any] = field(default_factory=list)
    host: Host | None = None

    @cached_property
    def digest(self) -> str:
        return plan_digest(self.suites)


def new_run(execution: Execution, selection: Selection) -> Run:
    """A run with its cases and metrics, and no trials yet."""
    suites = shard_of(execution.suites, *selection.shard) if selection.shard else execution.suites
    return Run(
        format=1,
        id=new_run_id(),
        verdict=None,
        started=datetime.now(UTC),
        selection=selection,
        plan_digest=execution.digest,
        gate=execution.settings.gate,
        report=execution.settings.report,
        fail=execution.settings.fail,
        suites=[
            SuiteResult(
                name=suite.name,
                variant=suite.variant,
                regressed=[],
                metrics=[replace(metric) for metric in suite.metrics],
                cases=[case.record for case in suite.cases],
                trials=[],
                repeats=suite.repeats,
                rounds=suite.repeats,
                module=suite.module,
                line=suite.line,
                gate=suite.gate,
                subject_digest=suite.subject_digest,
            )
            for suite in suites
        ],
    )


def check_unchanged(run: Run, execution: Execution) -> None:
    """Trials of other cases, subjects or evaluators must not join a run."""
    if execution.digest != run.plan_digest:
        message = f"the suites have changed since run {run.id} made its trials"
        raise EvalError(Problem(message, fix="Use the same code and options, or start a new run."))


def complete(
    run: Run,
    gate: Gate,
    execution: Callable[[], Execution],
    observers: Sequence[Observer] = (),
    stop: threading.Event | None = None,
) -> Run:
    """Make the trials that the run lacks and those that the gate asks for, and give it its verdict.

    The run may be new, resumed, or joined from shards; `execution` is called only if a trial is needed.
    If `stop` is set, the run ends unfinished, with the trials that it has.
    """
    stop = stop or threading.Event()
    clock = time.monotonic() - run.seconds
    batches = _Batches(run, execution, observers, stop)
    run.finished, run.verdict = False, "error"
    run.baseline = gate.against
    for observer in observers:
        observer.began(run)
    wanted = {index: Wanted(suite.rounds) for index, suite in enumerate(run.suites)}
    rechecking = False
    while wanted:
        batches.make(wanted, rechecking)
        run.finished = not stop.is_set()
        for index, each in wanted.items():
            suite = run.suites[index]
            suite.rounds = each.rounds if run.finished else suite.rounds
            suite.sort_trials()
        wanted, rechecking = gate.assess(run), True
    run.seconds = round(time.monotonic() - clock, 3)
    seal(run)
    for observer in observers:
        observer.ended(run)
    return run


@dataclass
class _Batches:
    run: Run
    get_execution: Callable[[], Execution]
    observers: Sequence[Observer]
    stop: threading.Event

    @cached_property
    def execution(self) -> Execution:
        execution = self.get_execution()
        check_unchanged(self.run, execution)
        return execution

    @cached_property
    def runners(self) -> list[SuiteRunner]:
        execution = self.execution
        observing.warm_up()
        wrap = partial(observing.observed, execution.callbacks)
        retries, context = execution.settings.retries, copy_context()
        return [SuiteRunner(suite, retries, execution.mask, context, wrap) for suite in execution.suites]

    def make(self, wanted: dict[int, Wanted], rechecking: bool) -> None:
        lacking = {
            index: jobs for index, each in wanted.items() if (jobs := _lacking(self.run.suites[index], each))
        }
        if not lacking:
            return
        runners, execution = self.runners, self.execution
        by_module: dict[str | None, list[int]] = defaultdict(list)
        for index in lacking:
            by_module[self.run.suites[index].module].append(index)

        def trials(positions: list[int]) -> Iterator[Steps[Finished]]:
            for index in positions:
                cases = {case.record.id: case for case in runners[index].suite.cases}
                for id, attempt in lacking[index]:
                    yield _placed(index, runners[index].trial(cases[id], attempt))

        for observer in self.observers:
            observer.scheduled({index: len(jobs) for index, jobs in lacking.items()}, rechecking)
        concurrency = execution.settings.concurrency
        workers = min(concurrency, sum(map(len, lacking.values())))
        pool = Pool(
            list(map(trials, by_module.values())), workers, execution.jobs or concurrency, execution.host
        )
        with captured():
            pool.run(self._keep, self.stop)

    def _keep(self, finished: list[Finished]) -> None:
        for index, trial in finished:
            self.run.suites[index].trials.append(trial)
        for observer in self.observers:
            observer.finished(finished)


def _lacking(suite: SuiteResult, wanted: Wanted) -> list[tuple[str, int]]:
    made = {(trial.case, trial.attempt) for trial in suite.trials}
    jobs = [(case.id, attempt) for attempt in range(1, wanted.rounds + 1) for case in suite.cases]
    jobs += [
        (id, attempt)
        for id, last in wanted.attempts.items()
        for attempt in range(wanted.rounds + 1, last + 1)
    ]
    return [job for job in jobs if job not in made]


def _placed(index: int, steps: Steps[Trial]) -> Steps[Finished]:
    return index, (yield from steps)

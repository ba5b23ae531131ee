"""Starts, cancels and resumes runs of stored suites, each on a thread of its own."""

import logging
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field

from ai_eval.core.run import Run, Selection
from ai_eval.gate.verdict import Gate
from ai_eval.runner import loop
from ai_eval.runner.persistence import Recorder
from ai_eval.runner.scheduler import RunPlan, check_unchanged
from ai_eval.server.errors import ConflictError, NotFoundError
from ai_eval.server.suites import plan_launch
from ai_eval.server.workspace import Workspace
from ai_eval.store.database import Store
from ai_eval.store.suites import Launch, Suites
from ai_eval.util.errors import EvalError, Problem

MAX_RUNS_AT_ONCE = 8
MAX_TRIALS = 1_000_000
_log = logging.getLogger(__name__)


@dataclass
class _Job:
    stop: threading.Event = field(default_factory=threading.Event)
    stored: Future[None] = field(default_factory=Future)
    done: threading.Event = field(default_factory=threading.Event)
    cancelled: bool = False


class _JobRecorder(Recorder):
    def __init__(self, store: Store, job: _Job, launch: Launch) -> None:
        super().__init__(store, _log.warning)
        self._job, self._launch = job, launch

    def began(self, run: Run) -> None:
        if not self._store.claim(run.id):
            raise ConflictError(f"run {run.id} is running already")
        super().began(run)
        Suites(self._store).put_launch(run.id, self._launch)
        self._job.stored.set_result(None)

    def ended(self, run: Run) -> None:
        if self._job.cancelled and not run.finished:
            run.stopped = "it was cancelled"
        super().ended(run)


class Launcher:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._jobs: dict[str, _Job] = {}
        self._lock = threading.Lock()

    def start(self, launch: Launch) -> str:
        """Gives the run's id once it is stored."""
        execution, gate = self._prepare(launch)
        if sum(len(each.cases) * each.repeats for each in execution.suites) > MAX_TRIALS:
            raise EvalError(f"the run is over the limit of {MAX_TRIALS:,} trials")
        return self._begin(loop.new_run(execution, Selection()), gate, execution, launch)

    def resume(self, id: str) -> None:
        if self._workspace.entry(id).state != "interrupted":
            raise ConflictError(f"run {id} is not interrupted")
        if not (launch := self.launch_of(id)):
            fix = "Add --resume to the command that started it."
            raise ConflictError(Problem(f"run {id} was not started here", fix=fix))
        execution, gate = self._prepare(launch)
        run = self._workspace.run(id)
        check_unchanged(run, execution)
        self._begin(run, gate, execution, launch)

    def launch_of(self, id: str) -> Launch | None:
        with self._workspace.store() as store:
            return Suites(store).launch(id)

    def is_running(self, id: str) -> bool:
        return id in self._jobs

    def cancel(self, id: str) -> None:
        """Its finished trials are kept, and it can be resumed."""
        state = self._workspace.entry(id).state
        if not (job := self._jobs.get(id)):
            elsewhere = Problem(f"run {id} was not started here", fix="Stop it where it runs.")
            raise ConflictError(elsewhere if state == "running" else f"run {id} is not running")
        job.cancelled = True
        job.stop.set()
        job.done.wait(30)

    def close(self) -> None:
        jobs = list(self._jobs.values())
        for job in jobs:
            job.stop.set()
        for job in jobs:
            job.done.wait(30)

    def _prepare(self, launch: Launch) -> tuple[RunPlan, Gate]:
        workspace = self._workspace
        with workspace.store() as store:
            source = Suites(store).source(launch.suite)
        if not source:
            raise NotFoundError(Problem(f"there is no stored suite '{launch.suite}'", fix="Import it first."))
        gate = Gate(
            workspace.run(launch.baseline) if launch.baseline else None, workspace.settings.gate.recheck
        )
        return plan_launch(launch, source, workspace.folder, workspace.settings, workspace.environ), gate

    def _begin(self, run: Run, gate: Gate, execution: RunPlan, launch: Launch) -> str:
        job = _Job()
        with self._lock:
            if run.id in self._jobs:
                raise ConflictError(f"run {run.id} is running already")
            if len(self._jobs) >= MAX_RUNS_AT_ONCE:
                fix = "Wait for one, or cancel one."
                raise ConflictError(
                    Problem(f"{MAX_RUNS_AT_ONCE} runs are in progress, which is the limit", fix=fix)
                )
            self._jobs[run.id] = job

        def work() -> None:
            try:
                with self._workspace.store() as store:
                    loop.complete(run, gate, lambda: execution, [_JobRecorder(store, job, launch)], job.stop)
            except Exception as error:
                if job.stored.done():
                    _log.exception("Run %s was cut off", run.id)
                else:
                    job.stored.set_exception(error)
            finally:
                del self._jobs[run.id]
                job.done.set()

        threading.Thread(target=work, name=f"run {run.id}", daemon=True).start()
        job.stored.result()
        return run.id

"""Starts, cancels and resumes runs of stored suites, each on a thread of its own."""

import logging
import threading
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from ai_eval.core.run import Run
from ai_eval.engine.outages import Pause
from ai_eval.runner.entry import PreparedRun, prepare_run
from ai_eval.runner.observer import describe_pause
from ai_eval.runner.persistence import Recorder
from ai_eval.server.errors import ConflictError, NotFoundError
from ai_eval.server.launch_details import LaunchDetails
from ai_eval.server.suites import launch_request, named_in, parsed
from ai_eval.server.workspace import Workspace
from ai_eval.store.database import Store
from ai_eval.store.endpoints import stored_endpoints
from ai_eval.store.suites import Launch, StoredSuites
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.secrets import Masker

MAX_RUNS_AT_ONCE = 8
MAX_TRIALS = 1_000_000
_log = logging.getLogger(__name__)


@dataclass
class _Job:
    """A run in progress, as the threads of requests and its own thread share it."""

    launch: Launch
    details: LaunchDetails
    stop: threading.Event = field(default_factory=threading.Event)
    stored: Future[None] = field(default_factory=Future)
    """Completes once the run is in the store, or fails with the reason why it is not."""
    done: threading.Event = field(default_factory=threading.Event)
    cancelled: bool = False
    pauses: list[Pause] = field(default_factory=list)


class _JobRecorder(Recorder):
    """Stores the run with its launch, and refuses one that another process is running."""

    def __init__(self, store: Store, job: _Job) -> None:
        super().__init__(store, _log.warning)
        self._job = job

    def began(self, run: Run) -> None:
        if not self._store.claim(run.id):
            raise ConflictError(f"run {run.id} is running already")
        self._job.details.save(self._store.folder, run.id)
        super().began(run)
        StoredSuites(self._store).put_launch(run.id, self._job.launch)
        self._job.stored.set_result(None)

    def paused(self, pauses: list[Pause]) -> None:
        self._job.pauses = pauses

    def ended(self, run: Run) -> None:
        if self._job.cancelled and not run.finished:
            run.stopped = "it was cancelled"
        super().ended(run)


class Launcher:
    """The runs that this server is making."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._jobs: dict[str, _Job] = {}
        self._lock = threading.Lock()

    def start(self, launch: Launch) -> str:
        """Starts a run, and returns its id once it is stored."""
        return self._launch(launch)

    def resume(self, id: str) -> None:
        if self._workspace.entry(id).state != "interrupted":
            raise ConflictError(f"run {id} is not interrupted")
        if not (launch := self.launch_of(id)):
            fix = "Add --resume to the command that started it."
            raise ConflictError(Problem(f"run {id} was not started here", fix=fix))
        self._launch(launch, resume=self._workspace.run(id))

    def launch_of(self, id: str) -> Launch | None:
        with self._workspace.store() as store:
            return StoredSuites(store).launch(id)

    def is_running(self, id: str) -> bool:
        return id in self._jobs

    def waiting(self, id: str) -> str:
        """Returns why a run of this server is not moving, or "" if it waits for no endpoint."""
        job = self._jobs.get(id)
        return ". ".join(map(describe_pause, job.pauses)) if job else ""

    def cancel(self, id: str) -> None:
        """Stops a run. Its finished trials are kept, and it can be resumed."""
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

    def _launch(self, launch: Launch, resume: Run | None = None) -> str:
        with ExitStack() as session:
            source = self._source(launch)
            prepared = self._prepare(launch, source, resume, session)
            run = prepared.run
            if sum(len(suite.cases) * suite.repeats for suite in run.suites) > MAX_TRIALS:
                raise EvalError(f"the run is over the limit of {MAX_TRIALS:,} trials")
            job = _Job(launch, self._details(launch, source))
            self._register(run.id, job)
            # From here on, the run's own thread closes the session.
            arguments = (prepared, session.pop_all(), job)
            threading.Thread(target=self._work, args=arguments, name=f"run {run.id}", daemon=True).start()
        job.stored.result()
        return run.id

    def _source(self, launch: Launch) -> tuple[str, str]:
        """Returns the suite's file name and text."""
        with self._workspace.store() as store:
            source = StoredSuites(store).source(launch.suite)
        if not source:
            raise NotFoundError(Problem(f"there is no stored suite '{launch.suite}'", fix="Import it first."))
        return source

    def _details(self, launch: Launch, source: tuple[str, str]) -> LaunchDetails:
        mask = Masker(self._workspace.environ)
        models = [launch.model] if launch.model else named_in(parsed(source), "model")
        endpoints = [launch.endpoint] if launch.endpoint else named_in(parsed(source), "endpoint")
        return LaunchDetails([mask(model) for model in models], endpoints)

    def _prepare(
        self, launch: Launch, source: tuple[str, str], resume: Run | None, session: ExitStack
    ) -> PreparedRun:
        workspace = self._workspace
        baseline = workspace.run(launch.baseline) if launch.baseline else None
        mask = Masker(workspace.environ)
        stored = stored_endpoints(workspace.folder, workspace.environ, mask, only=True)
        with launch_request(launch, source, workspace.settings, mask, stored) as request:
            return session.enter_context(prepare_run(replace(request, baseline=baseline, resume=resume)))

    def _register(self, id: str, job: _Job) -> None:
        with self._lock:
            if id in self._jobs:
                raise ConflictError(f"run {id} is running already")
            if len(self._jobs) >= MAX_RUNS_AT_ONCE:
                message = f"{MAX_RUNS_AT_ONCE} runs are in progress, which is the limit"
                raise ConflictError(Problem(message, fix="Wait for one, or cancel one."))
            self._jobs[id] = job

    def _work(self, prepared: PreparedRun, session: ExitStack, job: _Job) -> None:
        try:
            with session, self._workspace.store() as store:
                prepared.complete([_JobRecorder(store, job)], job.stop)
        except Exception as error:
            if job.stored.done():
                _log.exception("Run %s was cut off", prepared.run.id)
            else:
                job.stored.set_exception(error)
        finally:
            del self._jobs[prepared.run.id]
            job.done.set()

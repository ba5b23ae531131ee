"""The runner's entry point, `prepare_run`, to which every caller hands its request for a run."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from ai_eval.core.run import Origin, Run
from ai_eval.gate.renames import baseline_with_ids_of
from ai_eval.gate.shards import check_baseline, join
from ai_eval.gate.verdict import Gate
from ai_eval.integrity.privacy import as_private
from ai_eval.recording.modes import Record, RecordingMode, Replay
from ai_eval.runner import loop, regrading
from ai_eval.runner.observer import Observer
from ai_eval.runner.plan import RunPlan, check_same_thresholds, check_unchanged, new_run
from ai_eval.runner.request import RunRequest
from ai_eval.runner.reuse import reuse_mode
from ai_eval.runner.scheduler import Scheduler
from ai_eval.runner.session import Session, ignore_warning
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.git import Git


class PreparedRun(Struct, frozen=True):
    """A run that is ready for its trials. No model has been called, and nothing has been stored."""

    run: Run
    get_plan: Callable[[], RunPlan]
    _gate: Gate
    _mode: RecordingMode
    _private: bool
    _make_base_trials: loop.BaseTrials | None

    def complete(self, observers: Sequence[Observer] = (), stop: threading.Event | None = None) -> Run:
        """Makes the trials and returns the run with its verdict. Setting `stop` leaves it unfinished."""
        stop = stop or threading.Event()
        loop.complete(
            self.run, self.get_plan, self._gate, self._mode, observers, stop, self._make_base_trials
        )
        return as_private(self.run) if self._private else self.run

    def scheduler(self, stop: threading.Event) -> Scheduler:
        """Returns a scheduler, for the base of another run: there, that run's gate chooses the trials."""
        return Scheduler(self.run, self.get_plan, self._mode, (), stop)


@contextmanager
def prepare_run(request: RunRequest, warn: Callable[[str], None] = ignore_warning) -> Iterator[PreparedRun]:
    """Sets the project up and plans the run; tears down on leaving. Raises `EvalError` if it can't start."""
    # The base must not inherit what the project's code does to these.
    environ = dict(os.environ)
    working_folder = Path.cwd()
    measuring = None
    if request.against is not None:
        from ai_eval.runner.base.against import measure_against

        baseline, measuring = measure_against(request, warn)
        request = replace(request, baseline=baseline)
    with Session(request, warn) as session:
        run, get_plan = _starting_point(session)
        run.measuring_baseline = measuring or run.measuring_baseline
        if request.against and measuring is None:  # The model may have drifted since the base was measured.
            run.gate = msgspec.structs.replace(run.gate, confirm_on_base=True)
        if (run.baseline or run.shard_baseline) and not request.baseline:
            raise EvalError(Problem(f"run {run.id} had a baseline", fix="Give the same --baseline again."))
        if run.selection.shard and request.baseline:
            run.shard_baseline = request.baseline.id
        private = request.private or run.private
        if private:  # Not even the local database is to hold the requests.
            run.report = msgspec.structs.replace(run.report, requests=False)
        run.excuse = request.excuse or run.excuse
        run.origin = request.origin or run.origin
        run.notes = [*run.notes, *request.notes]
        gate = _gate(request, run)
        mode = _recording_mode(request, run, session.project.root)
        if request.resume and run.answers not in ("live", mode.answers):
            raise EvalError(Problem(f"run {run.id} had --{run.answers}", fix="Give it again."))
        make_base_trials = None
        if run.gate.confirm_on_base and request.baseline and request.suites is None:
            from ai_eval.runner.base.confirming import BaseRunner

            base = session.enter_context(BaseRunner(request, session.project, environ, working_folder))
            make_base_trials = base.make_trials
        yield PreparedRun(run, get_plan, gate, mode, private, make_base_trials)


def _starting_point(session: Session) -> tuple[Run, Callable[[], RunPlan]]:
    """Returns the run to complete, and a function that gives its plan."""
    request = session.request
    if request.regrade:
        run, plan = regrading.start(request.regrade, session)
        return run, lambda: plan
    if request.merge:
        joined = join(request.merge)
        check_baseline(request.merge, request.baseline)
        return _continued(joined, session)
    if request.resume:
        return _continued(request.resume, session)
    plan = session.plan_request()
    run = new_run(plan, request.selection)
    if request.origin is None and request.suites is None:
        run.origin = _checked_out_commit(session.project.root, note_edits=run.gate.confirm_on_base)
    return run, lambda: plan


def _continued(run: Run, session: Session) -> tuple[Run, Callable[[], RunPlan]]:
    """Takes up a resumed or joined run. Joined shards load their modules only if they need more trials."""
    regrading.check_not_a_regrade(run)
    run.notes = []
    get_plan = cache(lambda: session.plan(run.selection, lambda: session.modules_of(run)))
    if session.request.resume:
        check_unchanged(run, get_plan())
        check_same_thresholds(run, get_plan())
    return run, get_plan


def _gate(request: RunRequest, run: Run) -> Gate:
    # A recheck needs new answers, which a cassette and stored outputs can't give.
    can_recheck = not request.replay and not request.skip_subjects
    baseline = None if run.selection.shard else request.baseline
    return Gate(baseline, recheck=run.gate.recheck and can_recheck and not request.no_recheck)


def _recording_mode(request: RunRequest, run: Run, root: Path) -> RecordingMode:
    baseline = baseline_with_ids_of(run, request.baseline) if request.baseline else None
    if request.record:
        return Record(root, request.cassette)
    if request.replay or request.cassette:
        return Replay(root, request.cassette, strict=request.replay, baseline=baseline)
    if baseline and (reuse := reuse_mode(request, run, baseline)):
        return reuse
    return RecordingMode()


def _checked_out_commit(root: Path, note_edits: bool) -> Origin:
    git = Git(root, timeout=10)
    answer = git.ask("rev-parse", "HEAD", "--abbrev-ref", "HEAD").split()
    if len(answer) != 2:
        return Origin()
    commit, branch = answer
    is_edited = note_edits and bool(git.ask("--no-optional-locks", "status", "--porcelain", "-uno"))
    return Origin(commit, None if branch == "HEAD" else branch, uncommitted=is_edited)

"""Records a run in the store as it happens, and reads one back."""

from collections.abc import Callable

from ai_eval.core.run import Run
from ai_eval.gate.verdict import Gate
from ai_eval.integrity.sealing import seal
from ai_eval.runner.observer import FinishedTrial, Observer
from ai_eval.store.database import Store
from ai_eval.util.errors import EvalError


def reportable(run: Run) -> Run:
    """Returns the run, assessed if need be: one that was killed has trials, but no means yet."""
    if not run.finished:
        Gate(None, recheck=False).assessment_of(run).apply_to(run)
        seal(run)
    return run


class Recorder(Observer):
    """Writes a run to the store, trial by trial.

    If the store fails midway, the run goes on: its verdict and files are worth more than its history.
    """

    def __init__(self, store: Store, warn: Callable[[str], None]) -> None:
        self._store = store
        self._warn = warn
        self._run_id = ""
        self._unwritten: list[FinishedTrial] = []
        self._warned = False

    def began(self, run: Run) -> None:
        self._run_id = run.id
        self._store.claim(run.id)
        self._store.put(
            run, [(index, trial) for index, suite in enumerate(run.suites) for trial in suite.trials]
        )

    def finished(self, trials: list[FinishedTrial]) -> None:
        self._unwritten += trials
        if not self._warned:
            self._write(lambda: self._store.put_trials(self._run_id, self._unwritten))

    def revised(self, trials: list[FinishedTrial]) -> None:
        self._unwritten += trials

    def ended(self, run: Run) -> None:
        # An evaluator that failed or skipped named no metric. The whole run has now shown which metrics
        # it gives, so those trials are written again.
        rekeyed = [
            (index, trial)
            for index, suite in enumerate(run.suites)
            for trial in suite.trials
            if any(grade.unkeyed for grade in trial.scores)
        ]
        self._write(lambda: self._store.put(run, self._unwritten + rekeyed))

    def _write(self, write: Callable[[], None]) -> None:
        try:
            write()
            self._unwritten = []
        except EvalError as error:
            if not self._warned:
                self._warn(f"warning: {error} The run goes on, and may not be stored.")
            self._warned = True

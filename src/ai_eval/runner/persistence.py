"""Records a run in the store as it happens, and reads one back."""

from collections.abc import Callable

from ai_eval.core.run import Run
from ai_eval.gate.verdict import Gate
from ai_eval.integrity.sealing import seal
from ai_eval.runner.scheduler import Finished, Observer
from ai_eval.store.database import Store
from ai_eval.util.errors import EvalError


def reportable(run: Run) -> Run:
    """A run that was killed has trials, but no means yet."""
    if not run.finished:
        Gate(None, recheck=False).assess(run)
        seal(run)
    return run


class Recorder(Observer):
    """If the store fails midway, the run goes on: its verdict and files are worth more than its history."""

    def __init__(self, store: Store, warn: Callable[[str], None]) -> None:
        self._store = store
        self._warn = warn
        self._id = ""
        self._unwritten: list[Finished] = []
        self._warned = False

    def began(self, run: Run) -> None:
        self._id = run.id
        self._store.claim(run.id)
        self._store.put(
            run, [(index, trial) for index, suite in enumerate(run.suites) for trial in suite.trials]
        )

    def finished(self, trials: list[Finished]) -> None:
        self._unwritten += trials
        if not self._warned:
            self._write(lambda: self._store.put_trials(self._id, self._unwritten))

    def ended(self, run: Run) -> None:
        # Only the whole run tells which keys a bare function's error or skip belongs to.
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

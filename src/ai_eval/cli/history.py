"""The command line's side of the store: finding a run by name, and recording one as it happens."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from ai_eval.batches import Finished, Observer
from ai_eval.cli.output import warn
from ai_eval.core.errors import EvalError, Problem
from ai_eval.core.records import seal
from ai_eval.core.run import Run
from ai_eval.gate.verdict import Gate
from ai_eval.loading.project import find_root
from ai_eval.store.database import Store


def data_folder(root: Path | None = None) -> Path:
    folder = os.environ.get("EVAL_DATA_DIR")
    return Path(folder).absolute() if folder else (root or find_root(Path.cwd())[0]) / ".ai-eval"


def open_store() -> "closing[Store]":
    return closing(Store(data_folder()))


def find_run(name: str) -> Run:
    """By its id, as `latest`, or as a file."""
    if name != "latest" and os.path.exists(name):  # noqa: PTH110 - never raises
        return Run.load(name)
    with open_store() as store:
        ids = [each.id for each in store.listing(1)] if name == "latest" else [name]
        run = store.get(ids[0]) if ids and name.isascii() else None
    if run is None:
        cause = (
            "there is no stored run yet"
            if name == "latest"
            else f"'{name}' is neither a file nor a stored run"
        )
        raise EvalError(Problem(cause, fix="`ai-eval runs` lists the stored ones."))
    if not run.finished:
        Gate(None, recheck=False).assess(run)  # a run that was killed has trials, but no means yet
        seal(run)
    return run


def latest_interrupted(store: Store) -> Run:
    for listed in store.listing(100, unfinished=True):
        if store.claim(listed.id) and (run := store.get(listed.id)) and not run.finished:
            return run
    raise EvalError(
        Problem("there is no interrupted run to resume", fix="`ai-eval runs` lists the stored ones.")
    )


class Recorder(Observer):
    """If the store fails midway, the run goes on: its verdict and files are worth more than its history."""

    def __init__(self, store: Store) -> None:
        self._store = store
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
                warn(f"warning: {error} The run goes on, and may not be stored.")
            self._warned = True

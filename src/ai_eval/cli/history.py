"""The command line's side of the store: finding a run by name, and recording one as it happens."""

import os
from contextlib import closing
from functools import partial
from pathlib import Path

from ai_eval.cli.output import warn
from ai_eval.core.run import Run
from ai_eval.loading.project import find_root
from ai_eval.runner import persistence
from ai_eval.store.database import Store
from ai_eval.store.suites import Suites
from ai_eval.util.errors import EvalError, Problem

Recorder = partial(persistence.Recorder, warn=warn)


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
    return persistence.reportable(run)


def latest_interrupted(store: Store) -> Run:
    for listed in store.listing(100, unfinished=True):
        if Suites(store).launch(listed.id):
            continue  # it has no module here; the dashboard resumes it
        if store.claim(listed.id) and (run := store.get(listed.id)) and not run.finished:
            return run
    raise EvalError(
        Problem("there is no interrupted run to resume", fix="`ai-eval runs` lists the stored ones.")
    )

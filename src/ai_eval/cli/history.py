"""The command line's side of the store: opening it, and finding a run by its name."""

import os
from contextlib import closing
from pathlib import Path

from ai_eval.core.run import Run, load_run
from ai_eval.loading.project import find_root
from ai_eval.runner.persistence import reportable
from ai_eval.store.database import Store
from ai_eval.store.folder import configured_data_folder, data_folder
from ai_eval.store.suites import StoredSuites
from ai_eval.util.errors import EvalError, Problem

MAX_RUNS_SEARCHED = 200
SEE_RUNS = "`ai-eval runs` lists the stored ones."


def current_data_folder() -> Path:
    """Returns the data folder of the project in the working directory."""
    return configured_data_folder() or data_folder(find_root(Path.cwd())[0])


def open_store() -> "closing[Store]":
    return closing(Store(current_data_folder()))


def find_run(name: str, fix: str = SEE_RUNS) -> Run:
    """Returns the run that has this id, the newest one for `latest`, or the one in this file."""
    if name != "latest" and os.path.exists(name):  # noqa: PTH110 - never raises
        return load_run(name)
    with open_store() as store:
        if name == "latest":
            newest = store.listing(1)
            run = store.get(newest[0].id) if newest else None
            absence = "there is no stored run yet"
        else:
            run = store.get(name) if name.isascii() else None
            absence = f"'{name}' is neither a file nor a stored run"
    if run is None:
        raise EvalError(Problem(absence, fix=fix))
    return reportable(run)


def latest_interrupted(store: Store) -> Run:
    """Returns the newest run that can be resumed, and claims it so that no other process resumes it too."""
    for listed in store.listing(100, unfinished=True):
        if StoredSuites(store).launch(listed.id):
            continue  # A stored suite has no module here, so only the dashboard can resume its run.
        if not store.claim(listed.id):
            continue
        run = store.get(listed.id)
        if run and not run.finished:
            return run
    raise EvalError(Problem("there is no interrupted run to resume", fix=SEE_RUNS))

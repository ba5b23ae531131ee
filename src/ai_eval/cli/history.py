"""The command line's side of the store: opening it, and finding a run by its name."""

import os
from collections.abc import Callable, Set
from contextlib import closing
from pathlib import Path

from ai_eval.core.run import Run
from ai_eval.gate.causes import fell_short_of_baseline
from ai_eval.loading.project import find_root
from ai_eval.runner.persistence import reportable
from ai_eval.store.database import Listed, Store
from ai_eval.store.folder import configured_data_folder, data_folder
from ai_eval.store.suites import Suites
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import pluralize

_SEE_RUNS = "`ai-eval runs` lists the stored ones."
_MAX_RUNS_SEARCHED = 200


def current_data_folder() -> Path:
    """Returns the data folder of the project in the working directory."""
    return configured_data_folder() or data_folder(find_root(Path.cwd())[0])


def open_store() -> "closing[Store]":
    return closing(Store(current_data_folder()))


def find_run(name: str) -> Run:
    """Returns the run that has this id, the newest one for `latest`, or the one in this file."""
    if name != "latest" and os.path.exists(name):  # noqa: PTH110 - never raises
        return Run.load(name)
    with open_store() as store:
        if name == "latest":
            newest = store.listing(1)
            run = store.get(newest[0].id) if newest else None
            absence = "there is no stored run yet"
        else:
            run = store.get(name) if name.isascii() else None
            absence = f"'{name}' is neither a file nor a stored run"
    if run is None:
        raise EvalError(Problem(absence, fix=_SEE_RUNS))
    return reportable(run)


def find_baseline(name: str, modules: Callable[[], Set[str | None]]) -> tuple[Run, list[str]]:
    """Returns the run that `--baseline` names, and notes for the report on how it was chosen.

    Here `latest` is the newest whole run that did not regress, among those with the most of the `modules`
    to compare. Otherwise a second try on a broken tree would be compared with the first, and pass.
    """
    if name != "latest":
        return find_run(name), []
    with open_store() as store:
        listing = store.listing(_MAX_RUNS_SEARCHED)
        run = _latest_baseline(store, listing, modules())
    if not listing:
        raise EvalError(Problem("there is no stored run yet", fix=_SEE_RUNS))
    if run is None:
        message = "no recent run can be the baseline: each regressed, was cut off or ran only some cases"
        raise EvalError(Problem(message, fix=f"Name a run by its id. {_SEE_RUNS}"))
    note = f"`--baseline latest` is the run `{run.id}`."
    if newer_runs := [listed.id for listed in listing].index(run.id):
        note += f" It passes over {pluralize(newer_runs, 'newer run')} that regressed or ran only a part."
    return run, [note]


def _latest_baseline(store: Store, listing: list[Listed], modules: Set[str | None]) -> Run | None:
    best = None
    most_modules = -1
    seen_suites = []
    for listed in listing:
        if listed.suites in seen_suites:
            continue  # It can't beat the newer run of the same suites, so it need not be read.
        run = store.get(listed.id)
        if not run or not _can_be_latest_baseline(run):
            continue
        seen_suites.append(listed.suites)
        shared_modules = len(modules & {suite.module for suite in run.suites})
        if shared_modules > most_modules:
            best = run
            most_modules = shared_modules
        if most_modules == len(modules):
            break
    return best


def _can_be_latest_baseline(run: Run) -> bool:
    is_whole = run.finished and not run.selection.some_cases and not run.controls
    return is_whole and not fell_short_of_baseline(run)


def latest_interrupted(store: Store) -> Run:
    """Returns the newest run that can be resumed, and claims it so that no other process resumes it too."""
    for listed in store.listing(100, unfinished=True):
        if Suites(store).launch(listed.id):
            continue  # A stored suite has no module here, so only the dashboard can resume its run.
        if not store.claim(listed.id):
            continue
        run = store.get(listed.id)
        if run and not run.finished:
            return run
    raise EvalError(Problem("there is no interrupted run to resume", fix=_SEE_RUNS))

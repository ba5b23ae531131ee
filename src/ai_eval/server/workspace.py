"""Gives the routes their access to stored runs, and checks the runs that are uploaded."""

import re
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from ai_eval.core.run import PIECES, Run, read_run
from ai_eval.core.settings import Settings
from ai_eval.gate.verdict import Gate
from ai_eval.integrity.sealing import find_alterations
from ai_eval.server.errors import ConflictError, NotFoundError
from ai_eval.server.run_view import RunView
from ai_eval.store.database import Store
from ai_eval.store.run_index import RunIndex, RunListing
from ai_eval.store.summaries import ALTERED
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.json_pieces import Readable, pieces_of
from ai_eval.util.spill import Spilled
from ai_eval.util.values import MAX_DEPTH, is_nested_deeper

_RUNS_KEPT_IN_MEMORY = 6
_MAX_NESTING = 2 * MAX_DEPTH


class Workspace:
    """What all requests share: the store, the config, and the runs that were read lately."""

    def __init__(self, folder: Path, settings: Settings, environ: Mapping[str, str]) -> None:
        self.folder = folder
        self.settings = settings
        self.environ = environ
        # A stamp starts with the run's id, and changes if the run is stored anew.
        self._cached_view: Callable[[tuple[Any, ...]], RunView] = lru_cache(_RUNS_KEPT_IN_MEMORY)(
            lambda stamp: RunView(self.run(stamp[0]))
        )

    def store(self) -> "closing[Store]":
        """Opens the store. Each use gets its own connection, since requests come on many threads."""
        return closing(Store(self.folder))

    def entry(self, id: str) -> RunListing:
        """Returns a run's state and summaries, without reading its cases."""
        with self.store() as store:
            entry = RunIndex(store).entry(id) if re.fullmatch(r"[0-9A-Za-z-]{1,64}", id) else None
        if not entry:
            raise _no_run(id)
        return entry

    def run(self, id: str) -> Run:
        """Returns a copy of a stored run, which the caller may change."""
        with self.store() as store:
            run = store.get(id)
        if not run:
            raise _no_run(id)
        return run

    def run_view(self, id: str) -> RunView:
        """Returns a run for showing. A finished run never changes, so it is read once and then shared."""
        with self.store() as store:
            stamp = RunIndex(store).stamp(id)
        if stamp:
            return self._cached_view(stamp)
        run = self.run(id)
        if not run.finished:
            run = Gate(None, recheck=False).assessment_of(run).run  # it has trials, but no means yet
        return RunView(run)

    def upload(self, document: Readable) -> tuple[str, bool]:
        """Stores a run, and returns its id and whether it is new. A repeated CI job may send one twice."""
        run = read_run(document, "the upload")
        _check_depth(run)
        _check_upload(run)
        # Only a run of format 1 can be from before there were records.
        needs_records = run.format > 1 or any(suite.record for suite in run.suites)
        if needs_records and any(find_alterations(run)) and ALTERED not in run.notes:
            run.notes.append(ALTERED)
        for suite in run.suites:
            suite.sort_trials()
        with self.store() as store:
            is_free = store.claim(run.id)
            stored = store.get(run.id)
            if stored == run:
                return run.id, False
            if stored or not is_free:
                raise ConflictError(f"another run with the id {run.id} is stored already")
            trials = [(index, trial) for index, suite in enumerate(run.suites) for trial in suite.trials]
            store.put(run, trials)
        return run.id, True


def _no_run(id: str) -> NotFoundError:
    return NotFoundError(f"there is no run '{id}'")


def _check_depth(run: Run) -> None:
    """Refuses a run that is nested so deeply that it might be stored, and then be too deep to show."""
    with suppress(RecursionError):
        pieces = (to_builtins(piece, enc_hook=Spilled.load) for piece in pieces_of(run, PIECES))
        if not any(is_nested_deeper(piece, _MAX_NESTING) for piece in pieces):
            return
    raise EvalError(f"the run is nested deeper than the limit of {_MAX_NESTING} levels")


def _check_upload(run: Run) -> None:
    if not run.finished:
        raise EvalError(Problem("the run did not finish", fix="Finish it with --resume where it ran."))
    if run.selection.shard or not run.verdict:
        raise EvalError(Problem("it is one shard of a run", fix="Join the shards with `ai-eval merge`."))
    if not datetime(1970, 1, 2, tzinfo=UTC) < run.started < datetime(3000, 1, 1, tzinfo=UTC):
        raise EvalError(f"the run can't have started in the year {run.started.year}")
    if not run.suites:
        raise EvalError("the run has no suite")
    for suite in run.suites:
        cases = {case.id for case in suite.cases}
        trials = {(trial.case, trial.attempt) for trial in suite.trials}
        if len(cases) < len(suite.cases) or len(trials) < len(suite.trials):
            raise EvalError(f"a case or a trial is in '{suite.title}' twice")

"""Finds the run that `--baseline` names. With `latest`, a broken tree must not become its own baseline."""

from collections.abc import Callable, Iterable, Set
from functools import cache

from ai_eval.cli.history import SEE_RUNS, find_run, open_store
from ai_eval.core.run import Run
from ai_eval.gate.causes import regressed_or_errored
from ai_eval.gate.failed_cases import repeats_regression
from ai_eval.store.database import Listed, Store
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import pluralize

_MAX_RUNS_SEARCHED = 200


def find_baseline(
    name: str, modules: Callable[[], Set[str | None]], compared_id: str = ""
) -> tuple[Run, list[str]]:
    """Returns the run that `--baseline` names, and notes for the report on how it was chosen.

    `compared_id` is that of a stored run which is to be compared, and which `latest` must not name.
    """
    if name != "latest":
        return find_run(name, f"{SEE_RUNS} To compare with a git branch or commit, use --against."), []
    with open_store() as store:
        listing = [listed for listed in store.listing(_MAX_RUNS_SEARCHED) if listed.id != compared_id]
        run = _latest_baseline(store, listing, modules())
    if not listing:
        raise EvalError(Problem("there is no stored run yet to compare with", fix=SEE_RUNS))
    if run is None:
        message = "no recent run can be the baseline: each regressed, errored or ran only some cases"
        raise EvalError(Problem(message, fix=f"Name a run by its id. {SEE_RUNS}"))
    unchecked = "" if run.baseline else ", which had no baseline itself"
    note = f"`--baseline latest` is the run `{run.id}`{unchecked}."
    if newer_runs := [listed.id for listed in listing].index(run.id):
        note += f" It passes over {pluralize(newer_runs, 'newer run')} that did worse or ran only a part."
    return run, [note]


def _latest_baseline(store: Store, listing: list[Listed], modules: Set[str | None]) -> Run | None:
    """Returns the newest sound run among those with the most of the `modules`."""
    read = cache(store.get)
    best = None
    best_rank = (-1, False)
    seen = []
    for position, listed in enumerate(listing):
        if (listed.suites, listed.state) in seen:
            continue  # It can't beat the newer run of the same suites and verdict, so it need not be read.
        run = read(listed.id)
        if not run or not run.is_whole or regressed_or_errored(run):
            continue
        older = (read(each.id) for each in listing[position + 1 :] if set(each.suites) & set(listed.suites))
        if not run.baseline and _has_known_regression(run, filter(None, older)):
            continue
        seen.append((listed.suites, listed.state))
        # A run that misses a threshold may have regressed, unless a baseline has shown that it did not.
        is_trusted = run.verdict == "pass" or run.baseline is not None
        rank = (len(modules & {suite.module for suite in run.suites}), is_trusted)
        if rank > best_rank:
            best = run
            best_rank = rank
        if best_rank == (len(modules), True):
            break
    return best


def _has_known_regression(run: Run, older_runs: Iterable[Run]) -> bool:
    """Tells whether the run repeats what was found to have regressed since the last sound comparison."""
    for older in older_runs:
        if not older.baseline:
            continue
        if regressed_or_errored(older):
            if repeats_regression(run, older):
                return True
        elif older.is_whole:
            break
    return False

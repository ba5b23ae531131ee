"""Finds the run that `--baseline` names. With `latest`, a broken tree must not become its own baseline."""

from collections.abc import Callable, Iterable, Iterator, Set
from functools import cache, partial

from msgspec.structs import replace

from ai_eval.cli.history import MAX_RUNS_SEARCHED, SEE_RUNS, find_run, open_store
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.gate.causes import regressed_or_errored
from ai_eval.gate.uncompared_runs import looks_worse, repeats_regression
from ai_eval.store.database import Listed, Store
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import pluralize


def find_baseline(
    name: str, modules: Callable[[], Set[str | None]], compared_id: str = ""
) -> tuple[Run, list[str]]:
    """Returns the run that `--baseline` names, and notes for the report on how it was chosen.

    `compared_id` is that of a stored run which is to be compared, and which `latest` must not name.
    """
    if name != "latest":
        named = find_run(name, f"{SEE_RUNS} To compare with a git branch or commit, use --against.")
        return named, _warnings_about(named)
    wanted_modules = modules()
    with open_store() as store:
        listing = [listed for listed in store.listing(MAX_RUNS_SEARCHED) if listed.id != compared_id]
        is_unfit = cache(partial(_is_unfit, store))
        ids = _ids_that_matter(store, listing, wanted_modules, is_unfit)
        oldest_first = filter(None, map(store.get, reversed(ids)))
        run, newest_by_module = _choose(_sound_runs(oldest_first, is_unfit), wanted_modules)
    if not listing:
        raise EvalError(Problem("there is no stored run yet to compare with", fix=SEE_RUNS))
    if run is None:
        message = "no recent run can be the baseline: each regressed, errored or ran only some cases"
        fix = f"Name a run by its id, or make a run with --accept. {SEE_RUNS}"
        raise EvalError(Problem(message, fix=fix))
    unchecked = "" if run.baseline else ", which had no baseline itself"
    note = f"`--baseline latest` is the run `{run.id}`{unchecked}."
    if newer_runs := [listed.id for listed in listing].index(run.id):
        note += f" It passes over {pluralize(newer_runs, 'newer run')} that did worse or ran only a part."
        note += " To make a worse run the baseline, give it `--accept`."
    run, borrowing_notes = _with_missing_modules(run, newest_by_module)
    return run, [note, *borrowing_notes]


def _warnings_about(named: Run) -> list[str]:
    """Warns if the baseline had itself regressed. That happens when --json writes over the baseline."""
    if not named.baseline or named.verdict != "fail" or not regressed_or_errored(named):
        return []
    return [
        f"The baseline `{named.id}` had itself regressed against `{named.baseline.id}`, "
        "so what broke there does not count here."
    ]


def _is_fit(run: Run) -> bool:
    return run.is_whole and not regressed_or_errored(run)


def _is_unfit(store: Store, id: str) -> bool:
    """Tells whether a stored run is red or partial, so that a break could pass against it."""
    run = store.get(id)
    return run is not None and not _is_fit(run)


def _unchecked_suites(run: Run, is_unfit: Callable[[str], bool]) -> list[SuiteResult]:
    """Returns the suites that were neither accepted nor compared with a fit baseline."""
    if run.excuse:
        return []
    if run.baseline and is_unfit(run.baseline.id):
        return run.suites
    return [suite for suite in run.suites if not suite.comparison]


def _ids_that_matter(
    store: Store, listing: list[Listed], modules: Set[str | None], is_unfit: Callable[[str], bool]
) -> list[str]:
    """Returns the ids of the runs that could be chosen or could affect the choice, the newest first.

    A run is left out if all its suites are in a newer run that passed a comparison or was accepted.
    """
    ids = []
    settled: list[set[str]] = []
    for listed in listing:
        if any(suites.issuperset(listed.suites) for suites in settled):
            continue
        ids.append(listed.id)
        run = store.get(listed.id)
        if run and _is_fit(run) and not _unchecked_suites(run, is_unfit):
            if modules <= _modules_of(run):
                break
            settled.append(set(listed.suites))
    return ids


def _sound_runs(oldest_first: Iterable[Run], is_unfit: Callable[[str], bool]) -> Iterator[Run]:
    """Yields the runs that can be a baseline. One that was not compared must stand up to those before it."""
    newest_by_suite: dict[tuple[str, str | None], Run] = {}
    red_runs: list[Run] = []
    for run in oldest_first:
        if regressed_or_errored(run):
            if run.baseline:
                red_runs.append(run)
            continue
        if not run.is_whole:
            continue
        identities = _identities_of(run)
        unchecked = _unchecked_suites(run, is_unfit)
        if unchecked:
            repeats_a_red_run = any(repeats_regression(run, red) for red in red_runs)
            if repeats_a_red_run or _is_worse(run, unchecked, newest_by_suite):
                continue
        else:
            red_runs = [red for red in red_runs if identities.isdisjoint(_identities_of(red))]
        newest_by_suite |= dict.fromkeys(identities, run)
        yield run


def _is_worse(
    run: Run, suites: list[SuiteResult], newest_by_suite: dict[tuple[str, str | None], Run]
) -> bool:
    """Tells whether one of these suites of the run looks worse than in its newest sound run."""
    return any(
        looks_worse(replace(run, suites=[suite]), newest_by_suite[suite.identity])
        for suite in suites
        if suite.identity in newest_by_suite
    )


def _choose(oldest_first: Iterable[Run], modules: Set[str | None]) -> tuple[Run | None, dict[str, Run]]:
    """Returns the newest run among those with the most of the `modules`, and each module's newest run."""
    best = None
    best_rank = (-1, False)
    newest_by_module: dict[str, Run] = {}
    for run in oldest_first:
        # A run that misses a threshold may have regressed, unless a baseline has shown that it did not.
        is_trusted = run.verdict == "pass" or bool(run.baseline or run.excuse)
        rank = (len(modules & _modules_of(run)), is_trusted)
        if rank >= best_rank:
            best = run
            best_rank = rank
        newest_by_module |= {module: run for module in _modules_of(run) if module and module in modules}
    return best, newest_by_module


def _with_missing_modules(run: Run, newest_by_module: dict[str, Run]) -> tuple[Run, list[str]]:
    """Adds to the run the modules that it lacks, from other runs. Returns it with a note for each of them.

    A module with no baseline would be taken for a new one, and so could not regress.
    """
    suites = {suite.identity: suite for suite in run.suites}
    notes = []
    for module, other in sorted(newest_by_module.items()):
        if module not in _modules_of(run):
            for suite in other.suites:
                if suite.module == module:
                    suites.setdefault(suite.identity, suite)
            notes.append(f"`{module}` is compared with the run `{other.id}`.")
    return replace(run, suites=list(suites.values())), notes


def _modules_of(run: Run) -> set[str | None]:
    return {suite.module for suite in run.suites}


def _identities_of(run: Run) -> set[tuple[str, str | None]]:
    return {suite.identity for suite in run.suites}

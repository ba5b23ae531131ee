"""`--failed`: narrows a request to the cases that failed in the latest run."""

import os
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ai_eval.cli.history import MAX_RUNS_SEARCHED, open_store
from ai_eval.cli.output import say
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.gate.failed_cases import failed_cases
from ai_eval.loading.project import open_project
from ai_eval.runner.persistence import reportable
from ai_eval.runner.request import RunRequest
from ai_eval.runner.session import requested_modules
from ai_eval.store.database import Store
from ai_eval.util.errors import EvalError, Problem


def only_failed(request: RunRequest) -> RunRequest | None:
    """Returns the request for the failed cases. If a run passed without any, it says so and returns None."""
    project = open_project(Path.cwd(), os.environ)
    paths = requested_modules(project, request)
    modules = {project.shown(path): path for path in paths}
    with open_store() as store:
        runs = _runs_of(modules.keys(), store)
        latest = next(runs, None)
        if latest is None:
            message = "--failed needs an earlier run of these modules, and none is stored"
            raise EvalError(Problem(message, fix="Run them once without --failed."))
        its_modules = modules.keys() & {suite.module for suite in latest.suites}
        failed = list(_failures_in(chain([latest], runs), its_modules))
    if not failed:
        _say_that_nothing_failed(latest, modules.keys())
        return None
    sources = " and ".join(dict.fromkeys(f"the run `{run_id}`" for run_id, _, _ in failed))
    return replace(
        request,
        all=False,
        selectors=list(dict.fromkeys(str(modules[suite.module or ""]) for _, suite, _ in failed)),
        failed=[(*suite.identity, case_id) for _, suite, case_id in failed],
        notes=[*request.notes, f"`--failed` took its cases from {sources}."],
    )


def _runs_of(modules: Set[str], store: Store) -> Iterator[Run]:
    """Yields the runs of the subjects that have any of these modules, the newest first."""
    for listed in store.listing(MAX_RUNS_SEARCHED):
        run = store.get(listed.id)
        if run and not run.controls and any(suite.module in modules for suite in run.suites):
            yield reportable(run)


def _failures_in(runs: Iterable[Run], modules: Set[str]) -> Iterator[tuple[str, SuiteResult, str]]:
    """Yields the run's id, the suite and the case's id for each failure in the newest run of each module.

    Quitting the debugger interrupts a run, so a case that such a run did not reach goes by the run before.
    """
    open_modules = set(modules)
    settled = set()
    for run in runs:
        suites = [suite for suite in run.suites if suite.module in open_modules]
        for suite in suites:
            for case_id in _cases_to_run_again(run, suite):
                if (suite.identity, case_id) not in settled:
                    yield run.id, suite, case_id
            settled |= {(suite.identity, trial.case) for trial in suite.trials}
        if run.finished or run.selection.failed:
            open_modules -= {suite.module for suite in suites}
        if not open_modules:
            return


def _cases_to_run_again(run: Run, suite: SuiteResult) -> list[str]:
    """Returns the suite's failed cases, and any that an interrupted `--failed` did not reach."""
    reached = {trial.case for trial in suite.trials}
    unreached = [case.id for case in suite.cases if case.id not in reached] if run.selection.failed else []
    return [*failed_cases(suite), *unreached]


def _say_that_nothing_failed(run: Run, modules: Set[str]) -> None:
    """Raises `EvalError` if the run did not pass, so that running nothing can't look like mending it."""
    is_others_fault = any(failed_cases(suite) for suite in run.suites if suite.module not in modules)
    if not run.finished or (run.verdict in ("fail", "error") and not is_others_fault):
        outcome = "did not pass" if run.finished else "did not finish"
        message = f"run {run.id} {outcome}, but it has no failed case to run again"
        raise EvalError(Problem(message, fix=f"See `ai-eval show {run.id}`, or run without --failed."))
    where = " of these modules" if is_others_fault else ""
    say(f"No case{where} failed in run {run.id}, so nothing was run.")
    if run.selection.some_cases or modules - {suite.module for suite in run.suites}:
        say("That run had only some of the cases. Run without --failed for a verdict on all.")

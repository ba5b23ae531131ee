"""`--check`, `--list` and `--plan`: looking at the modules without running them."""

import os
from pathlib import Path

from ai_eval.cli.options import RunOptions
from ai_eval.cli.output import say, warn
from ai_eval.core.results import suite_title
from ai_eval.loading.modules import check_without_importing
from ai_eval.loading.project import open_project
from ai_eval.runner.preview import preview
from ai_eval.runner.request import RunRequest
from ai_eval.runner.session import chosen_modules, requested_modules
from ai_eval.trial.plan import PlannedSuite
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import pluralize


def offer_modules(options: RunOptions) -> None:
    """Lists the modules, for a command that selected none."""
    if options != RunOptions(no_tui=options.no_tui):
        # Whoever asked for a verdict must not get exit 0 from a listing.
        raise EvalError(Problem("no module is selected", fix="Name one, or add --all."))
    project = open_project(Path.cwd(), os.environ)
    for module in chosen_modules(project, ()):
        say(project.shown(module))
    say("\nNothing was run. Name a module, or a part of its path, or add --all.")


def check_without_import(request: RunRequest) -> None:
    project = open_project(Path.cwd(), os.environ)
    modules = requested_modules(project, request)
    check_without_importing(modules, project)
    say(f"No problems in {pluralize(len(modules), 'module')} (schema and syntax only).")


def check(request: RunRequest) -> None:
    planned = preview(request, warn)
    say(f"No problems in {pluralize(len(planned.modules), 'module')}: {_size(planned.suites)}.")


def list_suites(request: RunRequest) -> None:
    suites = preview(request, warn).suites
    lines = [
        f"{suite.module}  {suite_title(suite.name, suite.variant)}  {pluralize(len(suite.cases), 'case')}"
        for suite in suites
    ]
    say("\n".join(lines))


def list_trials(request: RunRequest) -> None:
    """Lists the planned trials and, with a baseline, what the run would take."""
    if request.baseline:
        from ai_eval.runner.estimate import estimate_plan

        suites, estimate = estimate_plan(request, request.baseline, warn)
    else:
        suites, estimate = preview(request, warn).suites, []
    lines = [
        f"{suite_title(suite.name, suite.variant)}  {case.record.id}  attempt {attempt}"
        for suite in suites
        for case in suite.cases
        for attempt in range(1, suite.repeats + 1)
    ]
    total = f"{pluralize(len(lines), 'trial')}: {_size(suites)}. Nothing was run."
    say("\n".join([*lines, total, *estimate]))


def _size(suites: list[PlannedSuite]) -> str:
    cases = sum(len(suite.cases) for suite in suites)
    return f"{pluralize(len(suites), 'suite')}, {pluralize(cases, 'case')}"

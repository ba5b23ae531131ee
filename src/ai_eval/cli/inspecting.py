"""`--check`, `--list` and `--plan`: looking at the modules without running them."""

import os
from pathlib import Path
from typing import Literal

from ai_eval.cli.options import RunOptions
from ai_eval.cli.output import say
from ai_eval.cli.session import chosen_modules, prepared
from ai_eval.core.run import Selection
from ai_eval.loading.modules import check_without_importing
from ai_eval.loading.project import open_project
from ai_eval.planning.selection import shard_of
from ai_eval.trial.plan import PlannedSuite
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import pluralize


def offer_modules(options: RunOptions) -> None:
    if options != RunOptions(no_tui=options.no_tui):
        # Whoever asked for a verdict must not get exit 0 from a listing.
        raise EvalError(Problem("no module is selected", fix="Name one, or add --all."))
    project = open_project(Path.cwd(), os.environ)
    for module in chosen_modules(project, ()):
        say(project.shown(module))
    say("\nNothing was run. Name a module, or a part of its path, or add --all.")


def check_without_import(options: RunOptions) -> None:
    project = open_project(Path.cwd(), os.environ)
    modules = chosen_modules(project, options.selectors)
    check_without_importing(modules, project)
    say(f"No problems in {pluralize(len(modules), 'module')} (schema and syntax only).")


def inspect(options: RunOptions, purpose: Literal["check", "list", "plan"]) -> None:
    project = open_project(Path.cwd(), os.environ)
    modules = chosen_modules(project, options.selectors)
    selection = Selection(cases=tuple(options.cases), tags=tuple(options.tags))
    with prepared(project, modules, selection, options, live=False) as execution:
        suites = shard_of(execution.suites, *options.shard) if options.shard else execution.suites
    size = (
        f"{pluralize(len(suites), 'suite')}, {pluralize(sum(len(suite.cases) for suite in suites), 'case')}"
    )
    if purpose == "check":
        say(f"No problems in {pluralize(len(modules), 'module')}: {size}.")
    elif purpose == "list":
        say(
            "\n".join(
                f"{each.module}  {_title(each)}  {pluralize(len(each.cases), 'case')}" for each in suites
            )
        )
    else:
        trials = [
            f"{_title(suite)}  {case.record.id}  attempt {attempt}"
            for suite in suites
            for case in suite.cases
            for attempt in range(1, suite.repeats + 1)
        ]
        say("\n".join([*trials, f"{pluralize(len(trials), 'trial')}: {size}. Nothing was run."]))


def _title(suite: PlannedSuite) -> str:
    return suite.name if suite.variant is None else f"{suite.name} [{suite.variant}]"

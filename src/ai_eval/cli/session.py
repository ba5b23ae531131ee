"""The project's code, from `setup` to `teardown`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ai_eval.cli.history import data_folder
from ai_eval.cli.options import RunOptions
from ai_eval.cli.output import warn
from ai_eval.core.run import Selection
from ai_eval.core.suite import Suite
from ai_eval.engine.loops import await_if_needed
from ai_eval.loading.code import Siblings, add_to_path, resolve, user_code
from ai_eval.loading.modules import load_module
from ai_eval.loading.project import Project
from ai_eval.patches.keys import PLACEHOLDER_KEY, PROVIDER_KEYS
from ai_eval.planning.context import Overrides, PlanningContext
from ai_eval.planning.planner import Planner
from ai_eval.planning.selection import select_cases
from ai_eval.runner.scheduler import RunPlan
from ai_eval.store.endpoints import stored_endpoints
from ai_eval.util.errors import EvalError, Problem, Problems


def chosen_modules(project: Project, selectors: Sequence[str]) -> list[Path]:
    """With no selector, all of them."""
    if modules := project.select(selectors) if selectors else project.modules():
        return modules
    fix = "Name one like `router.eval.py` or `router.eval.yaml`, or run `ai-eval init`."
    raise EvalError(Problem("there is no eval module in this project", fix=fix))


@contextmanager
def prepared(
    project: Project, modules: Sequence[Path], selection: Selection, options: RunOptions, *, live: bool = True
) -> Iterator[RunPlan]:
    """Set up, load and plan; tear down on the way out. Unless `live`, no key is needed."""
    for folder in reversed(project.settings.pythonpath):
        add_to_path(project.root / folder)
    try:
        _call_hook(project, "setup")
        if not live or options.replay or options.reuse or options.regrade:
            for variable in PROVIDER_KEYS:
                os.environ[variable] = os.environ.get(variable) or PLACEHOLDER_KEY
        yield _plan(project, modules, selection, options, live)
    except EvalError as error:
        raise error.cleaned(project.masker(os.environ, options.secrets)) from None
    finally:
        try:
            _call_hook(project, "teardown")
        except EvalError as error:
            warn(f"warning: {error.cleaned(project.masker(os.environ, options.secrets))}")


def _plan(
    project: Project, modules: Sequence[Path], selection: Selection, options: RunOptions, live: bool
) -> RunPlan:
    problems, siblings = Problems(), Siblings()
    settings = project.settings
    loaded: list[tuple[Path, list[Suite[Any, Any]]]] = []
    for path in modules:
        with problems.gathered():
            loaded.append((path, load_module(path, project, siblings)))
    for key, references in (("teardown", [settings.teardown]), ("methods", settings.methods.values())):
        for reference in filter(None, references):
            with (
                problems.gathered(),
                user_code(project, project.config_line(key), f"'{reference}' can't be loaded"),
            ):
                resolve(reference)
    callbacks: list[Any] = []
    with problems.gathered():
        callbacks = _callbacks(project, live)

    # Only now: a module may have put keys in the environment as it loaded.
    mask = project.masker(os.environ, options.secrets)
    overrides = Overrides(
        options.threshold,
        options.repeats,
        options.model,
        options.endpoint,
        options.record_baseline,
        options.replay,
        options.update_snapshots,
        options.controls,
        options.regrade is not None,
    )
    data = data_folder(project.root)
    stored = stored_endpoints(data, os.environ, mask, keys=live and not options.replay)
    context = PlanningContext(
        project, os.environ, mask, overrides, live, bool(callbacks), stored=stored, tokens=options.secrets
    )
    planner = Planner(context, problems)
    for path, suites in loaded:
        siblings.enter(path.parent)
        for suite in suites:
            planner.add(suite)
    planned = select_cases(planner.finish(), selection)
    return RunPlan(planned, settings, mask, options.jobs, callbacks, archive=archive_folder(data))


def archive_folder(data: Path) -> Path:
    return data / "workdirs"


def _call_hook(project: Project, name: str) -> None:
    if reference := getattr(project.settings, name):
        with user_code(project, project.config_line(name), f"{name} failed"):
            await_if_needed(resolve(reference)())


def _callbacks(project: Project, live: bool) -> list[Any]:
    if not project.settings.tracing:
        return []
    with user_code(project, project.config_line("tracing"), "tracing failed"):
        given = resolve(project.settings.tracing)
        if not live:  # a tracer may want its key, or the network
            return []
        from langchain_core.callbacks import BaseCallbackHandler

        made = await_if_needed(given()) if callable(given) else given
        callbacks = list(made) if isinstance(made, list | tuple) else [] if made is None else [made]
        if not all(isinstance(each, BaseCallbackHandler) for each in callbacks):
            raise EvalError("`tracing` must give a LangChain callback handler, or a list of them")
        return callbacks

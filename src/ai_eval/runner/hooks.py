"""The project's own code that the config names: `setup`, `teardown`, `tracing` and `methods`."""

from typing import Any

from ai_eval.engine.loops import await_if_needed
from ai_eval.loading.code import resolve, user_code
from ai_eval.loading.project import Project
from ai_eval.util.errors import EvalError, Problems


def call_hook(project: Project, name: str) -> None:
    """Calls `setup` or `teardown`, if the config has it."""
    if reference := getattr(project.settings, name):
        with user_code(project, project.config_line(name), f"{name} failed"):
            await_if_needed(resolve(reference)())


def check_references(project: Project, problems: Problems) -> None:
    """Imports what is called only later, so that a mistake in its name shows before any trial."""
    references = [("methods", reference) for reference in project.settings.methods.values()]
    if project.settings.teardown:
        references.insert(0, ("teardown", project.settings.teardown))
    for setting, reference in references:
        place = project.config_line(setting)
        with problems.gathered(), user_code(project, place, f"'{reference}' can't be loaded"):
            resolve(reference)


def tracing_callbacks(project: Project, live: bool) -> list[Any]:
    """Returns the LangChain callback handlers that the config's `tracing` gives."""
    if not project.settings.tracing:
        return []
    with user_code(project, project.config_line("tracing"), "tracing failed"):
        tracing = resolve(project.settings.tracing)
        if not live:  # Building a tracer may need its key, or the network.
            return []
        from langchain_core.callbacks import BaseCallbackHandler

        if callable(tracing):
            tracing = await_if_needed(tracing())
        if tracing is None:
            return []
        callbacks = list(tracing) if isinstance(tracing, list | tuple) else [tracing]
        if not all(isinstance(callback, BaseCallbackHandler) for callback in callbacks):
            raise EvalError("`tracing` must give a LangChain callback handler, or a list of them")
        return callbacks

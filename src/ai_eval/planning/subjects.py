"""Builds the subject of one variant."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ai_eval.core.suite import Chat, Command, Evaluator, Http
from ai_eval.engine.loops import await_if_needed
from ai_eval.models.catalog import Models
from ai_eval.planning.context import PlanningContext
from ai_eval.subjects.chat import ChatSubject, with_params
from ai_eval.subjects.command import CommandSubject
from ai_eval.subjects.function import FunctionSubject
from ai_eval.subjects.http import HttpSubject
from ai_eval.subjects.runnable import RunnableSubject, is_runnable
from ai_eval.trial.plan import Subject
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.signatures import Signature, name_of
from ai_eval.util.values import copied_containers, quote_briefly
from ai_eval.workdirs.program import Programs


def overridden(chat: Chat, params: dict[str, Any], context: PlanningContext) -> Chat:
    """The chat model of a variant. A flag also takes the place of the param of its name."""
    chat = with_params(chat, params)
    for name in ("model", "endpoint"):
        if value := getattr(context.overrides, name):
            params.pop(name, None)
            chat = replace(chat, **{name: value})
    return chat


def changes_files(task: Any, params: Mapping[str, Any]) -> bool:
    """A param of that name goes before the folder."""
    if isinstance(task, Command):
        return True
    is_function = callable(task) and not is_runnable(task)
    return is_function and "workdir" not in params and "workdir" in Signature.of(task).names


def build_subject(
    task: Any, runnable: Any, programs: Programs, models: Models, context: PlanningContext
) -> Subject:
    """This runs the user's factory, if there is one."""
    if (task is None) == (runnable is None):
        raise EvalError(Problem("a suite needs exactly one subject", fix="Give it `task` or `runnable`."))
    if isinstance(task, Chat):
        models.prepare(task)
        return ChatSubject(task, models)
    if isinstance(task, Http):
        if context.overrides.replay:
            fix = "It is the thing under test, not a model. Leave this module out."
            raise EvalError(Problem("an `http` subject can't be replayed", fix=fix))
        return HttpSubject(task, context.environ, context.mask, models.timeout, context.live)
    if isinstance(task, Command):
        if context.overrides.replay:
            fix = "Its model calls can't be seen. Leave this module out, or use `ai-eval regrade`."
            raise EvalError(Problem("a `command` subject can't be replayed", fix=fix))
        return CommandSubject(programs.prepare(task.command, task.env))
    if task is None:
        return RunnableSubject(_runnable_from(runnable, programs.params, context))
    if is_runnable(task):
        raise EvalError(Problem("the task is a Runnable", fix="Give it as `runnable`."))
    if isinstance(task, Evaluator):
        fix = "For a program as the subject, import `command` from ai_eval, not from ai_eval.evaluators."
        raise EvalError(Problem(f"the task is the evaluator '{task.method}'", fix=fix))
    if not callable(task):
        raise EvalError(
            Problem(f"the task is {quote_briefly(task)}, not a function", fix="Give the function itself.")
        )
    return FunctionSubject(task)


def _runnable_from(given: Any, params: Mapping[str, Any], context: PlanningContext) -> Any:
    if is_runnable(given):
        return given
    if not callable(given):
        raise EvalError(
            f"`runnable` is {quote_briefly(given)}, which is neither a Runnable nor a factory of one"
        )
    factory = Signature.of(given)
    if missing := [name for name in factory.required if name not in params]:
        message = f"the factory '{name_of(given)}' asks for '{missing[0]}', which is not one of the params"
        raise EvalError(Problem(message, fix="Add it to `params`. A function of the input goes in `task`."))
    built = await_if_needed(factory.call(**copied_containers(factory.pick(params))), context.host)
    if not is_runnable(built):
        raise EvalError(f"the factory '{name_of(given)}' returned a {type(built).__name__}, not a Runnable")
    return built

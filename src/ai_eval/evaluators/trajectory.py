"""The tools that a subject called, matched by openevals."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from ai_eval.core.errors import CallError
from ai_eval.core.suite import Score
from ai_eval.evaluators.method import listed, method, refuse, verdict
from ai_eval.models.catalog import Models
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.values import quote_briefly, to_json

_Call = tuple[str, Any]
_Mode = Annotated[
    Literal["strict", "unordered", "subset", "superset"],
    Meta(description="In order; in any order; no call but these; at least these."),
]
_Args = Annotated[
    Literal["exact", "ignore", "subset", "superset"],
    Meta(description="With `superset`, a call may have more arguments than are listed."),
]


def _calls(value: Any) -> list[_Call]:
    """The arguments are None where any will do."""
    fix = "Write it like [search, {name: book, args: {seats: 2}}]."
    if not isinstance(value, list | tuple):
        raise refuse(f"{quote_briefly(value)} is not a list of tool calls", fix)
    calls = []
    for each in value:
        call = each if isinstance(each, Mapping) else {"name": each}
        name, args = call.get("name"), call.get("args")
        if (
            not isinstance(name, str)
            or not isinstance(args, Mapping | None)
            or call.keys() - {"name", "args"}
        ):
            raise refuse(f"{quote_briefly(each)} is not a tool call", fix)
        calls.append((name, args))
    if mixed := _by_name_alone(calls) & {name for name, args in calls if args is not None}:
        raise refuse(
            f"'{min(mixed)}' is listed both with `args` and without", "Give all of its calls `args`."
        )
    return calls


def _by_name_alone(calls: list[_Call]) -> set[str]:
    return {name for name, args in calls if args is None}


def _check(models: Models, **_: Any) -> None:
    if models.live:
        import openevals.trajectory.match  # noqa: F401 - now, so that it counts against no trial's time limit


def _as_messages(calls: list[_Call]) -> Any:
    """One message a call, since openevals ignores the order within a message."""

    def message(name: str, args: Any) -> dict[str, Any]:
        named = {} if args is None else args if isinstance(args, Mapping) else {"input": args}
        function = {"name": name, "arguments": json.dumps(to_json(named))}
        return {"role": "assistant", "tool_calls": [{"type": "function", "function": function}]}

    return [message(*call) for call in calls]


def _shown(calls: list[_Call]) -> str:
    return (
        listed([f"{name}({quote_briefly(args)})" if args else name for name, args in calls], most=20)
        or "no tool"
    )


@method(check=_check, check_value=_calls, reads_output=False)
def tool_calls(
    graded: EvaluatorContext,
    value: Annotated[list[Any], Meta(description="Names of tools, or {name, args}.")] | None = None,
    *,
    mode: _Mode = "strict",
    args: _Args = "exact",
    models: Models,
) -> Score:
    """The tools that the subject called match the value."""
    from openevals.trajectory.match import create_trajectory_match_evaluator

    steps, wanted = graded.trial.steps, _calls(value)
    if not steps and not graded.trial.usage:
        raise CallError("the subject reported no step, and no model call was seen, so its path is unknown")
    made = [(step.tool, step.args) for step in steps if step.tool is not None]
    overrides: Any = dict.fromkeys(_by_name_alone(wanted), "ignore")
    match = create_trajectory_match_evaluator(
        trajectory_match_mode=mode, tool_args_match_mode=args, tool_args_match_overrides=overrides
    )
    result: Any = match(outputs=_as_messages(made), reference_outputs=_as_messages(wanted))
    called = f"it called {_shown(made)}"
    return verdict(bool(result["score"]), f"{called}; expected ({mode}) {_shown(wanted)}", called)

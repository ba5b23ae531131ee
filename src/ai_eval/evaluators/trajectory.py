"""The method that checks which tools the subject called. openevals does the matching."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from ai_eval.core.suite import Score
from ai_eval.evaluators.method import join_first, method, pass_or_fail, refusal
from ai_eval.models.catalog import Models
from ai_eval.trial.gaps import require_whole_path
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.unicode import canonical_json
from ai_eval.util.values import quote_briefly, to_json

_Call = tuple[str, Any]
"""The name of a tool and its arguments, which are None where any will do."""
_Mode = Annotated[
    Literal["strict", "unordered", "subset", "superset"],
    Meta(description="In order; in any order; no call but these; at least these."),
]
_Args = Annotated[
    Literal["exact", "ignore", "subset", "superset"],
    Meta(description="With `superset`, a call may have more arguments than are listed."),
]


def _calls(value: Any) -> list[_Call]:
    """Returns the expected calls that the value lists, and refuses a value of another shape."""
    fix = "Write it like [search, {name: book, args: {seats: 2}}]."
    if not isinstance(value, list | tuple):
        raise refusal(f"{quote_briefly(value)} is not a list of tool calls", fix)
    calls = []
    for entry in value:
        call = entry if isinstance(entry, Mapping) else {"name": entry}
        name = call.get("name")
        args = call.get("args")
        has_unknown_keys = bool(call.keys() - {"name", "args"})
        if not isinstance(name, str) or not isinstance(args, Mapping | None) or has_unknown_keys:
            raise refusal(f"{quote_briefly(entry)} is not a tool call", fix)
        calls.append((name, args))
    if mixed := _tools_without_args(calls) & {name for name, args in calls if args is not None}:
        raise refusal(
            f"'{min(mixed)}' is listed both with `args` and without", "Give all of its calls `args`."
        )
    return calls


def _tools_without_args(calls: list[_Call]) -> set[str]:
    return {name for name, args in calls if args is None}


def _check(models: Models, **_: Any) -> None:
    if models.live:
        import openevals.trajectory.match  # noqa: F401 - now, so that it counts against no trial's time limit


def _as_messages(calls: list[_Call]) -> Any:
    """Returns one message for each call, since openevals ignores the order of calls within a message."""

    def message(name: str, args: Any) -> dict[str, Any]:
        if not isinstance(args, Mapping):
            args = {} if args is None else {"input": args}
        function = {"name": name, "arguments": json.dumps(canonical_json(to_json(args)))}
        return {"role": "assistant", "tool_calls": [{"type": "function", "function": function}]}

    return [message(*call) for call in calls]


def _describe_calls(calls: list[_Call]) -> str:
    texts = [f"{name}({quote_briefly(args)})" if args else name for name, args in calls]
    return join_first(texts, most=20) or "no tool"


@method(check=_check, check_value=_calls, reads_output=False)
def tool_calls(
    context: EvaluatorContext,
    value: Annotated[list[Any], Meta(description="Names of tools, or {name, args}.")] | None = None,
    *,
    mode: _Mode = "strict",
    args: _Args = "exact",
    models: Models,
) -> Score:
    """The tools that the subject called match the value."""
    from openevals.trajectory.match import create_trajectory_match_evaluator

    steps = context.trial.steps
    wanted = _calls(value)
    require_whole_path()
    actual = [(step.tool, step.args) for step in steps if step.tool is not None]
    overrides: Any = dict.fromkeys(_tools_without_args(wanted), "ignore")
    match = create_trajectory_match_evaluator(
        trajectory_match_mode=mode, tool_args_match_mode=args, tool_args_match_overrides=overrides
    )
    result: Any = match(outputs=_as_messages(actual), reference_outputs=_as_messages(wanted))
    called = f"it called {_describe_calls(actual)}"
    return pass_or_fail(
        bool(result["score"]), f"{called}; expected ({mode}) {_describe_calls(wanted)}", called
    )

"""Recorded model calls: cassettes, ways to look into them, and trying their requests on another model."""

import json
from dataclasses import dataclass
from typing import Any

from ai_eval.core.suite import Case, Chat, Suite
from ai_eval.library import run
from ai_eval.recording.cassette import Call, Cassette, create, load, parse, save, serialize
from ai_eval.recording.functions import recorded
from ai_eval.recording.time_travel import TimeTravel
from ai_eval.subjects.chat import REQUEST_OPTIONS
from ai_eval.util.errors import EvalError
from ai_eval.util.values import text_of

__all__ = [
    "Call",
    "Cassette",
    "Rerun",
    "TimeTravel",
    "compare",
    "create",
    "load",
    "parse",
    "recorded",
    "save",
    "serialize",
]


@dataclass(frozen=True)
class Rerun:
    """Another model's answer to a recorded request, or its `error`."""

    call: Call
    text: str | None
    error: str | None
    seconds: float

    @property
    def same(self) -> bool:
        """Whether the answer is the recorded one, apart from white space."""
        return self.text is not None and self.text.split() == self.call.text.split()


def compare(cassette: Cassette, model: str | Chat) -> list[Rerun]:
    """Send the subject's recorded chat requests to another model: a name, or a `chat(...)`."""
    calls = [
        call for call in cassette.calls if not call.judge and isinstance(call.request.get("messages"), list)
    ]
    if not calls:
        raise EvalError("the cassette holds no chat request of a subject")
    (suite,) = run(_as_suite(calls, model if isinstance(model, Chat) else Chat(model))).suites
    return [
        Rerun(
            call=call,
            text=None if trial.error else Call(request={}, reply=trial.output).text,
            error=trial.error,
            seconds=trial.seconds,
        )
        for call, trial in zip(calls, suite.trials, strict=True)
    ]


def _as_suite(calls: list[Call], model: Chat) -> Suite[Any, Any]:
    """Turns each request into a case, so that it gets the usual retries, rate limit and cost limit."""
    options = REQUEST_OPTIONS - {"system", *model.defaults}
    cases: list[Case[Any, Any]] = [
        Case(
            [_as_api_message(message) for message in call.request["messages"]],
            id=str(position),
            params={name: _as_option(name, value) for name, value in call.request.items() if name in options},
        )
        for position, call in enumerate(calls)
    ]
    return Suite("rerun", cases, task=model, gate=False)


def _as_option(name: str, value: Any) -> Any:
    """Returns a recorded option as the API takes it. LangChain records an output schema bare."""
    if name == "response_format" and isinstance(value, dict) and value.get("type") == "object":
        return {"type": "json_schema", "json_schema": {"name": value.get("title", "reply"), "schema": value}}
    return value


def _as_api_message(message: Any) -> Any:
    """Returns a recorded message in OpenAI's shape."""
    if not isinstance(message, dict):
        return {"role": "user", "content": text_of(message)}
    kept = {key: message[key] for key in ("role", "content", "name", "tool_call_id") if key in message}
    if tool_calls := message.get("tool_calls"):
        kept["tool_calls"] = [_as_api_tool_call(call) for call in tool_calls]
    return kept


def _as_api_tool_call(call: dict[str, Any]) -> dict[str, Any]:
    """Returns a tool call in OpenAI's shape, given one in that shape or in LangChain's."""
    if "function" in call:
        return call
    function = {"name": call["name"], "arguments": json.dumps(call["args"])}
    return {"id": call["id"], "type": "function", "function": function}

"""Recorded model calls: cassettes, ways to look into them, and trying their requests on another model."""

import json
from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict

from ai_eval.core.suite import Case, Chat, Suite
from ai_eval.library import run
from ai_eval.recording.cassette import Call, Cassette, create, load, parse, save, serialize
from ai_eval.recording.functions import recorded
from ai_eval.recording.time_travel import TimeTravel
from ai_eval.replies.request import ModelRequest, RequestMessage
from ai_eval.subjects.chat import REQUEST_OPTIONS
from ai_eval.trial.http_request import wire_call_of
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
    calls = [call for call in cassette.calls if not call.judge and _as_chat_request(call.request)]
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
    requests = [_as_chat_request(call.request) for call in calls]
    cases: list[Case[Any, Any]] = [
        Case(
            [_as_api_message(message) for message in request["messages"]],
            id=str(position),
            params={name: _as_option(name, value) for name, value in request.items() if name in options},
        )
        for position, request in enumerate(requests)
    ]
    return Suite("rerun", cases, task=model, gate=False)


def _as_chat_request(request: dict[str, Any]) -> dict[str, Any]:
    """Returns a recorded request with its `messages` and options, or nothing if it is not for a chat."""
    wire_call = wire_call_of(request)
    if wire_call is None:
        return request if isinstance(request.get("messages"), list) else {}
    if wire_call.format.is_embedding:
        return {}
    if wire_call.format.name == "openai-chat":
        return wire_call.body
    return _translated(wire_call.read_request())


def _translated(request: ModelRequest) -> dict[str, Any]:
    """Returns another provider's request in OpenAI's shape, with the settings that mean the same there."""
    translated = {
        name: value
        for name, value in request.settings.items()
        if name in ("temperature", "top_p", "max_tokens")
    }
    translated["messages"] = list(map(_translated_message, request.messages))
    if request.tools:
        translated["tools"] = [{"type": "function", "function": asdict(tool)} for tool in request.tools]
    if request.output_schema:
        schema = {"name": "reply", "schema": request.output_schema}
        translated["response_format"] = {"type": "json_schema", "json_schema": schema}
    return translated


def _translated_message(message: RequestMessage) -> dict[str, Any]:
    answers = {"tool_call_id": message.answers} if message.answers else {}
    tool_calls = list(map(asdict, message.tool_requests))
    return {"role": message.role, "content": message.text, "tool_calls": tool_calls, **answers}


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

"""A model at an OpenAI-compatible endpoint."""

import json
from collections.abc import Callable
from typing import Any, Protocol

from ai_eval.core.errors import RequestError, TransientError
from ai_eval.core.failures import Remedy
from ai_eval.models.http import error_for
from ai_eval.models.reply import ChatAnswer, Messages
from ai_eval.replies.formats import guess_reply
from ai_eval.replies.loose import as_objects, dig
from ai_eval.replies.openai_chat import read_tool_requests
from ai_eval.replies.reply import Ending, ModelReply, ToolRequest, build_reply, read_error
from ai_eval.trial.calls import Codec, ModelCall, is_outermost_call
from ai_eval.util.values import quote_briefly


class EndpointClient(Protocol):
    """Sends a request to one address, and returns the reply's JSON."""

    address: str

    def send(self, request: Any, /) -> Any: ...


def call_endpoint(
    client: EndpointClient, request: dict[str, Any], keep: Callable[[Any, ModelReply], Any]
) -> Any:
    """Sends the request as a model call. What `keep` takes from the reply is returned and recorded."""
    reply = ModelReply()

    def live() -> Any:
        nonlocal reply
        body, reply = _send(client, request)
        return keep(body, reply)

    if not is_outermost_call():
        return live()
    codec = Codec(encode=lambda value: value, decode=lambda value: value, read=lambda _: reply)
    return ModelCall({**request, "endpoint": client.address}, codec).make(live)


def _send(client: EndpointClient, request: dict[str, Any]) -> tuple[Any, ModelReply]:
    """Returns the reply's body and its reading. An error that comes with the status 200 is raised too."""
    try:
        body = client.send(request)
        reply = guess_reply(body) or ModelReply(ending=Ending.UNREADABLE)
        if error := reply.error or read_error(body):
            code_and_message = json.dumps({"code": error.code, "message": error.message})
            raise error_for(error.status, code_and_message, f"the reply holds an error: {error.message}")
    except RequestError as raised:
        if raised.failure.remedy is Remedy.FAILED_ANSWER and "messages" in request:
            return None, ModelReply(ending=Ending.FILTERED)
        raise
    return body, reply


class EndpointModel:
    """Our own client for chat completions."""

    def __init__(self, client: EndpointClient, model: str) -> None:
        self._client = client
        self.model = model

    def complete(self, messages: Messages, options: dict[str, Any]) -> ChatAnswer:
        stored = call_endpoint(
            self._client, {"model": self.model, "messages": messages, **options}, _to_stored
        )
        return ChatAnswer.of(_from_stored(stored), stored.get("tool_calls", []))


def _to_stored(body: Any, reply: ModelReply) -> dict[str, Any]:
    if not reply.is_whole:
        raise TransientError(f"the reply is not what that API gives: {quote_briefly(body, 10_000)}")
    choices = as_objects(dig(body, "choices"))
    # These become the subject's output, so they are kept as they were sent.
    tool_calls = dig(choices[0], "message", "tool_calls") if choices else None
    extras = {
        "thinking": reply.thinking,
        "tool_calls": tool_calls or list(map(_as_tool_call, reply.tool_requests)),
        "cut_off": reply.ending is Ending.TOKEN_LIMIT,
        "refused": reply.ending is Ending.REFUSED,
        "filtered": reply.ending is Ending.FILTERED,
    }
    return {
        "content": reply.answer or reply.refusal,
        **{key: value for key, value in extras.items() if value},
    }


def _as_tool_call(request: ToolRequest) -> dict[str, Any]:
    arguments = request.args if isinstance(request.args, str) else json.dumps(request.args)
    return {"id": request.id, "type": "function", "function": {"name": request.name, "arguments": arguments}}


def _from_stored(stored: dict[str, Any]) -> ModelReply:
    """Reads a stored reply. In one that an earlier release stored, any thinking is still in the content."""
    reasons = {"refused": "refusal", "filtered": "content_filter", "cut_off": "length"}
    reason = next((reason for key, reason in reasons.items() if key in stored), None)
    return build_reply(
        stored["content"],
        reason,
        thinking=stored.get("thinking", ""),
        refusal=stored["content"] if "refused" in stored else "",
        tool_requests=read_tool_requests(stored),
    )

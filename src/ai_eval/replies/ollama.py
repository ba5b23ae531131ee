"""Ollama's own API."""

import re
from collections.abc import Iterable

from ai_eval.replies.loose import Json, as_count, as_object, as_objects, as_text, without
from ai_eval.replies.openai_chat import has_messages, read_message, read_prompt_request, read_tool_requests
from ai_eval.replies.reply import ModelReply, Tokens, build_reply
from ai_eval.replies.request import ModelRequest, read_tool, system_messages, with_numbered_requests
from ai_eval.replies.wire_format import WireFormat, names_model


def _read_tokens(body: Json) -> Tokens | None:
    tokens = Tokens(as_count(body.get("prompt_eval_count")), as_count(body.get("eval_count")))
    return tokens if tokens.input or tokens.output else None


def _message_in(body: Json) -> Json:
    """Returns the message in a reply of `/api/chat`, or makes one from a reply of `/api/generate`."""
    return as_object(body.get("message")) or {
        "content": body.get("response"),
        "thinking": body.get("thinking"),
    }


def _read_reply(body: Json) -> ModelReply | None:
    if body.get("done") is not True or not body.keys() & {"message", "response"}:
        return None
    message = _message_in(body)
    return build_reply(
        as_text(message.get("content")),
        body.get("done_reason"),
        thinking=as_text(message.get("thinking")),
        tool_requests=read_tool_requests(message),
        tokens=_read_tokens(body),
        model=as_text(body.get("model")),
    )


def _join_events(events: Iterable[Json]) -> tuple[Json, bool]:
    last: Json = {}
    texts: list[str] = []
    thoughts: list[str] = []
    tool_calls: list[Json] = []
    for event in events:
        if "done" in event:
            last = event
            piece = _message_in(event)
            texts.append(as_text(piece.get("content")))
            thoughts.append(as_text(piece.get("thinking")))
            tool_calls += as_objects(piece.get("tool_calls"))
    if not last:
        return {}, False
    message = {"content": "".join(texts), "thinking": "".join(thoughts), "tool_calls": tool_calls}
    return {**last, "message": message, "done": True}, last["done"] is True


def _read_request(body: Json) -> ModelRequest:
    prompt = {"role": "user", "content": body.get("prompt"), "images": body.get("images")}
    messages = with_numbered_requests(map(read_message, as_objects(body.get("messages")) or [prompt]))
    settings = without(body, "model", "messages", "prompt", "images", "system", "tools", "options")
    schema = settings.pop("format") if isinstance(settings.get("format"), dict) else None
    return ModelRequest(
        as_text(body.get("model")),
        [*system_messages(body.get("system")), *messages],
        [read_tool(tool) for tool in as_objects(body.get("tools"))],
        schema,
        settings | without(as_object(body.get("options"))),
    )


def _read_embeddings(body: Json) -> ModelReply | None:
    if not isinstance(body.get("embeddings") or body.get("embedding"), list):
        return None
    return ModelReply(tokens=_read_tokens(body), model=as_text(body.get("model")))


CHAT = WireFormat(
    name="ollama",
    path=re.compile(r"/api/(?:chat|generate)$"),
    is_request=lambda body: names_model(body) and (has_messages(body) or bool(body.get("prompt"))),
    read_request=_read_request,
    read_reply=_read_reply,
    join_events=_join_events,
    has_tool_ids=False,
)
EMBED = WireFormat(
    name="ollama-embeddings",
    path=re.compile(r"/api/(?:embed|embeddings)$"),
    is_request=lambda body: names_model(body) and bool(body.keys() & {"input", "prompt"}),
    read_request=read_prompt_request,
    read_reply=_read_embeddings,
    is_embedding=True,
)

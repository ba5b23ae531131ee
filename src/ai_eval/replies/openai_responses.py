"""OpenAI's Responses API."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ai_eval.replies.loose import (
    Json,
    as_count,
    as_object,
    as_objects,
    as_text,
    dig,
    parse_arguments,
    without,
)
from ai_eval.replies.openai_chat import read_tokens
from ai_eval.replies.reply import ModelReply, ToolRequest, build_reply, read_error
from ai_eval.replies.request import (
    ModelRequest,
    RequestMessage,
    content_text,
    prompt_messages,
    read_tool,
    schema_settings,
    system_messages,
)
from ai_eval.replies.wire_format import WireFormat, names_model

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def _read_tool_request(item: Json) -> ToolRequest | None:
    """Reads a call of a function, or of a tool that the provider runs itself, such as `web_search_call`."""
    kind = as_text(item.get("type"))
    if not kind.endswith("_call"):
        return None
    arguments: Any = next((item[key] for key in ("arguments", "input", "action") if key in item), {})
    name = as_text(item.get("name")) or kind.removesuffix("_call")
    return ToolRequest(
        name, parse_arguments(arguments), as_text(item.get("call_id") or item.get("id")) or None
    )


def _read_reply(body: Json) -> ModelReply | None:
    items = as_objects(body.get("output"))
    if body.get("object") != "response" and not any(item.get("type") == "message" for item in items):
        return None
    parts = [
        part for item in items if item.get("type") == "message" for part in as_objects(item.get("content"))
    ]
    thoughts = [
        as_text(part.get("text"))
        for item in items
        if item.get("type") == "reasoning"
        for part in as_objects(item.get("content")) or as_objects(item.get("summary"))
    ]
    has_failed = body.get("status") in ("failed", "cancelled")
    return build_reply(
        "".join(as_text(part.get("text")) for part in parts),
        "error" if has_failed else dig(body, "incomplete_details", "reason"),
        thinking="\n\n".join(thoughts),
        refusal="".join(as_text(part.get("refusal")) for part in parts),
        error=read_error(body),
        tool_requests=tuple(filter(None, map(_read_tool_request, items))),
        tokens=read_tokens(body.get("usage")),
        model=as_text(body.get("model")),
    )


def _join_events(events: Iterable[Json]) -> tuple[Json, bool]:
    body: Json = {}
    has_ended = False
    items: dict[int, Json] = {}
    texts: dict[int, list[str]] = defaultdict(list)
    for event in events:
        kind = event.get("type")
        index = as_count(event.get("output_index"))
        body = as_object(event.get("response")) or body
        has_ended = has_ended or kind in _LAST_EVENTS
        if kind == "response.output_item.done":
            items[index] = as_object(event.get("item"))
        elif kind == "response.output_text.delta":
            texts[index].append(as_text(event.get("delta")))
    if body.get("output") or not (body or items or texts):
        return body, has_ended
    # The last event, which holds the whole output, is missing.
    for index, pieces in texts.items():
        items.setdefault(index, {"type": "message", "content": [{"text": "".join(pieces)}]})
    return {**body, "object": "response", "output": [items[index] for index in sorted(items)]}, has_ended


def _read_item(item: Json) -> RequestMessage | None:
    if request := _read_tool_request(item):
        return RequestMessage("assistant", "", (request,))
    if as_text(item.get("type")).endswith("_call_output"):
        return RequestMessage("tool", content_text(item.get("output")), answers=as_text(item.get("call_id")))
    if "role" in item:
        return RequestMessage(as_text(item["role"]), content_text(item.get("content")))
    return None


def _read_request(body: Json) -> ModelRequest:
    items = as_objects(body.get("input"))
    messages = list(filter(None, map(_read_item, items))) if items else prompt_messages(body.get("input"))
    schema = dig(body, "text", "format", "schema")
    settings = without(body, "model", "input", "instructions", "tools")
    if schema is not None:
        text = settings.pop("text")
        settings |= without(text, "format") | schema_settings("text.format", text["format"])
    return ModelRequest(
        as_text(body.get("model")),
        [*system_messages(body.get("instructions")), *messages],
        [read_tool(tool) for tool in as_objects(body.get("tools"))],
        schema,
        settings,
    )


def _is_request(body: Json) -> bool:
    uses_stored_prompt = as_text(dig(body, "prompt", "id")).startswith("pmpt_")
    return uses_stored_prompt or (names_model(body) and isinstance(body.get("input"), str | list))


RESPONSES = WireFormat(
    name="openai-responses",
    path=re.compile(r"/responses$"),
    is_request=_is_request,
    read_request=_read_request,
    read_reply=_read_reply,
    join_events=_join_events,
)

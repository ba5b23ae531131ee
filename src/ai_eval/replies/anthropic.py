"""Anthropic's Messages API, also as Vertex AI serves it."""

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
from ai_eval.replies.openai_chat import has_messages
from ai_eval.replies.reply import ModelReply, Tokens, ToolRequest, build_reply
from ai_eval.replies.request import (
    ModelRequest,
    RequestMessage,
    content_text,
    read_tool,
    system_messages,
    turn_messages,
)
from ai_eval.replies.wire_format import WireFormat, names_model


def read_tokens(usage: Any) -> Tokens | None:
    """Reads Anthropic's `usage`, whose `input_tokens` leaves out what the cache gave or took."""
    usage = as_object(usage)
    cache_read = as_count(usage.get("cache_read_input_tokens"))
    cache_write = as_count(usage.get("cache_creation_input_tokens"))
    input_tokens = as_count(usage.get("input_tokens")) + cache_read + cache_write
    output_tokens = as_count(usage.get("output_tokens"))
    reasoning = as_count(dig(usage, "output_tokens_details", "thinking_tokens"))
    if not input_tokens and not output_tokens:
        return None
    return Tokens(input_tokens, output_tokens, cache_read, cache_write, reasoning)


def _is_kind(block: Json, ending: str) -> bool:
    """Returns whether a block's type ends so, as those of the tools that Anthropic runs itself do too."""
    return as_text(block.get("type")).endswith(ending)


def _tool_requests(blocks: list[Json]) -> tuple[ToolRequest, ...]:
    return tuple(
        ToolRequest(as_text(block.get("name")), block.get("input"), as_text(block.get("id")) or None)
        for block in blocks
        if _is_kind(block, "tool_use")
    )


def _read_reply(body: Json) -> ModelReply | None:
    if not isinstance(body.get("content"), list) or not (_is_kind(body, "message") or "stop_reason" in body):
        return None
    blocks = as_objects(body["content"])
    has_refused = body.get("stop_reason") == "refusal"
    return build_reply(
        "".join(as_text(block.get("text")) for block in blocks),
        body.get("stop_reason"),
        thinking="\n\n".join(filter(None, (as_text(block.get("thinking")) for block in blocks))),
        refusal=as_text(dig(body, "stop_details", "explanation")) if has_refused else "",
        tool_requests=_tool_requests(blocks),
        tokens=read_tokens(body.get("usage")),
        model=as_text(body.get("model")),
    )


def _join_events(events: Iterable[Json]) -> tuple[Json, bool]:
    body: Json = {}
    usage: Json = {}
    has_stopped = False
    blocks: dict[int, Json] = defaultdict(dict)
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    for event in events:
        kind = event.get("type")
        index = as_count(event.get("index"))
        delta = as_object(event.get("delta"))
        if kind == "message_start":
            body = {**as_object(event.get("message")), "type": "message"}
            usage = without(as_object(body.get("usage")))
        elif kind == "content_block_start":
            blocks[index] = dict(as_object(event.get("content_block")))
        elif kind == "content_block_delta":
            for key in delta.keys() & {"text", "thinking", "partial_json"}:
                pieces[index, key].append(as_text(delta[key]))
        elif kind == "message_delta":
            body |= delta
            usage |= without(as_object(event.get("usage")))  # These counts are totals, not increments.
        elif kind == "message_stop":
            has_stopped = True
    for (index, key), texts in pieces.items():
        text = "".join(texts)
        if key != "partial_json":
            blocks[index][key] = as_text(blocks[index].get(key)) + text
        elif text:
            blocks[index]["input"] = parse_arguments(text)
    content = [blocks[index] for index in sorted(blocks)]
    return {**body, "content": content, "usage": usage}, has_stopped or bool(body.get("stop_reason"))


def _read_turn(turn: Json) -> list[RequestMessage]:
    role = as_text(turn.get("role"))
    blocks = as_objects(turn.get("content"))
    if not blocks:
        return [RequestMessage(role, content_text(turn.get("content")))]
    results = [
        RequestMessage("tool", content_text(block.get("content")), answers=as_text(block.get("tool_use_id")))
        for block in blocks
        if _is_kind(block, "tool_result")
    ]
    others = ("tool_use", "tool_result", "thinking")
    parts = [block for block in blocks if not any(_is_kind(block, kind) for kind in others)]
    return turn_messages(role, parts, _tool_requests(blocks), results)


def _read_request(body: Json) -> ModelRequest:
    turns = [message for turn in as_objects(body.get("messages")) for message in _read_turn(turn)]
    settings = without(body, "model", "system", "messages", "tools", "output_config", "output_format")
    return ModelRequest(
        as_text(body.get("model")),
        [*system_messages(body.get("system")), *turns],
        [read_tool(tool) for tool in as_objects(body.get("tools"))],
        dig(body, "output_config", "format", "schema") or dig(body, "output_format", "schema"),
        settings | without(as_object(body.get("output_config")), "format"),
    )


MESSAGES = WireFormat(
    name="anthropic",
    path=re.compile(r"/v1/messages$|/anthropic/models/(?P<model>[^/]+):(?:rawPredict|streamRawPredict)$"),
    # Counting tokens takes the same request, but for `max_tokens`.
    is_request=lambda body: names_model(body) and has_messages(body) and "max_tokens" in body,
    read_request=_read_request,
    read_reply=_read_reply,
    join_events=_join_events,
)

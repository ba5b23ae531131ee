"""Google's Gemini API, also as Vertex AI serves it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ai_eval.replies.loose import Json, as_count, as_object, as_objects, as_text, dig, without
from ai_eval.replies.reply import ModelReply, Tokens, ToolRequest, build_reply, with_other_choices
from ai_eval.replies.request import (
    ModelRequest,
    RequestMessage,
    content_text,
    read_tool,
    system_messages,
    turn_messages,
    with_numbered_requests,
)
from ai_eval.replies.wire_format import WireFormat

_MODEL = r"/(?P<model>[^/:]+):"
_SCHEMA_KEYS = ("responseSchema", "responseJsonSchema")


def _camel(value: Any) -> Json:
    """Returns an object with its keys in camel case. The API takes snake case too, and its SDK gives that."""
    return {
        re.sub(r"_([a-z])", lambda letter: letter[1].upper(), key) if "_" in key else key: item
        for key, item in as_object(value).items()
        if item is not None and isinstance(key, str)
    }


def _parts(content: Any) -> list[Json]:
    parts = dig(content, "parts")
    return [_camel(part) for part in as_objects(parts if isinstance(parts, list) else [parts])]


def _tool_requests(parts: list[Json]) -> tuple[ToolRequest, ...]:
    calls = as_objects([part.get("functionCall") for part in parts])
    return tuple(
        ToolRequest(as_text(call.get("name")), call.get("args") or {}, as_text(call.get("id")) or None)
        for call in calls
    )


def _read_tokens(metadata: Any) -> Tokens | None:
    counts = defaultdict(int, {key: as_count(count) for key, count in _camel(metadata).items()})
    tokens = Tokens(
        input=counts["promptTokenCount"] + counts["toolUsePromptTokenCount"],
        output=counts["candidatesTokenCount"] + counts["thoughtsTokenCount"],
        cache_read=counts["cachedContentTokenCount"],
        reasoning=counts["thoughtsTokenCount"],
    )
    return tokens if tokens.input or tokens.output else None


def _read_candidate(candidate: Json) -> ModelReply:
    parts = _parts(candidate.get("content"))
    return build_reply(
        "".join(as_text(part.get("text")) for part in parts if not part.get("thought")),
        candidate.get("finishReason"),
        thinking="".join(as_text(part.get("text")) for part in parts if part.get("thought")),
        tool_requests=_tool_requests(parts),
    )


def _read_reply(body: Json) -> ModelReply | None:
    body = _camel(body)
    candidates = [_camel(candidate) for candidate in as_objects(body.get("candidates"))]
    if _camel(body.get("promptFeedback")).get("blockReason"):
        candidates = [{"finishReason": "SAFETY"}]
    if not candidates or not candidates[0].keys() & {"content", "finishReason"}:
        return None
    return with_other_choices(
        [_read_candidate(candidate) for candidate in candidates],
        tokens=_read_tokens(body.get("usageMetadata")),
        model=as_text(body.get("modelVersion")),
    )


def _join_events(events: Iterable[Json]) -> tuple[Json, bool]:
    body: Json = {}
    parts: dict[int, list[Json]] = defaultdict(list)
    reasons: dict[int, Any] = {}
    for event in events:
        body |= event
        for candidate in as_objects(event.get("candidates")):
            index = as_count(candidate.get("index"))
            parts[index] += _parts(candidate.get("content"))
            reasons[index] = candidate.get("finishReason") or reasons.get(index)
    candidates = [
        {"content": {"parts": parts[index]}, "finishReason": reasons[index]} for index in sorted(parts)
    ]
    return {**body, "candidates": candidates}, all(reasons.values())


def _read_turn(turn: Json) -> list[RequestMessage]:
    parts = _parts(turn)
    results = [
        RequestMessage(
            "tool",
            content_text(result.get("response")),
            answers=as_text(result.get("id") or result.get("name")),
        )
        for result in as_objects([part.get("functionResponse") for part in parts])
    ]
    shown = [
        part for part in parts if not any(map(part.get, ("thought", "functionCall", "functionResponse")))
    ]
    role = "assistant" if turn.get("role") == "model" else "user"
    return turn_messages(role, shown, _tool_requests(parts), results)


def _read_request(body: Json) -> ModelRequest:
    body = _camel(body)
    turns = as_objects(body.get("contents")) or as_objects([body.get("contents")])
    messages = [message for turn in turns for message in _read_turn(turn)]
    tools = [
        read_tool(declaration)
        for tool in as_objects(body.get("tools"))
        for declaration in as_objects(_camel(tool).get("functionDeclarations")) or [tool]
    ]
    config = _camel(body.get("generationConfig"))
    settings = without(body, "model", "contents", "systemInstruction", "tools", "generationConfig")
    return ModelRequest(
        as_text(body.get("model")),
        [*system_messages(_parts(body.get("systemInstruction"))), *with_numbered_requests(messages)],
        tools,
        next((config[key] for key in _SCHEMA_KEYS if key in config), None),
        settings | without(config, *_SCHEMA_KEYS),
    )


def _embedding_items(body: Json) -> list[Json]:
    """Returns what is to be embedded: in a batch, in Vertex AI's list of instances, or alone."""
    items = as_objects(body.get("requests") or body.get("instances")) or [body]
    return [item for item in items if "content" in item]


def _read_embedding_request(body: Json) -> ModelRequest:
    items = _embedding_items(body)
    texts = [content_text(_parts(item["content"]) or item["content"]) for item in items]
    settings = without({**body, **(items[0] if items else {})}, "model", "content", "requests", "instances")
    return ModelRequest(
        as_text(body.get("model")), [RequestMessage("user", t) for t in texts], settings=settings
    )


def _read_embeddings(body: Json) -> ModelReply | None:
    predictions = [prediction.get("embeddings") for prediction in as_objects(body.get("predictions"))]
    embeddings = as_objects([body.get("embedding"), *as_objects(body.get("embeddings")), *predictions])
    if not any("values" in embedding for embedding in embeddings):
        return None
    count = sum(as_count(dig(embedding, "statistics", "token_count")) for embedding in embeddings)
    return ModelReply(tokens=Tokens(count) if count else _read_tokens(body.get("usageMetadata")))


GENERATE = WireFormat(
    name="gemini",
    path=re.compile(rf"{_MODEL}(?:generateContent|streamGenerateContent)$"),
    is_request=lambda body: "contents" in body,
    read_request=_read_request,
    read_reply=_read_reply,
    join_events=_join_events,
    has_tool_ids=False,
)
EMBED = WireFormat(
    name="gemini-embeddings",
    path=re.compile(rf"(?:{_MODEL})(?:embedContent|batchEmbedContents|predict)$"),
    is_request=lambda body: "embed" in as_text(body.get("model")) and bool(_embedding_items(body)),
    read_request=_read_embedding_request,
    read_reply=_read_embeddings,
    is_embedding=True,
)

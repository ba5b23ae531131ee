"""Amazon Bedrock: `converse`, and `invoke`, whose bodies are in the format of the model's maker."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from msgspec.structs import replace

from ai_eval.replies import anthropic, openai_chat
from ai_eval.replies.loose import (
    Json,
    as_count,
    as_object,
    as_objects,
    as_text,
    dig,
    parse_arguments,
    parse_json,
    without,
)
from ai_eval.replies.reply import ModelReply, Tokens, ToolRequest, build_reply
from ai_eval.replies.request import (
    ModelRequest,
    RequestMessage,
    content_text,
    read_tool,
    system_messages,
    turn_messages,
)
from ai_eval.replies.wire_format import WireFormat

_METRICS = "amazon-bedrock-invocationMetrics"
# Where Meta, Amazon's Titan, Mistral, Cohere and older Anthropic models put their text and its ending.
_TEXT_KEYS = ("generation", "outputText", "text", "completion")
_REASON_KEYS = ("stop_reason", "completionReason", "finish_reason")


def _read_tokens(usage: Any) -> Tokens | None:
    """Reads counts named as `inputTokens` or as `inputTokenCount`. The input leaves out the cache's."""
    usage = as_object(usage)
    uncached, output, cache_read, cache_write = (
        as_count(usage.get(f"{name}Tokens") or usage.get(f"{name}TokenCount"))
        for name in ("input", "output", "cacheReadInput", "cacheWriteInput")
    )
    tokens = Tokens(uncached + cache_read + cache_write, output, cache_read, cache_write)
    return tokens if tokens.input or tokens.output else None


def tokens_in_headers(headers: Mapping[str, str]) -> Tokens | None:
    """Reads the counts in the headers of a reply to `invoke`. For some models they are nowhere else."""
    lowered = {name.lower(): value for name, value in headers.items()}
    return _read_tokens(
        {
            f"{name}Tokens": parse_json(lowered.get(f"x-amzn-bedrock-{name.lower()}-token-count", ""))
            for name in ("input", "output")
        }
    )


def _tool_requests(blocks: list[Json]) -> tuple[ToolRequest, ...]:
    return tuple(
        ToolRequest(as_text(use.get("name")), use.get("input"), as_text(use.get("toolUseId")) or None)
        for use in as_objects([block.get("toolUse") for block in blocks])
    )


def _read_reply(body: Json) -> ModelReply | None:
    message = dig(body, "output", "message")
    if not isinstance(message, dict):
        return None
    blocks = as_objects(message.get("content"))
    thoughts = [as_text(dig(block, "reasoningContent", "reasoningText", "text")) for block in blocks]
    return build_reply(
        "".join(as_text(block.get("text")) for block in blocks),
        body.get("stopReason"),
        thinking="".join(thoughts),
        tool_requests=_tool_requests(blocks),
        tokens=_read_tokens(body.get("usage")),
    )


def _join_events(events: Iterable[Json]) -> tuple[Json, bool]:
    body: Json = {}
    texts: list[str] = []
    thoughts: list[str] = []
    tool_uses: dict[int, Json] = {}
    inputs: dict[int, list[str]] = defaultdict(list)
    for event in events:
        body |= as_object(event.get("messageStop") or event.get("metadata"))
        index = as_count(
            dig(event.get("contentBlockStart") or event.get("contentBlockDelta"), "contentBlockIndex")
        )
        if tool_use := as_object(dig(event, "contentBlockStart", "start", "toolUse")):
            tool_uses[index] = tool_use
        if delta := as_object(dig(event, "contentBlockDelta", "delta")):
            inputs[index].append(as_text(dig(delta, "toolUse", "input")))
            texts.append(as_text(delta.get("text")))
            thoughts.append(as_text(dig(delta, "reasoningContent", "text")))
    thinking = {"reasoningText": {"text": "".join(thoughts)}}
    blocks: list[Json] = [{"text": "".join(texts), "reasoningContent": thinking}]
    for index, tool_use in tool_uses.items():
        blocks.append({"toolUse": {**tool_use, "input": parse_arguments("".join(inputs[index]) or "{}")}})
    return {**body, "output": {"message": {"content": blocks}}}, "stopReason" in body


def _read_turn(turn: Json) -> list[RequestMessage]:
    blocks = as_objects(turn.get("content"))
    results = [
        RequestMessage("tool", content_text(result.get("content")), answers=as_text(result.get("toolUseId")))
        for result in as_objects([block.get("toolResult") for block in blocks])
    ]
    parts = [block for block in blocks if not block.keys() & {"toolUse", "toolResult", "reasoningContent"}]
    return turn_messages(as_text(turn.get("role")), parts, _tool_requests(blocks), results)


def _read_request(body: Json) -> ModelRequest:
    turns = [message for turn in as_objects(body.get("messages")) for message in _read_turn(turn)]
    settings = without(body, "model", "system", "messages")
    for group in ("inferenceConfig", "toolConfig", "outputConfig"):
        settings |= as_object(settings.pop(group, None))
    tools = [read_tool(tool) for tool in as_objects(settings.pop("tools", None))]
    schema = parse_arguments(dig(settings.pop("textFormat", None), "structure", "jsonSchema", "schema"))
    messages = [*system_messages(body.get("system")), *turns]
    return ModelRequest(as_text(body.get("model")), messages, tools, schema, settings)


def _read_invoke_request(body: Json) -> ModelRequest:
    turns = as_objects(body.get("messages"))
    if not turns:
        return openai_chat.read_prompt_request(body)
    if "anthropic_version" in body:
        return anthropic.MESSAGES.read_request(body)
    has_untyped_blocks = any("type" not in block for block in as_objects(turns[0].get("content")))
    return _read_request(body) if has_untyped_blocks else openai_chat.CHAT.read_request(body)


def _plain_text_and_reason(body: Json) -> tuple[str | None, Any]:
    results = as_objects(body.get("results") or body.get("outputs") or body.get("generations"))
    result = results[0] if results else body
    text = next((result[key] for key in _TEXT_KEYS if isinstance(result.get(key), str)), None)
    return text, next(filter(None, map(result.get, _REASON_KEYS)), None)


def _read_invoke_reply(body: Json) -> ModelReply | None:
    reply = anthropic.MESSAGES.read_reply(body) or openai_chat.CHAT.read_reply(body) or _read_reply(body)
    if reply is None:
        text, reason = _plain_text_and_reason(body)
        if text is None:
            return None
        counts = {
            "inputTokens": body.get("prompt_token_count"),
            "outputTokens": body.get("generation_token_count"),
        }
        reply = build_reply(text, reason, tokens=_read_tokens(counts))
    return replace(reply, tokens=reply.tokens or _read_tokens(body.get(_METRICS)))


def _join_invoke_events(events: Iterable[Json]) -> tuple[Json, bool]:
    metrics = None

    def decoded_chunks() -> Iterator[Json]:
        nonlocal metrics
        for event in events:
            with suppress(ValueError):
                chunk = parse_json(base64.b64decode(as_text(dig(event, "chunk", "bytes"))))
                if isinstance(chunk, dict):
                    metrics = chunk.get(_METRICS)
                    yield chunk

    chunks = decoded_chunks()
    first = next(chunks, None)
    if first is None:
        return {}, False
    if first.get("type") == "message_start":
        join = anthropic.MESSAGES.join_events
    elif "choices" in first:
        join = openai_chat.CHAT.join_events
    else:
        join = _join_events if "messageStart" in first else _join_plain_chunks
    body, has_ended = join(chain([first], chunks))
    return {**body, _METRICS: metrics}, has_ended or bool(metrics)


def _join_plain_chunks(chunks: Iterable[Json]) -> tuple[Json, bool]:
    texts, reasons = zip(*map(_plain_text_and_reason, chunks), strict=True)
    return {"text": "".join(filter(None, texts)), "stop_reason": reasons[-1]}, bool(reasons[-1])


def _is_embedding_request(body: Json) -> bool:
    return "embed" in as_text(body.get("model")) and bool(body.keys() & {"inputText", "texts"})


def _is_invoke_request(body: Json) -> bool:
    # An id names the model's maker before a dot, or is an ARN. An app's own route is unlikely to do either.
    is_model_id = bool(re.match(r"arn:|[a-z][\w-]*\.[a-z]", as_text(body.get("model"))))
    return is_model_id and (openai_chat.has_messages(body) or bool(body.keys() & {"prompt", "inputText"}))


def _read_embeddings(body: Json) -> ModelReply | None:
    if not body.keys() & {"embedding", "embeddings", "embeddingsByType"}:
        return None
    return ModelReply(tokens=_read_tokens({"inputTokens": body.get("inputTextTokenCount")}))


CONVERSE = WireFormat(
    name="bedrock-converse",
    path=re.compile(r"/model/(?P<model>[^/]+)/converse(?:-stream)?$"),
    is_request=lambda body: openai_chat.has_messages(body) or "promptVariables" in body,
    read_request=_read_request,
    read_reply=_read_reply,
    join_events=_join_events,
)
EMBED = WireFormat(
    name="bedrock-embeddings",
    path=re.compile(r"/model/(?P<model>[^/]+)/invoke$"),
    is_request=_is_embedding_request,
    read_request=openai_chat.read_prompt_request,
    read_reply=_read_embeddings,
    is_embedding=True,
)
INVOKE = WireFormat(
    name="bedrock-invoke",
    path=re.compile(r"/model/(?P<model>[^/]+)/invoke(?:-with-response-stream)?$"),
    is_request=_is_invoke_request,
    read_request=_read_invoke_request,
    read_reply=_read_invoke_reply,
    join_events=_join_invoke_events,
)

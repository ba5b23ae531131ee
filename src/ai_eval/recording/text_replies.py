"""Makes the reply, in a call's wire format, of a model that says a given text and nothing else."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from ai_eval.replies.formats import WireCall
from ai_eval.trial.http_reply import HttpReply, decode_reply

Json = dict[str, Any]
_NO_TOKENS = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
_Writer = Callable[[str, WireCall], tuple[Json, list[Json]]]
"""Takes the text and the call, and returns the whole reply and the events in which it would be streamed."""


def reply_saying(text: str, call: WireCall, url: str) -> HttpReply:
    """Returns the reply, as a stream if the call asks for one. Raises `ValueError` for an unknown format."""
    name = call.format.name
    if name not in _WRITERS:
        raise ValueError(f"text can't stand for a reply in the format {name}; give the reply's JSON")
    whole, events = _WRITERS[name](text, call)
    if name == "bedrock-converse" and url.endswith("-stream"):
        headers = {"content-type": "application/vnd.amazon.eventstream"}
        return decode_reply({"headers": headers, "aws_events": list(map(_aws_event, events))})
    if name != "ollama" and (call.body.get("stream") or "alt=sse" in url):
        ending = "data: [DONE]\n\n" if name in ("openai-chat", "openai-completions") else ""
        stream = "".join(_server_sent_events(events)) + ending
        return HttpReply({"content-type": "text/event-stream"}, stream.encode())
    value = [whole] if "streamGenerateContent" in url else whole
    return HttpReply({"content-type": "application/json"}, json.dumps(value).encode() + b"\n")


def _server_sent_events(events: list[Json]) -> Iterator[str]:
    for event in events:
        name = f"event: {event['type']}\n" if "type" in event else ""
        yield f"{name}data: {json.dumps(event)}\n\n"


def _aws_event(event: Json) -> str:
    ((name, payload),) = event.items()
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = "".join(f"{len(key):c}{key}\x07\0{len(value):c}{value}" for key, value in fields.items())
    return f"{len(headers)} {headers}{json.dumps(payload)}"


def _openai_chat(text: str, call: WireCall) -> tuple[Json, list[Json]]:
    head = {"id": "override", "created": 0, "model": call.model, "usage": _NO_TOKENS}
    message = {"role": "assistant", "content": text}
    choice = {"index": 0, "finish_reason": "stop"}
    return (
        {**head, "object": "chat.completion", "choices": [{**choice, "message": message}]},
        [{**head, "object": "chat.completion.chunk", "choices": [{**choice, "delta": message}]}],
    )


def _openai_completion(text: str, call: WireCall) -> tuple[Json, list[Json]]:
    choice = {"index": 0, "finish_reason": "stop", "text": text}
    whole = {"id": "override", "created": 0, "model": call.model, "object": "text_completion"}
    whole |= {"choices": [choice], "usage": _NO_TOKENS}
    return whole, [whole]


def _openai_response(text: str, call: WireCall) -> tuple[Json, list[Json]]:
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {
        "type": "message",
        "id": "override",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }
    whole = {
        **{"id": "override", "object": "response", "created_at": 0, "model": call.model},
        **{"status": "completed", "output": [item]},
        **{"parallel_tool_calls": True, "tool_choice": "auto", "tools": []},
    }
    place = {"output_index": 0, "item_id": "override", "content_index": 0}
    events: list[Json] = [
        {"type": "response.created", "response": {**whole, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
        {"type": "response.content_part.added", **place, "part": {**part, "text": ""}},
        {"type": "response.output_text.delta", **place, "delta": text, "logprobs": []},
        {"type": "response.output_text.done", **place, "text": text, "logprobs": []},
        {"type": "response.content_part.done", **place, "part": part},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [{**event, "sequence_number": number} for number, event in enumerate(events)]


def _anthropic(text: str, call: WireCall) -> tuple[Json, list[Json]]:
    usage = {"input_tokens": 0, "output_tokens": 0}
    head = {"id": "override", "type": "message", "role": "assistant", "model": call.model, "usage": usage}
    events: list[Json] = [
        {"type": "message_start", "message": {**head, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]
    return {**head, "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}, events


def _gemini(text: str, call: WireCall) -> tuple[Json, list[Json]]:
    whole = {
        "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}]
    }
    return whole, [whole]


def _bedrock_converse(text: str, call: WireCall) -> tuple[Json, list[Json]]:
    stop = {"stopReason": "end_turn"}
    metadata = {"usage": {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0}, "metrics": {"latencyMs": 0}}
    events: list[Json] = [
        {"messageStart": {"role": "assistant"}},
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": text}}},
        {"contentBlockStop": {"contentBlockIndex": 0}},
        {"messageStop": stop},
        {"metadata": metadata},
    ]
    return {
        "output": {"message": {"role": "assistant", "content": [{"text": text}]}},
        **stop,
        **metadata,
    }, events


def _ollama(text: str, call: WireCall) -> tuple[Json, list[Json]]:
    """Returns no events, as a stream of one line is the same as the whole reply."""
    said = (
        {"message": {"role": "assistant", "content": text}} if "messages" in call.body else {"response": text}
    )
    return {"model": call.model, **said, "done": True, "done_reason": "stop"}, []


_WRITERS: dict[str, _Writer] = {
    "openai-chat": _openai_chat,
    "openai-completions": _openai_completion,
    "openai-responses": _openai_response,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock-converse": _bedrock_converse,
    "ollama": _ollama,
}

"""Anthropic's format."""

import json

from support.providers.script import OVERLOADED, Fails, Response, event_stream, halves

_ERROR_TYPES = {
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    500: "api_error",
}


def error(fails):
    kind = fails.code or _ERROR_TYPES.get(fails.status, "invalid_request_error")
    body = {"type": "error", "error": {"type": kind, "message": fails.message}}
    return Response(fails.status, body, fails.headers)


def message(says):
    content = [{"type": "thinking", "thinking": says.thinking, "signature": "c2ln"}] if says.thinking else []
    content += [{"type": "text", "text": says.text}] if says.text else []
    content += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.args} for call in says.calls
    ]
    reasons = {"length": "max_tokens", "filter": "refusal", "refusal": "refusal"}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": says.model,
        "content": content,
        "stop_reason": reasons.get(says.ending, "tool_use" if says.calls else "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": says.uncached_input,
            "output_tokens": says.output,
            "cache_read_input_tokens": says.cache_read,
            "cache_creation_input_tokens": says.cache_write,
        },
    }


def events(says):
    whole = message(says)
    start = {**whole, "content": [], "stop_reason": None, "usage": {**whole["usage"], "output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    yield {"type": "ping"}
    for index, block in enumerate(whole["content"]):
        kind = block["type"]
        if kind == "tool_use":
            empty = {"input": {}}
            pieces = halves(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        else:
            empty = {kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in halves(block[kind])]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    if says.ending == "error":
        yield {"type": "error", "error": {"type": "overloaded_error", "message": OVERLOADED}}
        return
    delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": says.output}}
    yield {"type": "message_stop"}


def messages(says, request, path, provider):
    if request.get("stream"):
        return event_stream(events(says), named=True)
    if says.ending == "error":
        return error(Fails(529, OVERLOADED, "overloaded_error"))
    return Response(body=message(says))

"""Bedrock's formats."""

import base64
import json
import struct
import zlib

from support.providers import anthropic
from support.providers.script import OVERLOADED, Fails, Response, halves

_EXCEPTIONS = {
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


def error(fails):
    name = fails.code or _EXCEPTIONS.get(fails.status, "ValidationException")
    return Response(fails.status, {"message": fails.message}, {"x-amzn-ErrorType": name, **fails.headers})


def _frame(name, payload):
    kind = "exception" if name.endswith("Exception") else "event"
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    content = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(content), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + content
    return frame + struct.pack(">I", zlib.crc32(frame))


def _stream(events):
    frames = (_frame(name, payload) for name, payload in events)
    return Response(body=frames, headers={"Content-Type": "application/vnd.amazon.eventstream"})


def _blocks(says):
    """Each block whole, with the start and the deltas in which it is streamed."""
    if says.thinking:
        deltas = [{"reasoningContent": {"text": piece}} for piece in halves(says.thinking)]
        yield {"reasoningContent": {"reasoningText": {"text": says.thinking}}}, None, deltas
    if says.text:
        yield {"text": says.text}, None, [{"text": piece} for piece in halves(says.text)]
    for call in says.calls:
        use = {"toolUseId": call.id, "name": call.name}
        deltas = [{"toolUse": {"input": piece}} for piece in halves(json.dumps(call.args))]
        yield {"toolUse": {**use, "input": call.args}}, {"toolUse": use}, deltas


def _converse_events(says, stop, metadata):
    yield "messageStart", {"role": "assistant"}
    for index, (_, start, deltas) in enumerate(_blocks(says)):
        place = {"contentBlockIndex": index}
        if start:
            yield "contentBlockStart", {**place, "start": start}
        yield from (("contentBlockDelta", {**place, "delta": delta}) for delta in deltas)
        yield "contentBlockStop", place
    if says.ending == "error":
        yield "serviceUnavailableException", {"message": OVERLOADED}
    else:
        yield from (("messageStop", stop), ("metadata", metadata))


def converse(says, request, path, provider):
    reasons = {"length": "max_tokens", "filter": "content_filtered", "refusal": "guardrail_intervened"}
    stop = {"stopReason": reasons.get(says.ending, "tool_use" if says.calls else "end_turn")}
    usage = {
        "inputTokens": says.uncached_input,
        "outputTokens": says.output,
        "totalTokens": says.input + says.output,
        "cacheReadInputTokens": says.cache_read,
        "cacheWriteInputTokens": says.cache_write,
    }
    metadata = {"usage": usage, "metrics": {"latencyMs": 1}}
    if path.endswith("-stream"):
        return _stream(_converse_events(says, stop, metadata))
    if says.ending == "error":
        return error(Fails(503, OVERLOADED))
    message = {"role": "assistant", "content": [block for block, _, _ in _blocks(says)]}
    return Response(body={"output": {"message": message}, **stop, **metadata})


def _chunk(event):
    if event.get("type") == "error":
        return "serviceUnavailableException", {"message": OVERLOADED}
    return "chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}


def invoke(says, request, path, provider):
    """Answers as an embedding model, as Claude or, for a bare prompt, as Mistral, which gives no usage."""
    if "embed" in path:
        return Response(body={"embedding": says.vector, "inputTextTokenCount": says.input})
    if "anthropic_version" in request:
        whole, events = anthropic.message(says), list(anthropic.events(says))
    else:
        reason = "length" if says.ending == "length" else "stop"
        whole = {"outputs": [{"text": says.text, "stop_reason": reason}]}
        events = [{"outputs": [{"text": piece, "stop_reason": None}]} for piece in halves(says.text)]
        events.append({"outputs": [{"text": "", "stop_reason": reason}]})
    if path.endswith("-stream"):
        metrics = {"inputTokenCount": says.uncached_input, "outputTokenCount": says.output}
        events[-1]["amazon-bedrock-invocationMetrics"] = metrics
        return _stream(map(_chunk, events))
    if says.ending == "error":
        return error(Fails(503, OVERLOADED))
    counts = {"Input": says.uncached_input, "Output": says.output}
    return Response(
        body=whole, headers={f"X-Amzn-Bedrock-{side}-Token-Count": n for side, n in counts.items()}
    )

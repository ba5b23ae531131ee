"""Gemini's format."""

from support.providers.script import OVERLOADED, Fails, Response, event_stream, halves

_STATUSES = {403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


def error(fails):
    status = fails.code or _STATUSES.get(fails.status, "INVALID_ARGUMENT")
    body = {"error": {"code": fails.status, "message": fails.message, "status": status}}
    return Response(fails.status, body, fails.headers)


def _body(says, parts, is_last):
    body = {"modelVersion": says.model, "usageMetadata": {"promptTokenCount": says.input}}
    if says.ending == "refusal":  # Gemini has no refusal of the model's own. It blocks the prompt.
        return {**body, "promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}
    candidate = {"index": 0, **({"content": {"role": "model", "parts": parts}} if parts else {})}
    if is_last:
        candidate["finishReason"] = {"length": "MAX_TOKENS", "filter": "SAFETY"}.get(says.ending, "STOP")
        body["usageMetadata"] |= {
            "candidatesTokenCount": says.output - says.reasoning,
            "thoughtsTokenCount": says.reasoning,
            "cachedContentTokenCount": says.cache_read,
            "totalTokenCount": says.input + says.output,
        }
    return {**body, "candidates": [candidate]}


def generate(says, request, path, provider):
    is_stream = ":stream" in path
    cut = halves if is_stream else lambda text: [text] if text else []
    parts = [{"text": piece, "thought": True} for piece in cut(says.thinking)]
    parts += [{"text": piece} for piece in cut(says.text)]
    parts += [{"functionCall": {"name": call.name, "args": call.args}} for call in says.calls]
    overloaded = error(Fails(503, OVERLOADED))
    if not is_stream:
        return overloaded if says.ending == "error" else Response(body=_body(says, parts, True))
    if says.ending == "error":
        return event_stream([*(_body(says, [part], False) for part in parts), overloaded.body])
    return event_stream([*(_body(says, [part], False) for part in parts[:-1]), _body(says, parts[-1:], True)])


def embeddings(says, request, path, provider):
    embedding = {"values": says.vector}
    if "requests" in request:
        return Response(body={"embeddings": [embedding] * len(request["requests"])})
    return Response(body={"embedding": embedding})

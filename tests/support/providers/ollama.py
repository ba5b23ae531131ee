"""Ollama's own format."""

import json

from support.providers.script import OVERLOADED, Fails, Response, halves


def error(fails):
    return Response(fails.status, {"error": fails.message}, fails.headers)


def chat(says, request, path, provider):
    def line(content="", thinking="", calls=(), **fields):
        thought = {"thinking": thinking} if thinking else {}
        head = {"model": says.model, "created_at": "2025-01-01T00:00:00Z", "done": False, **fields}
        if path.endswith("/generate"):
            return {**head, "response": content, **thought}
        message = {"role": "assistant", "content": content, **thought}
        if calls:
            message["tool_calls"] = [
                {"function": {"name": call.name, "arguments": call.args}} for call in calls
            ]
        return {**head, "message": message}

    reason = "length" if says.ending == "length" else "stop"
    end = {"done": True, "done_reason": reason, "prompt_eval_count": says.input, "eval_count": says.output}
    if request.get("stream") is False:
        if says.ending == "error":
            return error(Fails(500, OVERLOADED))
        return Response(body=line(says.text, says.thinking, says.calls, **end))
    lines = [line(thinking=piece) for piece in halves(says.thinking)]
    lines += [line(piece) for piece in halves(says.text)]
    lines += [line(calls=[call]) for call in says.calls]
    lines.append({"error": OVERLOADED} if says.ending == "error" else line(**end))
    body = (json.dumps(each).encode() + b"\n" for each in lines)
    return Response(body=body, headers={"Content-Type": "application/x-ndjson"})


def embeddings(says, request, path, provider):
    texts = request["input"] if isinstance(request["input"], list) else [request["input"]]
    vectors = [says.vector] * len(texts)
    return Response(body={"model": request["model"], "embeddings": vectors, "prompt_eval_count": says.input})

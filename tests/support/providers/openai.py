"""OpenAI's formats, and what each provider that serves them does in its own way."""

import json
import re

from support.providers.script import OVERLOADED, Fails, Response, event_stream, halves

_THINKING_FIELDS = {"openrouter": "reasoning", "deepseek": "reasoning_content", "xai": "reasoning_content"}
_SERVER_ERROR = {"message": OVERLOADED, "type": "server_error", "code": "server_error"}


def error(fails):
    body = {"message": fails.message, "type": "invalid_request_error", "param": None, "code": fails.code}
    return Response(fails.status, {"error": body}, fails.headers)


def objection(provider, path, request):
    """Why this provider would not take the request, if it would not."""
    model = request.get("model", "")
    if provider in ("openai", "azure") and path.endswith("/chat/completions"):
        if re.search("-pro|codex", model):
            return Fails(404, "This model is only supported in v1/responses and not in v1/chat/completions.")
        if re.match(r"o\d|gpt-5", model) and "max_tokens" in request:
            message = (
                "Unsupported parameter: 'max_tokens' is not supported with this model. "
                "Use 'max_completion_tokens' instead."
            )
            return Fails(400, message, "unsupported_parameter")
    if provider == "deepseek" and request.get("response_format", {}).get("type") == "json_schema":
        return Fails(400, "This response_format type is unavailable now", "invalid_request_error")
    return None


def _usage(says, provider):
    usage = {"prompt_tokens": says.input, "completion_tokens": says.output}
    usage["total_tokens"] = says.input + says.output
    if says.reasoning:
        usage["completion_tokens_details"] = {"reasoning_tokens": says.reasoning}
    if provider == "xai":
        usage["completion_tokens"] -= says.reasoning
    if provider == "deepseek":
        usage["prompt_cache_hit_tokens"] = says.cache_read
    elif says.cache_read or says.cache_write:
        details = {"cached_tokens": says.cache_read, "cache_write_tokens": says.cache_write}
        usage["prompt_tokens_details"] = details
    return usage


def _message(says, provider):
    if says.ending == "refusal":
        return {"content": None, "refusal": says.text}
    message = {"content": says.text or (None if says.calls or says.ending == "filter" else "")}
    if says.thinking and provider in ("local", "local-template"):
        opening = "<think>" if provider == "local" else ""
        closing = "" if says.ending == "length" and not says.text else "</think>\n\n"
        message["content"] = opening + says.thinking + closing + says.text
    elif says.thinking and provider not in ("openai", "azure"):
        message[_THINKING_FIELDS.get(provider, "reasoning_content")] = says.thinking
    if says.calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.args)},
            }
            for call in says.calls
        ]
    return message


def _finish_reason(says):
    reasons = {"length": "length", "filter": "content_filter", "error": "error"}
    return reasons.get(says.ending, "tool_calls" if says.calls else "stop")


def _deltas(message):
    yield {"role": "assistant"}
    for key in ("reasoning", "reasoning_content", "content", "refusal"):
        yield from ({key: piece} for piece in halves(message.get(key) or ""))
    for index, call in enumerate(message.get("tool_calls", [])):
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        for piece in halves(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def chat_events(says, provider, with_usage):
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": says.model}
    if provider == "azure":
        yield {**head, "id": "", "model": "", "choices": [], "prompt_filter_results": []}
    if provider == "openrouter":
        yield b": OPENROUTER PROCESSING\n\n"
    for delta in _deltas(_message(says, provider)):
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    if says.ending == "error":
        yield {"error": _SERVER_ERROR}
        return
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": _finish_reason(says)}]}
    if with_usage:
        yield {**head, "choices": [], "usage": _usage(says, provider)}
    yield "[DONE]"


def chat(says, request, path, provider):
    if provider == "azure" and says.ending == "filter":
        return error(
            Fails(400, "The response was filtered by the content management policy.", "content_filter")
        )
    if request.get("stream"):
        with_usage = (request.get("stream_options") or {}).get("include_usage")
        return event_stream(chat_events(says, provider, with_usage))
    if says.ending == "error" and not says.text:
        return Response(body={"error": {"message": OVERLOADED, "code": 502}})
    message = {"role": "assistant", **_message(says, provider)}
    choice = {"index": 0, "finish_reason": _finish_reason(says), "message": message}
    if says.ending == "error":
        choice["error"] = {"message": OVERLOADED, "code": 502}
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": says.model}
    return Response(body={**head, "choices": [choice], "usage": _usage(says, provider)})


def completions(says, request, path, provider):
    head = {"id": "cmpl-1", "object": "text_completion", "created": 1, "model": says.model}

    def body(text, reason):
        return {**head, "choices": [{"index": 0, "text": text, "finish_reason": reason}]}

    usage = {"usage": _usage(says, provider)}
    if request.get("stream"):
        pieces = [body(piece, None) for piece in halves(says.text)]
        return event_stream([*pieces, body("", _finish_reason(says)) | usage, "[DONE]"])
    return Response(body=body(says.text, _finish_reason(says)) | usage)


def embeddings(says, request, path, provider):
    texts = request["input"] if isinstance(request["input"], list) else [request["input"]]
    data = [{"object": "embedding", "index": index, "embedding": says.vector} for index in range(len(texts))]
    usage = {"prompt_tokens": says.input, "total_tokens": says.input}
    return Response(body={"object": "list", "data": data, "model": request["model"], "usage": usage})


def _output_items(says):
    if says.thinking:
        yield {
            "type": "reasoning",
            "id": "rs_1",
            "summary": [{"type": "summary_text", "text": says.thinking}],
        }
    if says.text:
        part = {"type": "output_text", "text": says.text, "annotations": []}
        if says.ending == "refusal":
            part = {"type": "refusal", "refusal": says.text}
        yield {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [part],
        }
    for call in says.calls:
        item = {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id, "status": "completed"}
        yield {**item, "name": call.name, "arguments": json.dumps(call.args)}


def _response_events(response):
    started = {**response, "status": "in_progress", "output": [], "usage": None, "error": None}
    yield {"type": "response.created", "response": {**started, "incomplete_details": None}}
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {key: type(item[key])() for key in ("content", "arguments") if key in item}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        for part in item.get("content", []):
            key = "text" if "text" in part else "refusal"
            place |= {"content_index": 0}
            extra = {"logprobs": []} if key == "text" else {}
            yield {"type": "response.content_part.added", **place, "part": {**part, key: ""}}
            for piece in halves(part[key]):
                yield {"type": f"response.{part['type']}.delta", **place, "delta": piece, **extra}
            yield {"type": f"response.{part['type']}.done", **place, key: part[key], **extra}
            yield {"type": "response.content_part.done", **place, "part": part}
        for piece in halves(item.get("arguments", "")):
            yield {"type": "response.function_call_arguments.delta", **place, "delta": piece}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def responses(says, request, path, provider):
    reason = {"length": "max_output_tokens", "filter": "content_filter"}.get(says.ending)
    response = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": says.model,
        "status": "failed" if says.ending == "error" else "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "error": {"code": "server_error", "message": OVERLOADED} if says.ending == "error" else None,
        "output": list(_output_items(says)),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": says.input,
            "input_tokens_details": {
                "cached_tokens": says.cache_read,
                "cache_write_tokens": says.cache_write,
            },
            "output_tokens": says.output,
            "output_tokens_details": {"reasoning_tokens": says.reasoning},
            "total_tokens": says.input + says.output,
        },
    }
    if not request.get("stream"):
        return Response(body=response)
    events = ({**event, "sequence_number": number} for number, event in enumerate(_response_events(response)))
    return event_stream(events, named=True)

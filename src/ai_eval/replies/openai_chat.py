"""OpenAI's chat completions, text completions and embeddings, which most other providers serve too."""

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
from ai_eval.replies.reply import ModelReply, Tokens, ToolRequest, build_reply, read_error, with_other_choices
from ai_eval.replies.request import (
    ModelRequest,
    RequestMessage,
    content_text,
    prompt_messages,
    read_tool,
    schema_settings,
)
from ai_eval.replies.streams import DONE
from ai_eval.replies.wire_format import WireFormat, names_model

_AZURE_DEPLOYMENT = r"(?:/deployments/(?P<model>[^/]+))?"


def read_tokens(usage: Any) -> Tokens | None:
    """Reads the `usage` of chat completions or of the Responses API."""
    usage = as_object(usage)
    input_name, output_name = ("prompt", "completion") if "prompt_tokens" in usage else ("input", "output")
    input_tokens = as_count(usage.get(f"{input_name}_tokens"))
    output_tokens = as_count(usage.get(f"{output_name}_tokens"))
    if not input_tokens and not output_tokens:
        return None
    details = as_object(usage.get(f"{input_name}_tokens_details"))
    cache_read = as_count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"))
    cache_write = as_count(details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens"))
    reasoning = as_count(dig(usage, f"{output_name}_tokens_details", "reasoning_tokens"))
    # xAI leaves reasoning out of the output tokens. So does Gemini, which shows it only in the total.
    uncounted = as_count(usage.get("total_tokens")) - input_tokens - output_tokens
    if uncounted > 0 and (uncounted == reasoning or not (reasoning or cache_read or cache_write)):
        reasoning = uncounted
        output_tokens += uncounted
    return Tokens(input_tokens, output_tokens, cache_read, cache_write, reasoning)


def read_tool_requests(message: Json) -> tuple[ToolRequest, ...]:
    """Reads the tool calls in a message of this format, of Ollama's or of LangChain's."""
    requests = []
    for call in as_objects(message.get("tool_calls")) or as_objects([message.get("function_call")]):
        function = as_object(call.get("function") or call.get("custom")) or call
        arguments = next((function[key] for key in ("arguments", "args", "input") if key in function), None)
        call_id = as_text(call.get("id")) or None
        requests.append(ToolRequest(as_text(function.get("name")), parse_arguments(arguments), call_id))
    return tuple(requests)


def _texts_in(message: Json) -> tuple[str, str]:
    """Returns the text and the thinking in a message or a delta. Mistral gives both as parts."""
    content = message.get("content")
    if isinstance(content, str) and "reasoning" not in message and "reasoning_content" not in message:
        return content, ""  # Nearly each piece of a stream is of this kind.
    parts = as_objects(content)
    text = as_text(content) or "".join(as_text(part.get("text")) for part in parts)
    thinking = as_text(message.get("reasoning_content")) or as_text(message.get("reasoning"))
    return text, thinking or "".join(content_text(part.get("thinking")) for part in parts)


def _read_choice(choice: Json) -> ModelReply:
    message = as_object(choice.get("message"))
    text, thinking = _texts_in(message)
    return build_reply(
        text or as_text(choice.get("text")) or as_text(dig(message, "audio", "transcript")),
        choice.get("finish_reason"),
        thinking=thinking,
        refusal=as_text(message.get("refusal")),
        error=read_error(choice),
        tool_requests=read_tool_requests(message),
    )


def _read_reply(body: Json) -> ModelReply | None:
    choices = as_objects(body.get("choices"))
    if not choices or not choices[0].keys() & {"message", "text", "finish_reason", "error"}:
        return None
    return with_other_choices(
        [_read_choice(choice) for choice in choices],
        tokens=read_tokens(body.get("usage")),
        model=as_text(body.get("model")),
        fingerprint=as_text(body.get("system_fingerprint")),
    )


def _join_events(events: Iterable[Json]) -> tuple[Json, bool]:
    body: Json = {}
    is_done = False
    choices_by_index: dict[int, _StreamedChoice] = defaultdict(_StreamedChoice)
    for event in events:
        is_done = is_done or event == DONE
        for key in "model", "system_fingerprint", "usage":
            if event.get(key):
                body[key] = event[key]
        if "x_groq" in event and (usage := dig(event, "x_groq", "usage")):
            body["usage"] = usage
        for piece in as_objects(event.get("choices")):
            choices_by_index[as_count(piece["index"]) if piece.get("index") else 0].add(piece)
    choices = [choices_by_index[index].joined() for index in sorted(choices_by_index)]
    return {**body, "choices": choices}, is_done or all(choice["finish_reason"] for choice in choices)


class _StreamedChoice:
    """Gathers the pieces of one choice."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._thoughts: list[str] = []
        self._refusals: list[str] = []
        self._tool_calls: list[Json] = []
        self._latest_call_by_index: dict[int, Json] = {}
        self._ending: Json = {"finish_reason": None}

    def add(self, piece: Json) -> None:
        delta = as_object(piece.get("delta")) or {"content": piece.get("text")}
        text, thought = _texts_in(delta)
        self._texts.append(text)
        if thought:
            self._thoughts.append(thought)
        if "refusal" in delta:
            self._refusals.append(as_text(delta["refusal"]))
        if "tool_calls" in delta:
            for call_piece in as_objects(delta["tool_calls"]):
                self._add_to_tool_call(call_piece)
        for key in "finish_reason", "error":
            if piece.get(key):
                self._ending[key] = piece[key]

    def _add_to_tool_call(self, piece: Json) -> None:
        index = as_count(piece.get("index"))
        call = self._latest_call_by_index.get(index)
        # Some servers give every call the index 0, and only a new id shows that another has begun.
        if call is None or (piece.get("id") and piece["id"] != call["id"]):
            call = self._latest_call_by_index[index] = {"id": piece.get("id"), "name": "", "arguments": []}
            self._tool_calls.append(call)
        call["name"] = call["name"] or dig(piece, "function", "name")
        call["arguments"].append(as_text(dig(piece, "function", "arguments")))

    def joined(self) -> Json:
        """Returns the choice as a whole reply would have it."""
        message = {
            "content": "".join(self._texts),
            "reasoning": "".join(self._thoughts),
            "refusal": "".join(self._refusals),
            "tool_calls": [{**call, "arguments": "".join(call["arguments"])} for call in self._tool_calls],
        }
        return {"message": message, **self._ending}


def read_message(message: Json) -> RequestMessage:
    """Reads a message of a request in this format, or in Ollama's."""
    images = message.get("images")
    text = content_text(message.get("content"))
    if images:
        text = content_text([text, {"type": "images", "images": images}])
    answers = as_text(message.get("tool_call_id") or message.get("tool_name")) or None
    return RequestMessage(as_text(message.get("role")), text, read_tool_requests(message), answers)


def _read_chat_request(body: Json) -> ModelRequest:
    schema = dig(body, "response_format", "json_schema", "schema")
    settings = without(body, "model", "messages", "tools")
    if schema is not None:
        settings |= schema_settings("json_schema", settings.pop("response_format")["json_schema"])
    return ModelRequest(
        as_text(body.get("model")),
        [read_message(message) for message in as_objects(body.get("messages"))],
        [read_tool(tool) for tool in as_objects(body.get("tools"))],
        schema,
        settings,
    )


def read_prompt_request(body: Json) -> ModelRequest:
    """Reads a request that holds a bare prompt, or texts to embed."""
    key = next((key for key in ("prompt", "input", "inputText", "texts") if key in body), "prompt")
    messages = prompt_messages(body.get(key))
    return ModelRequest(as_text(body.get("model")), messages, settings=without(body, "model", key))


def _read_embeddings(body: Json) -> ModelReply | None:
    if not any("embedding" in item for item in as_objects(body.get("data"))):
        return None
    usage = as_object(body.get("usage"))
    count = as_count(usage.get("prompt_tokens") or usage.get("total_tokens"))
    return ModelReply(tokens=Tokens(count) if count else None, model=as_text(body.get("model")))


def has_messages(body: Json) -> bool:
    """Returns whether a request holds a list of messages with roles."""
    return any("role" in message for message in as_objects(body.get("messages")))


CHAT = WireFormat(
    name="openai-chat",
    path=re.compile(rf"{_AZURE_DEPLOYMENT}/chat/completions$"),
    is_request=has_messages,
    read_request=_read_chat_request,
    read_reply=_read_reply,
    join_events=_join_events,
)
COMPLETIONS = WireFormat(
    name="openai-completions",
    path=re.compile(rf"{_AZURE_DEPLOYMENT}/completions$"),
    is_request=lambda body: names_model(body) and "prompt" in body,
    read_request=read_prompt_request,
    read_reply=_read_reply,
    join_events=_join_events,
)
EMBEDDINGS = WireFormat(
    name="openai-embeddings",
    path=re.compile(rf"{_AZURE_DEPLOYMENT}/embeddings$"),
    is_request=lambda body: names_model(body) and "input" in body,
    read_request=read_prompt_request,
    read_reply=_read_embeddings,
    is_embedding=True,
)

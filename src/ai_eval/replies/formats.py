"""The table of wire formats. A model call is known by its path and its body, never by its host."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from ai_eval.replies import anthropic, bedrock, gemini, ollama, openai_chat, openai_responses
from ai_eval.replies.loose import Json, as_objects, as_text, parse_json
from ai_eval.replies.reply import Ending, ModelReply, read_error
from ai_eval.replies.request import ModelRequest, number_requests
from ai_eval.replies.streams import read_events, starts_as_stream
from ai_eval.replies.wire_format import WireFormat

FORMATS: dict[str, WireFormat] = {
    wire_format.name: wire_format
    for wire_format in (
        openai_chat.CHAT,
        openai_chat.COMPLETIONS,
        openai_responses.RESPONSES,
        anthropic.MESSAGES,
        gemini.GENERATE,
        bedrock.CONVERSE,
        ollama.CHAT,
        ollama.EMBED,
        openai_chat.EMBEDDINGS,
        gemini.EMBED,
        bedrock.EMBED,
        bedrock.INVOKE,
    )
}
"""Every wire format, by name. The first that fits a call is taken."""

# These take bodies so plain that only the request shows them to be a model's.
_TOO_PLAIN_TO_GUESS = (bedrock.EMBED, bedrock.INVOKE, ollama.EMBED)


class WireCall(Struct, frozen=True):
    """An HTTP request that is known to be a model call."""

    format: WireFormat
    body: Json
    """The request's JSON, as it was sent."""
    model: str
    """The model that the body or the URL names, or "" if neither does."""

    def read_request(self) -> ModelRequest:
        """Returns the request in plain form."""
        return self.format.read_request({**self.body, "model": self.model})

    def read_reply(self, content: bytes, headers: Mapping[str, str] | None = None) -> ModelReply:
        """Reads the reply's body, after any decompression. It may be whole, a stream, or a part of one."""
        reply = read_reply_bytes(self.format, content)
        if reply.tokens is None and headers:
            reply = replace(reply, tokens=bedrock.tokens_in_headers(headers))
        if reply.tool_requests and not self.format.has_tool_ids:
            earlier_count = sum(len(message.tool_requests) for message in self.read_request().messages)
            reply = replace(reply, tool_requests=number_requests(reply.tool_requests, earlier_count))
        return reply


def may_be_model_call(method: str, url: str) -> bool:
    """Returns whether a request's body is worth reading for `recognize_call`."""
    return method.upper() == "POST" and bool(_formats_at(_path_of(url)))


@lru_cache(maxsize=256)
def _formats_at(path: str) -> list[tuple[WireFormat, str]]:
    """Returns the formats that are served at such a path, each with the model that the path names."""
    matches = ((wire_format, wire_format.path.search(path)) for wire_format in FORMATS.values())
    return [(found, unquote(match.groupdict().get("model") or "")) for found, match in matches if match]


def recognize_call(method: str, url: str, content: bytes | str) -> WireCall | None:
    """Returns the model call that an HTTP request is, or None. `url` may be only a path."""
    body = parse_json(content) if may_be_model_call(method, url) else None
    if not isinstance(body, dict):
        return None
    for wire_format, model_in_path in _formats_at(_path_of(url)):
        model = as_text(body.get("model")) or model_in_path
        if wire_format.is_request({**body, "model": model or None}):
            return WireCall(wire_format, body, model)
    return None


def _path_of(url: str) -> str:
    return url.partition("?")[0].replace("%3A", ":").rstrip("/")


def read_reply_bytes(wire_format: WireFormat, content: bytes) -> ModelReply:
    """Reads a reply's body, whole or streamed."""
    body = None if starts_as_stream(content) else parse_json(content)
    if isinstance(body, dict):
        reply = read_reply_json(wire_format, body)
        # JSON lines that stop after the first are one JSON value too.
        return _read_stream(wire_format, [body]) if reply.ending is Ending.UNREADABLE else reply
    # Unless it is asked for events, Gemini streams one JSON list.
    return _read_stream(wire_format, as_objects(body) or read_events(content))


def read_reply_json(wire_format: WireFormat, body: Any) -> ModelReply:
    """Reads a whole reply that has been parsed already."""
    return _with_error(wire_format.read_reply(body) if isinstance(body, dict) else None, body)


def _with_error(reply: ModelReply | None, body: Any) -> ModelReply:
    if error := read_error(body):
        return replace(reply or ModelReply(), ending=Ending.ERROR, error=error)
    return reply or ModelReply(ending=Ending.UNREADABLE)


def _read_stream(wire_format: WireFormat, events: Iterable[Json]) -> ModelReply:
    possible_errors: list[Json] = []

    def noting_errors() -> Iterator[Json]:
        for event in events:
            if "error" in event or "error" in event.values():
                possible_errors.append(event)
            yield event

    watched_events = noting_errors()
    body, has_ended = wire_format.join_events(watched_events)
    for _ in watched_events:
        pass  # An error counts also among the events that the format had no use for.
    reply = read_reply_json(wire_format, body)
    if error := next(filter(None, map(read_error, possible_errors)), None):
        return replace(reply, ending=Ending.ERROR, error=error)
    if reply.is_whole and not has_ended:
        is_empty = reply == ModelReply()
        return replace(reply, ending=Ending.UNREADABLE if is_empty else Ending.BROKEN_OFF)
    return reply


def guess_reply(body: Any) -> ModelReply | None:
    """Reads a whole reply of any format, known by its shape alone. Returns None for any other value."""
    if isinstance(body, dict):
        for wire_format in FORMATS.values():
            if wire_format not in _TOO_PLAIN_TO_GUESS and (reply := wire_format.read_reply(body)):
                return _with_error(reply, body)
    return None

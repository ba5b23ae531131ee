"""A cassette: model calls with their requests, as a file that diffs well."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ai_eval.core.results import Amount, Reply, Usage
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.files import decode_document, read_file, write_file
from ai_eval.util.values import digest, text_of, to_json

FORMAT = 1
FUNCTION = "$function"
"""In a request: the name and code of the wrapped function that it went to."""


class Call(Struct, kw_only=True, omit_defaults=True):
    """A request and its reply, as JSON values. One with no `suite` can answer any suite."""

    suite: str = ""
    variant: str | None = None
    case: str = ""
    attempt: Annotated[int, Meta(ge=1)] = 1
    judge: Annotated[bool, Meta(description="An evaluator made it, not the subject.")] = False
    request: dict[str, Any]
    reply: Any
    digest: Annotated[str, Meta(description="Of the request before secrets were masked in it.")] = ""
    seconds: Amount = 0.0
    overlap: Amount = 0.0
    usage: Usage | None = None
    served: str | None = None
    partial: bool = False

    @property
    def text(self) -> str:
        """What the model said, with any tool calls; for another kind of reply, its JSON."""
        parts = self.reply.get("chunks", [self.reply]) if isinstance(self.reply, dict) else [self.reply]
        return "".join(map(_said, parts if isinstance(parts, list) else [parts]))


def _said(message: Any) -> str:
    while isinstance(message, dict) and "$class" in message:  # an SDK's reply, down to its first message
        message = message.get("fields", message.get("json"))
        if isinstance(message, dict) and isinstance(choices := message.get("choices"), list) and choices:
            message = choices[0]
        elif isinstance(message, dict):
            message = message.get("message", message.get("delta", message))
    if not isinstance(message, dict) or "content" not in message:
        return text_of(message)
    content = message["content"]
    blocks = content if isinstance(content, list) else [content]
    text = "".join(
        text_of(each.get("fields", each).get("text", "") if isinstance(each, dict) else each or "")
        for each in blocks
    )
    calls = message.get("tool_calls") if "tool_call_chunks" not in message else None
    for call in calls if isinstance(calls, list) else ():
        function = call.get("function", call) if isinstance(call, dict) else None
        if isinstance(function, dict):
            text += f"[{function.get('name')}({text_of(function.get('args', function.get('arguments')))})]"
    for piece in message.get("tool_call_chunks") or ():
        text += f"{piece.get('name') or ''}{piece.get('args') or ''}" if isinstance(piece, dict) else ""
    return text


class Cassette(Struct):
    """Calls, in the order in which each trial made them."""

    format: Literal[1]
    calls: list[Call]


def as_reply(call: Call) -> Reply:
    identity, usage = call.digest or digest(call.request), call.usage or Usage(1)
    return Reply(
        identity, call.reply, call.seconds, usage, call.served, call.overlap, call.judge, call.partial
    )


def create(calls: Iterable[Call] = ()) -> Cassette:
    """A cassette of copies of these calls."""
    return Cassette(
        1, [replace(each, request=to_json(each.request), reply=to_json(each.reply)) for each in calls]
    )


def serialize(cassette: Cassette) -> str:
    return json.dumps(msgspec.to_builtins(cassette), indent=2, ensure_ascii=False) + "\n"


def parse(text: str | bytes, source: str = "the cassette") -> Cassette:
    """Raises `EvalError`, naming `source`."""
    data = text.encode() if isinstance(text, str) else text
    try:
        return decode_document(data, source, Cassette, FORMAT)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        fix = "Mend it, or delete it and run with --record."
        raise EvalError(Problem(f"it is not a cassette ({error})", source, fix=fix)) from None


def save(cassette: Cassette, path: str | os.PathLike[str]) -> None:
    write_file(Path(path), serialize(cassette).encode())


def load(path: str | os.PathLike[str]) -> Cassette:
    """Raises `EvalError`."""
    return parse(read_file(Path(path)), str(path))

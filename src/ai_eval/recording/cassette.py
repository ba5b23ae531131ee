"""A cassette: model calls with their requests, as a file that diffs well."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from ai_eval.core.fields import Amount
from ai_eval.core.trial import Reply, Usage
from ai_eval.trial.recordings import request_digest
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.files import decode_document, open_file, read_file, write_file
from ai_eval.util.json_pieces import Layout, read_document
from ai_eval.util.spill import Spilled, SpillFile, as_held, spillable
from ai_eval.util.values import text_of, to_json

if TYPE_CHECKING:
    from ai_eval.replies.reply import ToolRequest

FORMAT: Final = 2
"""Format 2 also holds the calls that are seen on the wire, so one that it lacks is a miss."""
FUNCTION = "$function"
"""The key, in a request, for the name and code of the `recorded` function that it went to."""


@spillable("request", "reply")
class Call(Struct, kw_only=True, omit_defaults=True):
    """A request and its reply, as JSON values. One with no `suite` can answer any suite."""

    suite: str = ""
    variant: str | None = None
    case: str = ""
    attempt: Annotated[int, Meta(ge=1)] = 1
    judge: Annotated[bool, Meta(description="An evaluator or the simulated user made it.")] = False
    request: dict[str, Any]
    reply: Any
    digest: Annotated[str, Meta(description="Of the request before secrets were masked in it.")] = ""
    seconds: Amount = 0.0
    overlap: Amount = 0.0
    usage: Usage | None = None
    served: str | None = None
    partial: bool = False
    failed_answer: str | None = None
    simulated_user: bool = False

    @property
    def text(self) -> str:
        """What the model said, with any tool calls; for another kind of reply, its JSON."""
        from ai_eval.replies.formats import guess_reply
        from ai_eval.trial.http_reply import decode_reply
        from ai_eval.trial.http_request import wire_call_of

        wire_call = wire_call_of(self.request)
        if wire_call and not wire_call.format.is_embedding:
            with suppress(ValueError, LookupError, TypeError, AttributeError):  # It was edited by hand.
                reply = wire_call.read_reply(decode_reply(self.reply).body)
                return text_with_tool_calls(reply.answer or reply.refusal, reply.tool_requests)
        whole = guess_reply(_without_classes(self.reply)) if FUNCTION in self.request else None
        if whole and (whole.answer or whole.refusal or whole.tool_requests):
            return text_with_tool_calls(whole.answer or whole.refusal, whole.tool_requests)
        parts = self.reply.get("chunks", [self.reply]) if isinstance(self.reply, dict) else [self.reply]
        return "".join(map(_text_of_message, parts if isinstance(parts, list) else [parts]))


def text_with_tool_calls(text: str, requests: Iterable["ToolRequest"]) -> str:
    """Returns a message as one text, in which each tool call is written like `[name(arguments)]`."""
    return text + "".join(f"[{request.name}({text_of(request.args)})]" for request in requests)


def _without_classes(value: Any) -> Any:
    """Returns an SDK's reply, as `recorded` stores it, as the JSON that its provider sent."""
    if isinstance(value, list):
        return list(map(_without_classes, value))
    if not isinstance(value, dict):
        return value
    if "$class" in value:
        return _without_classes(value.get("fields", value.get("json")))
    return {key: _without_classes(item) for key, item in value.items()}


def _text_of_message(message: Any) -> str:
    message = _unwrap_sdk_reply(message)
    if not isinstance(message, dict) or "content" not in message:
        return text_of(message)
    content = message["content"]
    blocks = content if isinstance(content, list) else [content]
    text = ""
    for block in blocks:
        if isinstance(block, dict):
            text += text_of(block.get("fields", block).get("text", ""))
        elif block:
            text += text_of(block)
    if "tool_call_chunks" in message:
        for piece in message["tool_call_chunks"] or ():
            if isinstance(piece, dict):
                text += f"{piece.get('name') or ''}{piece.get('args') or ''}"
    elif isinstance(message.get("tool_calls"), list):
        text += "".join(map(_text_of_tool_call, message["tool_calls"]))
    return text


def _unwrap_sdk_reply(value: Any) -> Any:
    """Returns the first message in an SDK's reply, as `recorded` stores it. Other values stay as they are."""
    while isinstance(value, dict) and "$class" in value:
        value = value.get("fields", value.get("json"))
        if isinstance(value, dict) and isinstance(choices := value.get("choices"), list) and choices:
            value = choices[0]
        elif isinstance(value, dict):
            value = value.get("message", value.get("delta", value))
    return value


def _text_of_tool_call(call: Any) -> str:
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict):
        return ""
    return f"[{function.get('name')}({text_of(function.get('args', function.get('arguments')))})]"


class Cassette(Struct):
    """Calls, in the order in which each trial made them."""

    format: Literal[1, 2]
    calls: list[Call]


_PIECES: Layout = {Cassette: {"calls": Call}}
_SHARED_FIELDS = [name for name in Reply.__struct_fields__ if name in Call.__struct_fields__]


def as_reply(call: Call) -> Reply:
    """Returns a cassette's call as a run stores it. A call written by hand may lack digest and usage."""
    fields = {name: getattr(call, name) for name in _SHARED_FIELDS}
    fields["digest"] = call.digest or request_digest(call.request)
    fields["usage"] = call.usage or Usage(calls=1)
    return Reply(value=as_held(call, "reply"), **fields)


def as_call(reply: Reply, request: dict[str, Any], **place: Any) -> Call:
    """Returns a run's reply as a cassette stores it. `place` is its suite, variant, case and attempt."""
    fields = {name: getattr(reply, name) for name in _SHARED_FIELDS}
    return Call(request=request, reply=as_held(reply, "value"), **fields, **place)


def create(calls: Iterable[Call] = ()) -> Cassette:
    """Returns a cassette that holds copies of these calls."""
    return Cassette(
        FORMAT, [replace(call, request=to_json(call.request), reply=to_json(call.reply)) for call in calls]
    )


def serialize(cassette: Cassette) -> str:
    """Returns the cassette as the text of its file."""
    return "".join(_pieces(cassette))


def _pieces(cassette: Cassette) -> Iterator[str]:
    plain_call = partial(msgspec.to_builtins, enc_hook=Spilled.load)  # It is given one call at a time.
    yield from json.JSONEncoder(indent=2, ensure_ascii=False, default=plain_call).iterencode(asdict(cassette))
    yield "\n"


def parse(text: str | bytes, source: str = "the cassette") -> Cassette:
    """Reads a cassette from its text. Raises `EvalError`, which names `source`."""
    data = text.encode() if isinstance(text, str) else text
    with _explaining_faults(source):
        return decode_document(data, source, Cassette, FORMAT)


@contextmanager
def _explaining_faults(source: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        fix = "Mend it, or delete it and run with --record."
        raise EvalError(Problem(f"it is not a cassette ({error})", source, fix=fix)) from None


def save(cassette: Cassette, path: str | os.PathLike[str]) -> None:
    """Writes the cassette to a file."""
    write_file(Path(path), map(str.encode, _pieces(cassette)))


def load(path: str | os.PathLike[str]) -> Cassette:
    """Reads a cassette from a file. Raises `EvalError`."""
    return parse(read_file(Path(path)), str(path))


def load_spilled(path: Path, spill: SpillFile) -> Cassette:
    """Does what `load` does in little memory, but requests and replies can't be edited in place."""
    with open_file(path) as file, _explaining_faults(str(path)):
        return read_document(file, str(path), Cassette, FORMAT, _PIECES, spill, path.stat().st_size)

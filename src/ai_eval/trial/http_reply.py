"""The reply to a model call that was seen on the wire, and its stored form.

That form gives the body back byte for byte, is readable, and is short. It has the `headers` that a client
needs, and the body under one of these keys:

- `json`: a JSON value, with the `layout` in which it was written.
- `events`: the events of a stream. Those that differ only in their values are stored as one run, with the
  text `around` the values and a line of `values` for each event.
- `aws_events`: the same for AWS's binary stream, without the lengths and checksums.
- `text` or `base64`: any other body.

A request that a content filter refused has its `status` too.
"""

import base64
import io
import itertools
import json
import re
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import msgspec
from msgspec import Struct

from ai_eval.replies.streams import batches_ending_in, blank_line_of, starts_as_stream
from ai_eval.util.values import MAX_DEPTH, is_nested_deeper, strings_in, valid_text

_KEPT_HEADERS = ("content-type", "x-amzn-bedrock-content-type")
_LAYOUTS: dict[str, dict[str, Any]] = {
    "compact": {"separators": (",", ":")},
    "spaced": {},
    "indented": {},
}
_VALUE = re.compile(r'("[^"\\\t]*(?:\\.[^"\\\t]*)*"|\d+)')
_MAX_EVENTS_IN_RUN = 2000
"""A longer run is cut, since its events take much memory until it is put together."""
_AWS_LENGTHS = struct.Struct(">II")
_AWS_CHECKSUM = struct.Struct(">I")


class HttpReply(Struct, frozen=True):
    """A response whose body is not compressed. The names of its headers are in lower case."""

    headers: Mapping[str, str]
    body: bytes
    status: int = 200


def encode_reply(reply: HttpReply) -> dict[str, Any]:
    """Returns the reply as JSON values, in the first form that gives its body back exactly."""
    headers = {name: reply.headers[name] for name in _KEPT_HEADERS if name in reply.headers}
    head = {"headers": headers} if reply.status == 200 else {"status": reply.status, "headers": headers}
    for encode in (_as_json, _as_events, _as_aws_events, _as_text):
        with suppress(ValueError, struct.error, RecursionError):
            return {**head, **encode(reply.body)}
    return {**head, "base64": base64.b64encode(reply.body).decode()}


def decode_reply(stored: dict[str, Any]) -> HttpReply:
    """Returns the reply that `encode_reply` stored. Raises `ValueError`, `LookupError` or `TypeError`."""
    if "json" in stored:
        body = _write_json(stored["json"], stored.get("layout", "compact")).encode()
    elif "events" in stored:
        body = _joined(map(str.encode, _expand_runs(stored["events"])))
    elif "aws_events" in stored:
        body = _joined(map(_aws_message, _expand_runs(stored["aws_events"])))
    elif "base64" in stored:
        body = base64.b64decode(stored["base64"])
    else:
        body = stored["text"].encode()
    headers = stored.get("headers", {"content-type": "application/json"})
    kept_headers = {name: str(headers[name]) for name in _KEPT_HEADERS if name in headers}
    return HttpReply(kept_headers, body, HTTPStatus(stored.get("status", 200)).value)


def _joined(pieces: Iterable[bytes]) -> bytes:
    """Does what `b"".join` does, without holding all the pieces beside the result."""
    buffer = io.BytesIO()
    buffer.writelines(pieces)
    return buffer.getvalue()


def _as_text(body: bytes) -> dict[str, Any]:
    return {"text": body.decode()}


def _as_json(body: bytes) -> dict[str, Any]:
    if starts_as_stream(body):
        raise ValueError("it is not one JSON value")
    text = body.decode()
    value = json.loads(text, parse_constant=int)  # `int` refuses NaN, which our own files can't hold.
    if text.count("{") + text.count("[") >= MAX_DEPTH and is_nested_deeper(value, MAX_DEPTH // 2 - 1):
        raise ValueError("it is nested too deeply to store")
    if text.startswith("\n", 1):
        words = ["indented"]
    else:
        words = ["spaced" if re.match(r"[^:]*: ", text) else "compact"]
    if text.isascii() and "\\u" in text:
        words.append("ascii")
    if text.endswith("\n"):
        words.append("newline")
    layout = " ".join(words)
    if _write_json(value, layout) != text or ("\\u" in text and _has_lone_surrogate(value)):
        raise ValueError("it would not be written back in the same way")
    return {"layout": layout, "json": value}


def _has_lone_surrogate(value: Any) -> bool:
    text = "".join(strings_in(value))
    return valid_text(text) != text


def _write_json(value: Any, layout: str) -> str:
    spacing, *options = layout.split()
    text = json.dumps(value, ensure_ascii="ascii" in options, allow_nan=False, **_LAYOUTS[spacing])
    if spacing == "indented":
        text = msgspec.json.format(text, indent=2)  # `json` is slow at indenting.
    return text + "\n" if "newline" in options else text


def _as_events(body: bytes) -> dict[str, Any]:
    if body.startswith((b"{\n", b"\0")) or len(list(itertools.islice(_text_events(body), 2))) < 2:
        raise ValueError("it is not a stream of text")
    return {"events": list(_runs(_text_events(body)))}


def _text_events(body: bytes) -> Iterator[str]:
    """Yields each event with its ending: a line of JSON lines, or else the text up to a blank line."""
    ending = b"\n" if body.startswith(b"{") else blank_line_of(body)
    ending_text = ending.decode()
    for batch in batches_ending_in(ending, body):
        *whole_events, rest = batch.decode().split(ending_text)
        yield from [event + ending_text for event in whole_events]
        if rest:
            yield rest


def _runs(events: Iterable[str]) -> Iterator[Any]:
    """Yields each event, or one run for neighbours that differ only in their strings and numbers."""
    for _, group in itertools.groupby(map(_VALUE.split, events), key=lambda pieces: pieces[::2]):
        while rows := list(itertools.islice(group, _MAX_EVENTS_IN_RUN)):
            run = _as_run(rows) if len(rows) >= 3 else None
            yield from [run] if run else map("".join, rows)


def _as_run(rows: list[list[str]]) -> dict[str, Any] | None:
    """Returns one run for events that were split at their values, or None if it could not be read back."""
    around = [""]
    varying: list[Sequence[str]] = []
    for column in zip(*rows, strict=True):
        if len(set(column)) == 1:
            around[-1] += column[0]
        elif all(value.startswith('"') for value in column):
            around[-1] += '"'
            varying.append([value[1:-1] for value in column])
            around.append('"')
        else:
            varying.append(column)
            around.append("")
    lines = ["\t".join(values) for values in zip(*varying, strict=True)]
    if lines and all(line.count("\t") == len(varying) - 1 for line in lines):
        return {"around": around, "values": lines}
    return None


def _expand_runs(runs: list[Any]) -> Iterator[str]:
    for run in runs:
        if isinstance(run, str):
            yield run
            continue
        for line in run["values"]:
            values = [*line.split("\t"), ""]
            yield "".join(text + value for text, value in zip(run["around"], values, strict=True))


def _as_aws_events(body: bytes) -> dict[str, Any]:
    if not body:
        raise ValueError("it is empty")
    return {"aws_events": list(_runs(_aws_events(body)))}


def _aws_events(body: bytes) -> Iterator[str]:
    """Yields each message as the length of its headers, a space, the headers and the payload."""
    start = 0
    while start < len(body):
        length, headers_length = _AWS_LENGTHS.unpack_from(body, start)
        message = body[start : start + length]
        event = f"{headers_length} {message[12:-4].decode()}"
        if _aws_message(event) != message:
            raise ValueError("it is not AWS's event stream")
        yield event
        start += length


def _aws_message(event: str) -> bytes:
    headers_length, _, text = event.partition(" ")
    content = text.encode()
    if not 0 <= int(headers_length) <= len(content):
        raise ValueError("the headers are longer than the message")
    lengths = _AWS_LENGTHS.pack(len(content) + 16, int(headers_length))
    message = lengths + _AWS_CHECKSUM.pack(zlib.crc32(lengths)) + content
    return message + _AWS_CHECKSUM.pack(zlib.crc32(message))

"""Cuts a streamed body into its events. A stream may stop anywhere, and its unfinished event is dropped.

An event with one token takes ten times its bytes once it is parsed, so only a batch is parsed at a time.
"""

import re
import struct
from collections.abc import Iterator

from ai_eval.replies.loose import Json, as_object, as_objects, parse_json

DONE: Json = {"type": "[DONE]"}
"""Stands for the line with which OpenAI's streams end."""

_BATCH_BYTES = 64 * 1024
# A field of server-sent events, the length of an AWS message, or a line of JSON that another follows.
_START_OF_STREAM = re.compile(rb"\s*(?:data|event|id|retry)?:|[\x00\x01]|\{[^\n]*\}\r?\n\{")
_AWS_PRELUDE = struct.Struct(">III")  # The lengths of the message and of its headers, and a checksum.
_AWS_CHECKSUM_SIZE = 4
_AWS_EVENT_NAME = re.compile(rb":(event-type|exception-type|error-code)\x07\x00(.)", re.DOTALL)


def starts_as_stream(content: bytes) -> bool:
    """Returns whether the start of a body shows that it is not one JSON value. Parsing it would copy it."""
    return bool(_START_OF_STREAM.match(content))


def read_events(content: bytes) -> Iterator[Json]:
    """Yields the events in server-sent events, JSON lines or AWS's binary event stream."""
    # AWS's messages start with their length, whose first byte is one that no text starts with.
    if content[:1] in (b"\x00", b"\x01"):
        yield from _aws_events(content)
    elif content.lstrip().startswith(b"{"):
        for batch in batches_ending_in(b"\n", content):
            yield from as_objects([parse_json(line) for line in batch.splitlines()])
    else:
        for batch in batches_ending_in(blank_line_of(content), content):
            yield from _plain_events(batch) or _server_sent_events(batch)


def blank_line_of(content: bytes) -> bytes:
    """Returns what ends each server-sent event in a body."""
    return b"\r\n\r\n" if b"\r\n\r\n" in content else b"\n\n"


def batches_ending_in(ending: bytes, content: bytes) -> Iterator[bytes]:
    """Cuts a body into batches of a few hundred events. Only the last batch may lack the ending."""
    start = 0
    while start < len(content):
        found = content.find(ending, start + _BATCH_BYTES)
        end = len(content) if found < 0 else found + len(ending)
        yield content[start:end]
        start = end


def _plain_events(content: bytes) -> list[Json] | None:
    """Reads in one go the usual stream, in which each event has one line of JSON. Any other gives None."""
    lines = content.split(b"\n")
    data = [line[6:] for line in lines if line.startswith(b"data: {")]
    is_done = b"data: [DONE]" in lines
    if len(data) + is_done != content.count(b"data:") or b"error:" in content:
        return None
    events = parse_json(b"[%b]" % b",".join(data))
    if not isinstance(events, list) or len(events) != len(data):
        return None
    return as_objects([*events, DONE] if is_done else events)


def _server_sent_events(content: bytes) -> Iterator[Json]:
    lines: list[bytes] = []
    for line in [*content.removeprefix(b"\xef\xbb\xbf").splitlines(), b""]:
        if line.startswith(b"data:"):
            lines.append(line[5:].strip())
        elif line.startswith(b"error:"):  # llama.cpp has a field of its own for errors.
            yield {"error": parse_json(line[6:]) or line[6:].decode(errors="replace")}
        elif not line and lines:
            if lines == [b"[DONE]"]:
                yield DONE
            else:
                yield from as_objects([parse_json(b"\n".join(lines))])
            lines = []


def _aws_events(content: bytes) -> Iterator[Json]:
    """Yields each event as `{name: payload}`, as boto3 does, and an exception as `{"error": ...}`."""
    start = 0
    while start + _AWS_PRELUDE.size <= len(content):
        length, headers_length, _ = _AWS_PRELUDE.unpack_from(content, start)
        if length < _AWS_PRELUDE.size + _AWS_CHECKSUM_SIZE or start + length > len(content):
            return
        headers_start = start + _AWS_PRELUDE.size
        payload_start = headers_start + headers_length
        headers = content[headers_start:payload_start]
        payload = as_object(parse_json(content[payload_start : start + length - _AWS_CHECKSUM_SIZE]))
        if header := _AWS_EVENT_NAME.search(headers):
            name = headers[header.end() : header.end() + ord(header[2])].decode(errors="replace")
            yield {name: payload} if header[1] == b"event-type" else {"error": {**payload, "code": name}}
        start += length

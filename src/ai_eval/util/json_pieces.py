"""Writes and reads a large JSON document in pieces, so that its text is never in memory whole."""

import codecs
import json
import marshal
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ai_eval.util.files import decode_document
from ai_eval.util.spill import Spilled, SpillFile

Layout = Mapping[type[Struct], Mapping[str, type[Struct]]]
"""The fields of each struct that are pieces of their own: a list of the given struct, or an optional one."""

_Document = TypeVar("_Document", bound=Struct)

CHUNK_BYTES = 1024**2
_SMALL_DOCUMENT_BYTES = 4 * 1024**2
_BATCH = 50
_HOLE = rb'"\/"'  # This is JSON, but msgspec never escapes a slash.
_SPACE = re.compile(r"[ \t\n\r]*")
_AFTER_VALUE = re.compile(r"[ \t\n\r,:\]}]")
_value_at = json.JSONDecoder().raw_decode


class Stream(Protocol):
    """Bytes that can be read once. A read may give more or fewer than `size`, but none only at the end."""

    def read(self, size: int, /) -> bytes: ...


class Readable(Stream, Protocol):
    """A binary file, a member of a zip file, or a blob of SQLite."""

    def seek(self, offset: int, /) -> object: ...


def encode_copy(value: Any) -> bytes:
    """Returns the value as JSON, without making its strings take more memory.

    msgspec has Python keep the UTF-8 of each string that is not ASCII for as long as the string lives. So
    it is given a copy, which `marshal` makes fastest.
    """
    plain = msgspec.to_builtins(value, enc_hook=Spilled.load)
    return msgspec.json.encode(marshal.loads(marshal.dumps(plain)))


def encode_in_pieces(
    struct: Struct, layout: Layout, batched: Collection[type] = (), indent: int = 0, depth: int = 0
) -> Iterator[bytes]:
    """Yields the bytes that `msgspec.json.encode` gives for the struct, as `format` would indent them.

    Structs of the `batched` kinds are many and mostly short, so they go several to a piece, uncopied.
    `depth` is the number of objects and arrays around the struct.
    """
    apart = layout.get(type(struct))
    if not apart:
        yield _indented(encode_copy(struct), indent, depth)
        return
    names = [name for name in struct.__struct_fields__ if name in apart and getattr(struct, name)]
    outline = replace(struct, **dict.fromkeys(names, msgspec.Raw(_HOLE)))
    encoded_outline = msgspec.json.encode(outline, enc_hook=Spilled.load)
    start, *after_holes = _indented(encoded_outline, indent, depth).split(_HOLE)
    closing = _new_line(indent, depth + 1) + b"]"
    yield start
    for name, following in zip(names, after_holes, strict=True):
        value = getattr(struct, name)
        if isinstance(value, list) and apart[name] in batched:
            for first in range(0, len(value), _BATCH):
                batch = _indented(msgspec.json.encode(value[first : first + _BATCH]), indent, depth + 1)
                yield (b"," if first else b"[") + batch[1 : -len(closing)]
            yield closing
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield (b"," if index else b"[") + _new_line(indent, depth + 2)
                yield from encode_in_pieces(item, layout, batched, indent, depth + 2)
            yield closing
        else:
            yield from encode_in_pieces(value, layout, batched, indent, depth + 1)
        yield following


def pieces_of(struct: Struct, layout: Layout) -> Iterator[Struct]:
    """Yields the struct without its pieces, and then each of those in the same way."""
    apart = layout.get(type(struct), {})
    yield replace(struct, **dict.fromkeys(apart)) if apart else struct
    for name in apart:
        value = getattr(struct, name) or []
        for piece in value if isinstance(value, list) else [value]:
            yield from pieces_of(piece, layout)


def _indented(text: bytes, indent: int, depth: int) -> bytes:
    if indent <= 0:
        return text
    return msgspec.json.format(text, indent=indent).replace(b"\n", _new_line(indent, depth))


def _new_line(indent: int, depth: int) -> bytes:
    return b"\n" + b" " * (indent * depth) if indent > 0 else b""


def read_document(
    file: Readable,
    source: str,
    kind: type[_Document],
    newest_format: int,
    layout: Layout,
    spill: SpillFile,
    size: int | None = None,
) -> _Document:
    """Does what `decode_document` does, from a file. The large values of each piece go to `spill`.

    A file whose `size` is known to be small is decoded at once, which is several times as fast.
    """
    if size is None or size > _SMALL_DOCUMENT_BYTES:
        with suppress(ValueError, RecursionError, msgspec.MsgspecError):
            return read_in_pieces(file, kind, layout, spill)
        # Only the whole text tells where the fault is, or that a later release wrote it.
        file.seek(0)
    return decode_document(b"".join(iter(partial(file.read, CHUNK_BYTES), b"")), source, kind, newest_format)


def read_in_pieces(file: Stream, kind: type[_Document], layout: Layout, spill: SpillFile) -> _Document:
    """Returns the struct in a stream. Raises `ValueError` or msgspec's errors, which name no place."""
    document: _Document = _PieceReader(file, layout, spill).read(kind)
    return document


class _PieceReader:
    """Decodes a file piece by piece."""

    def __init__(self, file: Stream, layout: Layout, spill: SpillFile) -> None:
        self._file = file
        self._layout = layout
        self._spill = spill
        self._window = ""
        """The bytes being read, as Latin-1, so that `json` can find a value's end wherever they were cut."""
        self._position = 0

    def read(self, kind: type[Struct]) -> Any:
        self._read_more()
        self._window = self._window.removeprefix(codecs.BOM_UTF8.decode("latin-1"))
        struct = self._struct(kind)
        if self._peek():
            raise ValueError("text follows the document")
        return struct

    def _struct(self, kind: type[Struct]) -> Any:
        apart = self._layout.get(kind)
        if not apart:
            piece = msgspec.json.decode(self._value(), type=kind)
            self._spill.take_from(piece)
            return piece
        outline: dict[str, msgspec.Raw] = {}
        pieces: dict[str, Any] = {}
        for _ in self._members("{", "}"):
            name = msgspec.json.decode(self._value(), type=str)
            self._expect(":")
            pieces.pop(name, None)  # Of a repeated key, the last value counts.
            if name in apart and self._peek() == "[":
                pieces[name] = [self._struct(apart[name]) for _ in self._members("[", "]")]
                outline[name] = msgspec.Raw(b"[]")
            elif name in apart and self._peek() == "{":
                pieces[name] = self._struct(apart[name])
                outline[name] = msgspec.Raw(b"null")
            else:
                outline[name] = msgspec.Raw(self._value())
        return replace(msgspec.json.decode(msgspec.json.encode(outline), type=kind), **pieces)

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each member of an object or array, for the caller to read it."""
        self._expect(opening)
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._position += 1
                yield
        self._expect(closing)

    def _value(self) -> bytes:
        """Returns the text of the next value, and moves past it."""
        self._peek()
        while True:
            try:
                end = _value_at(self._window, self._position)[1]
            except json.JSONDecodeError:
                end = len(self._window)
            if _AFTER_VALUE.match(self._window, end):  # Without this, a number may be only half there.
                text = self._window[self._position : end].encode("latin-1")
                self._position = end
                return text
            if not self._read_more():
                raise ValueError("a value is malformed or cut off")

    def _expect(self, token: str) -> None:
        if self._peek() != token:
            raise ValueError(f"`{token}` is missing")
        self._position += 1

    def _peek(self) -> str:
        """Skips white space, and returns the next character, or nothing at the end of the file."""
        while True:
            self._position = _SPACE.match(self._window, self._position).end()  # type: ignore[union-attr]
            if self._position < len(self._window) or not self._read_more():
                return self._window[self._position : self._position + 1]

    def _read_more(self) -> bool:
        """At least doubles what is left of the window, so that a long value is not scanned many times."""
        left = self._window[self._position :]
        more = self._file.read(max(CHUNK_BYTES, 2 * len(left)))
        self._window = left + more.decode("latin-1")
        self._position = 0
        return bool(more)

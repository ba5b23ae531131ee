"""Writes and reads a large JSON document in pieces, so that its text is never in memory whole."""

import codecs
import json
import marshal
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Protocol

import msgspec
from msgspec import Struct
from msgspec.structs import replace

Layout = Mapping[type[Struct], Mapping[str, type[Struct]]]
"""The fields of each struct that are pieces of their own. Each holds the given struct, or a list of them."""

CHUNK_BYTES = 1024**2
_BATCH = 50
_HOLE = b"\0"  # JSON text never holds this byte.
_SPACE = re.compile(r"[ \t\n\r]*")
_AFTER_VALUE = re.compile(r"[ \t\n\r,:\]}]")
_value_at = json.JSONDecoder().raw_decode


class Readable(Protocol):
    """A binary file, a member of a zip file, or a blob of SQLite."""

    def read(self, size: int, /) -> bytes: ...

    def seek(self, offset: int, /) -> object: ...


def encode_copy(value: Any) -> bytes:
    """Returns the value as JSON, without making its strings take more memory.

    msgspec has Python keep the UTF-8 of each string that is not ASCII for as long as the string lives. So
    it is given a copy, which `marshal` makes fastest.
    """
    return msgspec.json.encode(marshal.loads(marshal.dumps(msgspec.to_builtins(value))))


def encode_in_pieces(struct: Struct, layout: Layout, batched: Collection[type] = ()) -> Iterator[bytes]:
    """Yields the bytes that `msgspec.json.encode` gives for the struct.

    Structs of the `batched` kinds are many and mostly short, so they go several to a piece, uncopied.
    """
    apart = layout.get(type(struct))
    if not apart:
        yield encode_copy(struct)
        return
    names = [name for name in struct.__struct_fields__ if name in apart and getattr(struct, name)]
    outline = replace(struct, **dict.fromkeys(names, msgspec.Raw(_HOLE)))
    start, *after_holes = msgspec.json.encode(outline).split(_HOLE)
    yield start
    for name, following in zip(names, after_holes, strict=True):
        value = getattr(struct, name)
        if isinstance(value, list) and apart[name] in batched:
            for first in range(0, len(value), _BATCH):
                yield (b"," if first else b"[") + msgspec.json.encode(value[first : first + _BATCH])[1:-1]
            yield b"]"
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield b"," if index else b"["
                yield from encode_in_pieces(item, layout, batched)
            yield b"]"
        else:
            yield from encode_in_pieces(value, layout, batched)
        yield following


class PieceReader:
    """Decodes a file piece by piece. `on_piece` gets each struct that has no pieces of its own."""

    def __init__(self, file: Readable, layout: Layout, on_piece: Callable[[Any], None]) -> None:
        self._file = file
        self._layout = layout
        self._on_piece = on_piece
        self._window = ""
        """The bytes being read, as Latin-1, so that `json` can find a value's end wherever they were cut."""
        self._position = 0

    def read(self, kind: type[Struct]) -> Any:
        """Returns the struct in the file. Raises `ValueError` or msgspec's errors, which name no place."""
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
            self._on_piece(piece)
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
                outline[name] = msgspec.Raw(b"{}")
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

"""Moves large values out of memory into a temporary file, and reads each back when its field is read.

A field that is declared `spillable` may hold a `Spilled` in place of its value. Reading the attribute always
gives the value, but msgspec reads fields directly and so meets the `Spilled`. Its `replace` and `==` work
all the same. An encoder needs `enc_hook=Spilled.load`, and `asdict` returns the `Spilled` itself.
"""

import marshal
import os
import threading
import weakref
from collections.abc import Callable, Collection
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import asdict

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

LARGE_BYTES = 1000
"""A smaller value always stays in memory."""
KEPT_BYTES = 8 * 1024**2
"""This much of the large values stays in memory too, so that most runs never make a file."""

_Kind = TypeVar("_Kind", bound=type[Struct])


class _Declaration(NamedTuple):
    slots: dict[str, Any]
    """The descriptor through which each spillable field was read, before a property took its place."""
    editable: Collection[str]
    within: Collection[str]


_declarations: dict[type[Struct], _Declaration] = {}


def spillable(
    *fields: str, editable: Collection[str] = (), within: Collection[str] = ()
) -> Callable[[_Kind], _Kind]:
    """Declares which fields of a struct may be spilled.

    Those that are `editable` may be too, but a library user may edit their lists and dicts in place. The
    fields `within` hold sequences of structs that have spillable fields.
    """

    def declare(kind: _Kind) -> _Kind:
        slots = {name: getattr(kind, name) for name in (*fields, *editable)}
        for name, slot in slots.items():
            setattr(kind, name, _loading_property(slot))
        _declarations[kind] = _Declaration(slots, editable, within)
        return kind

    return declare


def _loading_property(slot: Any) -> property:
    get_held = slot.__get__

    def get(struct: Struct) -> Any:
        held = get_held(struct)
        return held.load() if type(held) is Spilled else held

    return property(get, slot.__set__)


def as_held(struct: Struct, field: str) -> Any:
    """Returns what a spillable field holds, without loading it, for another spillable field to hold too."""
    return asdict(struct)[field]


class Spilled:
    """The place of a value in a `SpillFile`. It is compared, shown, copied and pickled as that value."""

    __slots__ = ("_file", "_size", "_start")

    def __init__(self, file: "SpillFile", start: int, size: int) -> None:
        self._file = file
        self._start = start
        self._size = size

    def load(self) -> Any:
        return marshal.loads(self._file.read(self._start, self._size))

    def __eq__(self, other: object) -> bool:
        return bool(self.load() == other)

    def __repr__(self) -> str:
        return repr(self.load())

    def __reduce__(self) -> tuple[Any, ...]:
        return marshal.loads, (self._file.read(self._start, self._size),)


class SpillFile:
    """A file with no name, which is freed with the last of its values. Any thread may use it.

    A value may hold a secret that is not yet known to be one. So the file is encrypted, with a key that is
    only in this process's memory.

    Each read of a spilled value gives a new copy, so an edit in place would be lost. A file `for_library`
    therefore takes nothing but texts from the fields that are editable.
    """

    def __init__(self, *, for_library: bool = False) -> None:
        self._for_library = for_library
        self._lock = threading.Lock()
        self._large_bytes = 0

    def take_from(self, struct: Struct) -> None:
        """Spills the large values of a struct, in place. One that has no spillable field is left alone."""
        declaration = _declarations.get(type(struct))
        if declaration is None:
            return
        for name, slot in declaration.slots.items():
            value = slot.__get__(struct)
            may_be_edited = self._for_library and name in declaration.editable
            if type(value) is str or (type(value) in (dict, list) and not may_be_edited):
                slot.__set__(struct, self._spilled_if_large(value))
        for name in declaration.within:
            for part in getattr(struct, name):
                self.take_from(part)

    def _spilled_if_large(self, value: Any) -> Any:
        # If the value is not made of plain ones, or the file can't be written, it stays in memory.
        try:
            data = marshal.dumps(value)
            if len(data) < LARGE_BYTES:
                return value
            with self._lock:
                self._large_bytes += len(data)
                return value if self._large_bytes <= KEPT_BYTES else self._append(data)
        except (ValueError, OSError):
            return value

    def _append(self, data: bytes) -> Spilled:
        start = self._file.tell()
        encrypted = self._cipher.encrypt(_nonce(start), data, None)
        if self._file.write(encrypted) != len(encrypted):
            raise OSError("the disk is full")
        return Spilled(self, start, len(encrypted))

    def read(self, start: int, size: int) -> bytes:
        # A map needs no position in the file, which threads and forked processes would share.
        import mmap

        before = start % mmap.ALLOCATIONGRANULARITY
        descriptor = self._file.fileno()
        with mmap.mmap(descriptor, before + size, offset=start - before, access=mmap.ACCESS_READ) as view:
            return self._cipher.decrypt(_nonce(start), view[before:], None)

    @cached_property
    def _file(self) -> BinaryIO:
        import tempfile

        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        # A program's own exit handlers may still read a run.
        weakref.finalize(self, file.close).atexit = False
        return file

    @cached_property
    def _cipher(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(os.urandom(32))


def _nonce(start: int) -> bytes:
    """Returns a value's nonce. The file only grows, so no two values have the same."""
    return start.to_bytes(12)

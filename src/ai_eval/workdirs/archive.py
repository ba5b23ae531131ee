"""Keeps the workdirs that stored runs started from, so that they can be regraded after a workdir changes."""

import base64
import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from ai_eval.core.blobs import FileKind
from ai_eval.core.errors import CallError
from ai_eval.trial.plan import StartingFiles
from ai_eval.util.errors import EvalError
from ai_eval.util.files import write_file
from ai_eval.workdirs.tree import TreeEntry, Workdir, with_entries

_SLICE_BYTES = 6 * 1024**2  # a multiple of 3, so that base64 pads only the last slice
_OVERLAP_BYTES = 1024**2
_WITH_GZIP_HEADER = 16 + zlib.MAX_WBITS


class _ArchivedWorkdir(msgspec.Struct):
    """The JSON inside one file of the archive."""

    format: Literal[1]
    entries: dict[str, tuple[FileKind, bytes]]


class WorkdirArchive:
    """A folder with one file for each workdir, named by its digest. Losing a file loses no result."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._opened: dict[str, Workdir | None] = {}

    def files(self) -> dict[str, Path]:
        """Returns the archive's files, by the digest of the workdir in each."""
        return {file.name.partition(".")[0]: file for file in self._folder.glob("*.json.gz")}

    def keep(self, workdir: StartingFiles, mask: Callable[[str], str]) -> None:
        """Adds a workdir to the archive, unless it is empty, is there already or holds a secret."""
        file = self._folder / f"{workdir.digest}.json.gz"
        if not workdir.tree or file.exists():
            return
        if any(mask(text) != text for text in _texts(workdir)):
            return
        with suppress(EvalError):
            write_file(file, _gzipped(_document(workdir)))

    def find(self, digest: str) -> Workdir | None:
        """Returns the workdir with this digest, or None if its file is missing or damaged."""
        if digest not in self._opened:
            file = self.files().get(digest)
            workdir = _read(file) if file else None
            self._opened[digest] = workdir if workdir and workdir.digest == digest else None
        return self._opened[digest]


def _texts(workdir: StartingFiles) -> Iterator[str]:
    """Yields the paths and contents. The slices of a large file overlap, so that one holds a secret whole."""
    for path, entry in workdir.tree.items():
        yield path
        for start in range(0, len(entry.data), _SLICE_BYTES):
            yield entry.data[start : start + _SLICE_BYTES + _OVERLAP_BYTES].decode(errors="replace")


def _document(workdir: StartingFiles) -> Iterator[bytes]:
    """Yields the JSON of an `_ArchivedWorkdir` in pieces, since a single file may be very large."""
    yield b'{"format":1,"entries":{'
    for index, (path, entry) in enumerate(workdir.tree.items()):
        yield b'%b%b:["%b","' % (b"," if index else b"", msgspec.json.encode(path), entry.kind.encode())
        for start in range(0, len(entry.data), _SLICE_BYTES):
            yield base64.b64encode(entry.data[start : start + _SLICE_BYTES])
        yield b'"]'
    yield b"}}"


def _gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(level=1, wbits=_WITH_GZIP_HEADER)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def _read(file: Path) -> Workdir | None:
    try:
        entries = msgspec.json.decode(gzip.decompress(file.read_bytes()), type=_ArchivedWorkdir).entries
        return Workdir(with_entries({}, ((path, TreeEntry(*entry)) for path, entry in entries.items())))
    except (OSError, EOFError, zlib.error, msgspec.MsgspecError, CallError):
        return None

"""Reads and writes files, and decodes the versioned JSON documents in them."""

import io
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from ai_eval.util.errors import EvalError, NewerFormatError, Problem

MAX_DOCUMENT_BYTES = 1024**3
_OPEN_FILES = re.compile(r"/dev/fd|/proc/.+/fd")
Document = TypeVar("Document")


class _Versioned(msgspec.Struct):
    format: int


def decode_document(data: bytes, source: str, kind: type[Document], newest_format: int) -> Document:
    """Returns the document as a `kind`. Raises `NewerFormatError` if a later release wrote it."""
    text = data.decode("utf-8-sig")
    version = msgspec.json.decode(text, type=_Versioned).format
    if version > newest_format:
        message = f"it has format {version}, and this ai-eval reads up to {newest_format}"
        raise NewerFormatError(Problem(message, source, fix="Upgrade ai-eval."))
    return msgspec.json.decode(text, type=kind)


@contextmanager
def open_file(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that can be read more than once, even if it is a pipe. Raises `EvalError`."""
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            fix = "Make it again, from fewer cases or repeats."
            raise EvalError(Problem("it is over the limit of 1 GiB", str(path), fix=fix))
        with path.open("rb") as file:
            yield file if file.seekable() else io.BytesIO(file.read())
    except OSError as error:
        raise EvalError(Problem(f"can't be read: {error.strerror}", str(path))) from None


def read_file(path: Path) -> bytes:
    """Returns a file's content, or raises `EvalError`."""
    with open_file(path) as file:
        return file.read()


def write_file(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Writes a file, whole or from pieces, or raises `EvalError`.

    An existing file is replaced only once the new one is complete, since it may be a baseline or a cassette.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        target = replaceable_file(path)
        if target is None:
            _write(path, data)
            return
        draft = target.with_name(f".ai-eval-{os.urandom(4).hex()}")
        try:
            _write(draft, data)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise EvalError(Problem(f"can't be written: {error.strerror}", str(path))) from None


def replaceable_file(path: Path) -> Path | None:
    """Returns the file that a path names, behind any links, or None if it can only be written in place.

    That is so for a device, a pipe, and an open file such as /dev/stdout, which others may go on writing to.
    """
    with suppress(FileNotFoundError):
        if not stat.S_ISREG(path.stat().st_mode):  # This raises for a loop of links.
            return None
    target = path
    while not _OPEN_FILES.fullmatch(str(target.parent.resolve())):
        if not target.is_symlink():
            is_in_locked_folder = target != path and not os.access(target.parent, os.W_OK)
            return None if is_in_locked_folder else target
        target = target.parent / target.readlink()
    return None


def _write(path: Path, data: bytes | Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines([data] if isinstance(data, bytes) else data)

"""Reads and writes files, and decodes the versioned JSON documents in them."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from ai_eval.util.errors import EvalError, NewerFormatError, Problem

MAX_DOCUMENT_BYTES = 1024**3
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
            raise EvalError(Problem("it is over the limit of 1 GiB", str(path)))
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
        if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
            _write(path, data)
            return
        draft = path.with_name(f".ai-eval-{os.urandom(4).hex()}")
        try:
            _write(draft, data)
            if path.exists():
                draft.chmod(path.stat().st_mode)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise EvalError(Problem(f"can't be written: {error.strerror}", str(path))) from None


def _write(path: Path, data: bytes | Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines([data] if isinstance(data, bytes) else data)

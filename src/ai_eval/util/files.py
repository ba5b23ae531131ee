"""Reads and writes whole files, and decodes the versioned JSON documents in them."""

import os
from pathlib import Path
from typing import TypeVar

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


def read_file(path: Path) -> bytes:
    """Returns a file's content, or raises `EvalError`."""
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise EvalError(Problem("it is over the limit of 1 GiB", str(path)))
        return path.read_bytes()
    except OSError as error:
        raise EvalError(Problem(f"can't be read: {error.strerror}", str(path))) from None


def write_file(path: Path, data: bytes) -> None:
    """Writes a file, or raises `EvalError`.

    An existing file is replaced only once the new one is complete, since it may be a baseline or a cassette.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
            path.write_bytes(data)
            return
        draft = path.with_name(f".ai-eval-{os.urandom(4).hex()}")
        try:
            draft.write_bytes(data)
            if path.exists():
                draft.chmod(path.stat().st_mode)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise EvalError(Problem(f"can't be written: {error.strerror}", str(path))) from None

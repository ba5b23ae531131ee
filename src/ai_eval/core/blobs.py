"""Images and the files of checkpoints, whose bytes are stored once however many trials have them.

In memory, each trial holds all its blobs. In storage only the first holder of a blob has the bytes, and the
others have its digest with no bytes.
"""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_BLOB_BYTES = 16 * 1024**2
"""The most that is stored of one trial's images and checkpoints together."""

Blobs = dict[str, bytes]
"""The contents of files, by their digests."""
ImageForm = Literal["bytes", "pillow", "path", "name"]
"""How a subject gave an image. A `path` is a `Path` to a file of the workdir, and a `name` is one as text."""
FileKind = Literal["file", "executable", "link", "folder"]
FINAL = 0
"""The step number that stands for the end of a trial. Real steps count from 1."""

_StepNumber = Annotated[int, Meta(ge=0, description="From 1; 0 is the end of the trial.")]


class StoredImage(Struct, omit_defaults=True):
    """An output that is an image."""

    step: _StepNumber
    blob: str
    form: ImageForm


class Checkpoint(Struct, omit_defaults=True):
    """The files at one step, as far as they differ from the suite's workdir."""

    step: _StepNumber
    files: Annotated[dict[str, tuple[FileKind, str]], Meta(description="Each path's kind and blob.")] = {}
    removed: list[str] = []


def blob_digest(data: bytes) -> str:
    """Returns the name of a blob. Nothing is stored for an empty file, whose name is empty."""
    return hashlib.sha256(data).hexdigest()[:32] if data else ""


def without_repeats(blobs: Blobs, held: set[str]) -> Blobs:
    """Returns the blobs without the bytes of those in `held`, to which it adds the others."""
    stored = {digest: b"" if digest in held else data for digest, data in blobs.items()}
    held.update(digest for digest, data in blobs.items() if data)
    return stored


def fill_in_repeats(holders: Iterable[Blobs]) -> None:
    """Gives each holder the bytes that another has. Raises `ValueError` if some were altered."""
    holders = [blobs for blobs in holders if blobs]
    known = {digest: data for blobs in holders for digest, data in blobs.items() if data}
    if any(blob_digest(data) != digest for digest, data in known.items()):
        raise ValueError("an image or a checkpoint's file does not match its digest")
    for blobs in holders:
        blobs.update({digest: known.get(digest, b"") for digest in blobs})

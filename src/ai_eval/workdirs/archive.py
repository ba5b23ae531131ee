"""The workdirs that stored runs started from, so that a run can be regraded after its suite's has changed."""

import gzip
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from ai_eval.core.errors import CallError
from ai_eval.core.results import FileKind
from ai_eval.trial.plan import StartingFiles
from ai_eval.workdirs.tree import TreeEntry, Workdir, with_entries


class _Document(msgspec.Struct):
    format: Literal[1]
    entries: dict[str, tuple[FileKind, bytes]]


class WorkdirArchive:
    """One file for each workdir, named by its digest. Losing one loses no result."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._opened: dict[str, Workdir | None] = {}

    def files(self) -> dict[str, Path]:
        return {file.name.partition(".")[0]: file for file in self._folder.glob("*.json.gz")}

    def keep(self, workdir: StartingFiles, mask: Callable[[str], str]) -> None:
        """One that holds a secret is not kept."""
        file = self._folder / f"{workdir.digest}.json.gz"
        if not workdir.tree or file.exists():
            return
        for path, entry in workdir.tree.items():
            if mask(text := path + entry.data.decode(errors="replace")) != text:
                return
        partial = file.with_suffix(f".{os.getpid()}")
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            try:
                partial.write_bytes(gzip.compress(msgspec.json.encode(_Document(1, dict(workdir.tree))), 1))
                partial.replace(file)
            finally:
                partial.unlink(missing_ok=True)

    def find(self, digest: str) -> Workdir | None:
        if digest not in self._opened:
            file = self.files().get(digest)
            workdir = file and _read(file)
            self._opened[digest] = workdir if workdir and workdir.digest == digest else None
        return self._opened[digest]


def _read(file: Path) -> Workdir | None:
    try:
        entries = msgspec.json.decode(gzip.decompress(file.read_bytes()), type=_Document).entries
        return Workdir(with_entries({}, ((path, TreeEntry(*each)) for path, each in entries.items())))
    except (OSError, EOFError, zlib.error, msgspec.MsgspecError, CallError):
        return None

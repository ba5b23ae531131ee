"""Reads and writes the files of approved outputs that the snapshot methods compare with."""

import json
import threading
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Literal

import msgspec

from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.files import decode_document, read_file, write_file

FORMAT = 1
UPDATE_VARIABLE = "EVAL_UPDATE_SNAPSHOTS"


class _Document(msgspec.Struct):
    format: Literal[1]
    snapshots: dict[str, dict[str, Any]]


class SnapshotFile:
    """A file of outputs by suite and case. It is read when first needed, and written only if it changed."""

    def __init__(self, path: Path, shown: str) -> None:
        self.shown = shown
        self._path = path
        self._groups: dict[str, dict[str, Any]] | None = None
        self._saved_text = ""
        self.lock = threading.Lock()

    def group(self, name: str) -> dict[str, Any]:
        """Returns one suite's outputs, by case. Changes to them are written by `save`."""
        if self._groups is None:
            self._groups = self._read() if self._path.exists() else {}
            self._saved_text = self._text()
        return self._groups.setdefault(name, {})

    def _read(self) -> dict[str, dict[str, Any]]:
        try:
            return decode_document(read_file(self._path), self.shown, _Document, FORMAT).snapshots
        except (ValueError, RecursionError, msgspec.MsgspecError) as error:
            fix = "Mend it, or delete it and update the snapshots."
            raise EvalError(
                Problem(f"it is not a file of snapshots ({error})", self.shown, fix=fix)
            ) from None

    def _text(self) -> str:
        groups = {
            name: dict(sorted(outputs.items()))
            for name, outputs in sorted((self._groups or {}).items())
            if outputs
        }
        return json.dumps({"format": FORMAT, "snapshots": groups}, indent=2, ensure_ascii=False) + "\n"

    def save(self) -> None:
        with self.lock:
            if self._groups is not None and (text := self._text()) != self._saved_text:
                write_file(self._path, text.encode())
                self._saved_text = text


class Snapshots:
    """The approved outputs of one variant of a suite.

    `file` is called only if a method needs the outputs, as not every suite has a module to keep them beside.
    """

    def __init__(
        self, file: Callable[[], SnapshotFile], title: str, updating: bool, mask: Callable[[str], str]
    ) -> None:
        self.updating = updating
        self.mask = mask
        self.file: SnapshotFile | None = None
        self.approved: dict[str, Any] = {}
        self._get_file = file
        self._title = title

    def open(self) -> None:
        self.file = self._get_file()
        self.approved = self.file.group(self._title)

    def approve(self, case: str, output: Any) -> None:
        assert self.file
        with self.file.lock:
            self.approved[case] = output

    def keep_only(self, cases: Collection[str]) -> None:
        """Drops the outputs of all other cases, if the snapshots are being updated."""
        if self.updating:
            for removed_case in self.approved.keys() - cases:
                del self.approved[removed_case]

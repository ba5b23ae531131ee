"""Lifts the `csv` module's limit on the size of a field, which is one setting for the whole process."""

import csv
from contextlib import AbstractContextManager, ExitStack

from ai_eval.patches.scope import SharedPatch
from ai_eval.util.files import MAX_FILE_BYTES


def large_csv_fields() -> AbstractContextManager[None]:
    """Lets a field be as large as a whole file may be, for the length of a `with` block."""
    return _patch


def _lift_limit(undo: ExitStack) -> None:
    original = csv.field_size_limit()
    undo.callback(csv.field_size_limit, original)
    csv.field_size_limit(max(original, MAX_FILE_BYTES))


_patch = SharedPatch(_lift_limit)

"""Lifts the `csv` module's limit on the size of a field, which is one setting for the whole process."""

import csv
from contextlib import AbstractContextManager, ExitStack

from ai_eval.patches.scope import SharedPatch

_LARGEST_LIMIT = 2**31 - 1  # The limit is a C long.


def large_csv_fields() -> AbstractContextManager[None]:
    """Lets a field be of any size, for the length of a `with` block. Files have a limit of their own."""
    return _patch


def _lift_limit(undo: ExitStack) -> None:
    original = csv.field_size_limit()
    undo.callback(csv.field_size_limit, original)
    csv.field_size_limit(max(original, _LARGEST_LIMIT))


_patch = SharedPatch(_lift_limit)

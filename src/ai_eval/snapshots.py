"""Lets an ordinary test, such as one run by pytest, compare a value with its approved snapshot."""

import os
import sys
from pathlib import Path
from typing import Any, get_args

from ai_eval.evaluators.snapshots import Match, against_snapshot
from ai_eval.trial.snapshots import UPDATE_VARIABLE, SnapshotFile
from ai_eval.util.secrets import Masker
from ai_eval.util.values import to_json

__all__ = ["assert_snapshot"]


def assert_snapshot(
    name: str,
    value: Any,
    *,
    match: Match = "exact",
    min: float = 0.9,
    path: str | os.PathLike[str] | None = None,
) -> None:
    """Raises `AssertionError` if the value differs from its snapshot, or if it has no snapshot yet.

    With EVAL_UPDATE_SNAPSHOTS=1 the snapshot is written instead. Snapshots are kept in the file at `path`,
    which by default is beside the caller's source file.
    """
    __tracebackhide__ = True
    if match not in get_args(Match) or not 0 <= min <= 1:
        raise ValueError(f"`match` is one of {', '.join(get_args(Match))}, and `min` is from 0 to 1")
    if path:
        file_path = Path(path)
    else:
        caller_file = Path(sys._getframe(1).f_code.co_filename)
        file_path = caller_file.with_suffix(".snapshots.json")
    file = SnapshotFile(file_path, str(file_path))
    actual = to_json(value, Masker(os.environ))
    approved = file.group("tests")
    if os.environ.get(UPDATE_VARIABLE) == "1":
        approved[name] = actual
        file.save()
        return
    if name not in approved:
        fix = f"Run with {UPDATE_VARIABLE}=1, and commit it."
        raise AssertionError(f"{file_path} has no snapshot '{name}'. {fix}")
    score = against_snapshot(actual, approved[name], match, min)
    if not score.passed:
        raise AssertionError(f"'{name}' differs from its snapshot in {file_path}: {score.comment}")

"""Snapshots in ordinary tests."""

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
    """Raise `AssertionError` unless the value matches its snapshot, or if there is none.

    With EVAL_UPDATE_SNAPSHOTS=1 the snapshot is written, by default to a file beside the caller's.
    """
    __tracebackhide__ = True
    if match not in get_args(Match) or not 0 <= min <= 1:
        raise ValueError(f"`match` is one of {', '.join(get_args(Match))}, and `min` is from 0 to 1")
    place = Path(path) if path else Path(sys._getframe(1).f_code.co_filename).with_suffix(".snapshots.json")
    file, actual = SnapshotFile(place, str(place)), to_json(value, Masker(os.environ))
    approved = file.group("tests")
    if os.environ.get(UPDATE_VARIABLE) == "1":
        approved[name] = actual
        file.save()
    elif name not in approved:
        raise AssertionError(
            f"{place} has no snapshot '{name}'. Run with {UPDATE_VARIABLE}=1, and commit it."
        )
    elif not (score := against_snapshot(actual, approved[name], match, min)).passed:
        raise AssertionError(f"'{name}' differs from its snapshot in {place}: {score.comment}")

"""Reads data that comes from pandas: its tables, and its marks for an empty cell. It never imports pandas."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from ai_eval.core.suite import Case
from ai_eval.util.missing import is_missing


def is_data_frame(value: Any) -> bool:
    """Returns whether the value is a DataFrame of pandas or of Polars."""
    return any(kind.__name__ == "DataFrame" for kind in type(value).__mro__)


def records_of_frame(frame: Any) -> list[dict[str, Any]]:
    """Returns each row as a mapping of plain values, with None for an empty cell."""
    if hasattr(frame, "to_dicts"):
        records = frame.to_dicts()
    else:
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        # One empty cell makes pandas hold a column of whole numbers as floats, and 42 would read "42.0".
        with_gaps = frame.columns[frame.isna().any()]
        frame = frame.astype(frame[with_gaps].convert_dtypes().dtypes.to_dict())
        records = frame.to_dict("records")
    return [{str(column): _plain(cell) for column, cell in record.items()} for record in records]


def _plain(cell: Any) -> Any:
    if is_missing(cell):
        return None
    return cell.tolist() if type(cell).__module__ == "numpy" else cell


def without_missing(
    record: Mapping[str, Any], parts: Collection[str], texts: Collection[str]
) -> dict[str, Any]:
    """Returns the record with None for an empty cell among `parts`, and "" for one among `texts`."""
    cleaned = dict(record)
    for column, value in record.items():
        if column in parts and is_missing(value):
            cleaned[column] = None
        elif column in texts and is_missing(value):
            cleaned[column] = ""
    return cleaned


def case_without_missing(case: Case[Any, Any]) -> Case[Any, Any]:
    """Returns the case with None for an `expected`, `id` or `label` that was an empty cell."""
    missing: dict[str, Any] = {
        name: None for name in ("expected", "id", "label") if is_missing(getattr(case, name))
    }
    return dataclasses.replace(case, **missing) if missing else case

"""Knows the marks that pandas and NumPy put in an empty cell, without importing either."""

from typing import Any


def is_missing(value: Any) -> bool:
    """Returns whether the value is NaN, `pandas.NA` or NaT."""
    kind = type(value)
    if kind is str or value is None:
        return False
    if isinstance(value, float) or (kind.__module__ == "numpy" and getattr(value, "ndim", None) == 0):
        return bool(value != value)
    return kind.__name__ in ("NAType", "NaTType")

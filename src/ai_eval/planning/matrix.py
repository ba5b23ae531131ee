"""Expands a suite's `matrix` into variants, each with a name that stays the same from run to run."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ai_eval.core.suite import Chat
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.signatures import name_of
from ai_eval.util.values import text_of

MAX_VARIANTS = 1000
_MAX_NAME_LENGTH = 40


def variants(matrix: Mapping[str, Any] | None) -> list[tuple[str | None, dict[str, Any]]]:
    """Returns each variant's name and its value on each axis. With no matrix there is one, with no name."""
    if not matrix:
        return [(None, {})]
    axes = {axis: _values_by_name(axis, values) for axis, values in sorted(matrix.items())}
    if math.prod(map(len, axes.values())) > MAX_VARIANTS:
        raise EvalError(f"the matrix has more than the limit of {MAX_VARIANTS:,} variants")
    points: list[tuple[str | None, dict[str, Any]]] = []
    for names in itertools.product(*axes.values()):
        name_by_axis = dict(zip(axes, names, strict=True))
        title = ", ".join(f"{axis}={name}" for axis, name in name_by_axis.items())
        points.append((title, {axis: axes[axis][name] for axis, name in name_by_axis.items()}))
    return points


def _values_by_name(axis: str, values: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    """Returns the values of one axis, under the names that the user gave or that are derived from them."""
    if isinstance(values, Mapping):
        return {str(name): value for name, value in values.items()}
    named = {_name_of_value(axis, value, position): value for position, value in enumerate(values, 1)}
    if len(named) < len(values):
        fix = "Give a mapping from your own names to the values."
        raise EvalError(Problem(f"two values of `matrix.{axis}` have one name", fix=fix))
    return named


def _name_of_value(axis: str, value: Any, position: int) -> str:
    if isinstance(value, Chat):
        return value.model
    if getattr(value, "__name__", None) == "<lambda>":
        message = f"`matrix.{axis}` holds a lambda, which has no name to find its variant's baseline by"
        raise EvalError(Problem(message, fix="Use `def`, or give a mapping from names to functions."))
    if callable(value):
        return name_of(value)
    if not isinstance(value, str | int | float):
        return f"#{position}"
    text = f"{value:g}" if isinstance(value, float) else text_of(value)
    is_long_sentence = len(text) > _MAX_NAME_LENGTH and " " in text
    # A prompt is named by its position, so that after an edit it is still compared with its baseline.
    if axis in ("prompt", "system") or "\n" in text or is_long_sentence:
        return f"#{position}"
    return text

"""The points of a suite's `matrix`, each with a name that stays the same from run to run."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ai_eval.core.suite import Chat
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.signatures import name_of
from ai_eval.util.values import text_of

MAX_VARIANTS = 1000
_MAX_NAME = 40


def variants(matrix: Mapping[str, Any] | None) -> list[tuple[str | None, dict[str, Any]]]:
    if not matrix:
        return [(None, {})]
    axes = {axis: _named(axis, values) for axis, values in sorted(matrix.items())}
    if math.prod(map(len, axes.values())) > MAX_VARIANTS:
        raise EvalError(f"the matrix has more than the limit of {MAX_VARIANTS:,} variants")
    points = []
    for names in itertools.product(*axes.values()):
        chosen = dict(zip(axes, names, strict=True))
        title = ", ".join(f"{axis}={name}" for axis, name in chosen.items())
        points.append((title, {axis: axes[axis][name] for axis, name in chosen.items()}))
    return list(points)


def _named(axis: str, values: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(values, Mapping):
        return {str(name): value for name, value in values.items()}
    named = {_name(axis, value, position): value for position, value in enumerate(values, 1)}
    if len(named) < len(values):
        fix = "Give a mapping from your own names to the values."
        raise EvalError(Problem(f"two values of `matrix.{axis}` have one name", fix=fix))
    return named


def _name(axis: str, value: Any, position: int) -> str:
    if isinstance(value, Chat):
        return value.model
    if getattr(value, "__name__", None) == "<lambda>":
        message = f"`matrix.{axis}` holds a lambda, which has no name to find its variant's baseline by"
        raise EvalError(Problem(message, fix="Use `def`, or give a mapping from names to functions."))
    if callable(value):
        return name_of(value)
    if not isinstance(value, str | int | float):
        return f"#{position}"
    # A prompt goes by its position, so that an edit to it is compared and does not lose its baseline.
    text = text_of(value) if not isinstance(value, float) else f"{value:g}"
    is_prose = axis in ("prompt", "system") or "\n" in text or (len(text) > _MAX_NAME and " " in text)
    return f"#{position}" if is_prose else text

"""What a trial's output and steps become in a run, and whether that is all of them."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import msgspec

from ai_eval.core.results import Loss, Step
from ai_eval.util.values import text_of, to_json, valid_text

MAX_STORED_LOG = 20_000
MAX_STORED_STEPS = 1024**2


def end_of(log: str) -> str:
    return log if len(log) <= MAX_STORED_LOG else "…" + log[-MAX_STORED_LOG:]


def loss_in(original: Any, stored: Any) -> Loss | None:
    """Why the stored value is not the original, if it is not. A lone surrogate's escape stands for it."""
    kind = type(stored)
    # LangChain's StrOutputParser gives a subclass of str.
    is_alike = kind in (str, float) and isinstance(original, kind) and not isinstance(original, Enum)
    if type(original) is not kind and not is_alike:
        return "object"
    if kind is str:
        return None if valid_text(original) == stored else "masked"
    if kind is dict:
        if len(original) != len(stored):
            return "object"
        original, stored = [*original, *original.values()], [*stored, *stored.values()]
    elif kind is not list:
        return None
    return next(filter(None, map(loss_in, original, stored)), None)


def stored_steps(steps: Sequence[Step], mask: Callable[[str], str]) -> tuple[tuple[Step, ...], Loss | None]:
    """Past the limit every step keeps its place, and the start of each value."""
    original = [[step.output, step.tool, step.args, step.result] for step in steps]
    rows = to_json(original, mask)
    loss = loss_in(original, rows)
    if len(msgspec.json.encode(rows)) > MAX_STORED_STEPS:
        room, loss = MAX_STORED_STEPS // (4 * len(rows)), "large"
        rows = [[_cut(value, room) for value in row] for row in rows]
    return tuple(Step(*row) for row in rows), loss


def _cut(value: Any, room: int) -> Any:
    return value if len(text := text_of(value)) <= room else text[:room] + "…"

"""Cuts a trial's logs and steps to the size that is stored, and says whether anything was lost."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import msgspec

from ai_eval.core.conversation import Turn
from ai_eval.core.trial import Loss, Step
from ai_eval.util.values import text_of, to_json, valid_text

MAX_STORED_LOG = 20_000
MAX_STORED_STEPS = 1024**2


def end_of(log: str) -> str:
    """Returns as much of the log's end as is stored."""
    return log if len(log) <= MAX_STORED_LOG else "…" + log[-MAX_STORED_LOG:]


def loss_in(original: Any, stored: Any) -> Loss | None:
    """Returns why the stored value is not the original, or None if it is.

    A lone surrogate that was stored as its escape does not count as a loss.
    """
    kind = type(stored)
    # LangChain's StrOutputParser gives a subclass of str.
    is_subclass = kind in (str, float) and isinstance(original, kind) and not isinstance(original, Enum)
    if type(original) is not kind and not is_subclass:
        return "object"
    if kind is str:
        return None if valid_text(original) == stored else "masked"
    if kind is dict:
        if len(original) != len(stored):
            return "object"
        original = [*original, *original.values()]
        stored = [*stored, *stored.values()]
    elif kind is not list:
        return None
    return next(filter(None, map(loss_in, original, stored)), None)


def stored_steps(steps: Sequence[Step], mask: Callable[[str], str]) -> tuple[tuple[Step, ...], Loss | None]:
    """Returns the steps as they are stored, and any loss.

    Past the limit of size, every step keeps its place and the start of each of its values.
    """
    original = [[step.output, step.tool, step.args, step.result] for step in steps]
    rows = to_json(original, mask)
    loss = loss_in(original, rows)
    if len(msgspec.json.encode(rows)) > MAX_STORED_STEPS:
        loss = "large"
        max_length = MAX_STORED_STEPS // (4 * len(rows))
        rows = [[_cut(value, max_length) for value in row] for row in rows]
    return tuple(Step(*row) for row in rows), loss


def stored_turns(turns: Sequence[Turn], mask: Callable[[str], str]) -> tuple[tuple[Turn, ...], Loss | None]:
    """Returns a conversation as it is stored, and any loss."""
    original = [[turn.user, turn.answer] for turn in turns]
    rows = to_json(original, mask)
    return tuple(Turn(*row) for row in rows), loss_in(original, rows)


def _cut(value: Any, max_length: int) -> Any:
    return value if len(text := text_of(value)) <= max_length else text[:max_length] + "…"

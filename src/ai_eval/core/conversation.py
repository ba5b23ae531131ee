"""What is stored of a conversation."""

from collections.abc import Iterable
from typing import Annotated, Any

from msgspec import Meta, Struct

from ai_eval.util.spill import spillable


@spillable("answer")
class Turn(Struct, omit_defaults=True):
    """What the user said, and what the subject answered."""

    user: Annotated[Any, Meta(description="A text, or a list of content parts.")]
    answer: Annotated[str | None, Meta(description="Null if the subject failed at this turn.")] = None


def messages_of(turns: Iterable[Turn]) -> list[dict[str, Any]]:
    """Returns the turns as chat messages, each with a `role` and a `content`."""
    messages = []
    for turn in turns:
        messages.append({"role": "user", "content": turn.user})
        if turn.answer is not None:
            messages.append({"role": "assistant", "content": turn.answer})
    return messages

"""The placeholders that hand one turn of a conversation to an endpoint or a program."""

from collections.abc import Set
from typing import Any

from ai_eval.trial.plan import PlannedCase
from ai_eval.trial.state import current_conversation
from ai_eval.util.errors import EvalError, Problem

HISTORY_PLACEHOLDERS = frozenset({"messages", "history", "thread_id"})
"""The placeholders through which a subject can know the earlier turns."""


def values_for_turn(case: PlannedCase) -> dict[str, Any]:
    """Returns all that a placeholder can name at the current turn. `input` is the user's new message."""
    conversation = current_conversation()
    messages = conversation.messages
    # These come last, since a dataset's own `thread_id` would be shared by all trials of its case.
    return {
        **case.template_values(),
        "input": messages[-1]["content"],
        "messages": messages,
        "history": messages[:-1],
        "thread_id": conversation.thread_id,
    }


def require_history(names: Set[str], what: str) -> None:
    """Raises `EvalError` if none of these placeholders would give the subject the earlier turns."""
    if names.isdisjoint(HISTORY_PLACEHOLDERS):
        fix = (
            "Put {messages} in it for all messages so far. Or, beside {input}, put {history} for the "
            "earlier ones, or {thread_id} if the bot keeps them itself."
        )
        raise EvalError(Problem(f"{what} would lose the conversation's earlier turns", fix=fix))

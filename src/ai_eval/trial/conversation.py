"""A conversation in progress, and the user who takes part in it."""

import re
import uuid
from typing import Any, Protocol

from msgspec import Struct, field

from ai_eval.core.conversation import Turn, messages_of
from ai_eval.util.values import safe_copy

# A thread's id is a random UUID, since a checkpointer may outlive the run. Its fixed start makes it easy to
# find in a request, where it would otherwise keep every recording from matching.
_THREAD_PREFIX = "a1e7a1c0"
_THREAD_ID = re.compile(_THREAD_PREFIX + r"(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _new_thread_id() -> str:
    return _THREAD_PREFIX + str(uuid.uuid4())[len(_THREAD_PREFIX) :]


def without_thread_ids(text: str) -> str:
    """Returns the text with a mark in place of each id that we gave to a conversation."""
    return _THREAD_ID.sub("<thread_id>", text)


class Conversation(Struct):
    """One try at holding a case's conversation. A retry starts a new one."""

    turns: list[Turn] = field(default_factory=list)
    """The turns so far. While the subject is being called, the last one has no answer."""
    thread_id: str = field(default_factory=_new_thread_id)
    last_result: Any = None
    """What the subject returned at the turn before, such as an agent's whole state."""

    @property
    def messages(self) -> list[dict[str, Any]]:
        """A copy of all that was said, as chat messages."""
        messages: list[dict[str, Any]] = safe_copy(messages_of(self.turns))
        return messages


class User(Protocol):
    """The other side of a suite's conversations."""

    @property
    def is_simulated(self) -> bool:
        """Whether a model plays the user."""

    @property
    def digest(self) -> str:
        """A digest of how the user behaves, apart from what each case says."""

    def check(self, input: Any) -> None:
        """Raises `EvalError` if a case with this input can't be held as a conversation."""

    def next_turn(self, input: Any, conversation: Conversation) -> Any:
        """Returns what the user says next, or None to end the conversation."""

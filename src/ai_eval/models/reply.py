"""The interface of a chat model: it takes messages and options, and gives an answer."""

from dataclasses import dataclass, field
from typing import Any, Protocol

Messages = list[dict[str, Any]]


@dataclass(frozen=True)
class Answer:
    """A chat model's reply. `cut_off` means that it ended at the limit of tokens."""

    text: str
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    cut_off: bool = False


class ChatModel(Protocol):
    """What each client in `clients.py` builds."""

    def complete(self, messages: Messages, options: dict[str, Any]) -> Answer: ...


def with_system(messages: Messages, system: str) -> Messages:
    """Returns the messages with this system prompt before any that they have.

    The two are joined into one message, because many chat templates take only one.
    """
    existing = messages[0].get("content") if messages[0]["role"] == "system" else None
    if isinstance(existing, str):
        return [{**messages[0], "content": f"{system}\n\n{existing}"}, *messages[1:]]
    return [{"role": "system", "content": system}, *messages]

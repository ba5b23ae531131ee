"""What every chat model is to us: messages and options in, a reply out."""

from dataclasses import dataclass, field
from typing import Any, Protocol

Messages = list[dict[str, Any]]


@dataclass(frozen=True)
class Reply:
    text: str
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    cut_off: bool = False


class ChatModel(Protocol):
    def complete(self, messages: Messages, options: dict[str, Any]) -> Reply: ...


def served_by(model: object, fingerprint: object) -> str | None:
    """How a trial names what answered it."""
    if not model:
        return None
    return f"{model} ({fingerprint})" if fingerprint else str(model)

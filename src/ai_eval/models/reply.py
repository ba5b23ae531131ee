"""What every chat model is to us: messages and options in, an answer out."""

from dataclasses import dataclass, field
from typing import Any, Protocol

Messages = list[dict[str, Any]]


@dataclass(frozen=True)
class Answer:
    text: str
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    cut_off: bool = False


class ChatModel(Protocol):
    def complete(self, messages: Messages, options: dict[str, Any]) -> Answer: ...

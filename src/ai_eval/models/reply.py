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


def with_system(messages: Messages, system: str) -> Messages:
    """Before any system prompt that they have, and in one message: many chat templates take only one."""
    own = messages[0].get("content") if messages[0]["role"] == "system" else None
    if isinstance(own, str):
        return [{**messages[0], "content": f"{system}\n\n{own}"}, *messages[1:]]
    return [{"role": "system", "content": system}, *messages]

"""The interface of a chat model: it takes messages and options, and gives an answer."""

from typing import Any, Protocol

from msgspec import Struct, field

from ai_eval.core.errors import TransientError
from ai_eval.replies.reply import Ending, ModelReply

Messages = list[dict[str, Any]]


class ChatAnswer(Struct, frozen=True):
    """A chat model's reply, as a subject or a judge needs it."""

    text: str
    """What follows any thinking. For a refusal, these are its words."""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    """The tool calls in the client's own shape, in which a subject's output holds them."""
    cut_off: bool = False
    """Whether the reply ended at the limit of tokens."""
    thinking: str = ""
    failure: str | None = None
    """Why this is a failed answer, if it is one."""

    @classmethod
    def of(cls, reply: ModelReply, tool_calls: list[dict[str, Any]]) -> "ChatAnswer":
        """Makes the answer from a reply's reading. A provider's error is raised, so that it is retried."""
        if reply.error:
            raise TransientError(f"the reply holds an error: {reply.error.message}")
        is_cut_off = reply.ending is Ending.TOKEN_LIMIT
        return cls(reply.answer or reply.refusal, tool_calls, is_cut_off, reply.thinking, reply.failure)


class ChatModel(Protocol):
    """What each client in `clients.py` builds."""

    def complete(self, messages: Messages, options: dict[str, Any]) -> ChatAnswer: ...


def with_system(messages: Messages, system: str | None) -> Messages:
    """Returns the messages with this system prompt, if there is one, before any that they have.

    The two are joined into one message, because many chat templates take only one.
    """
    if not system:
        return messages
    existing = messages[0].get("content") if messages[0]["role"] == "system" else None
    if isinstance(existing, str):
        return [{**messages[0], "content": f"{system}\n\n{existing}"}, *messages[1:]]
    return [{"role": "system", "content": system}, *messages]

"""Finds an agent's answer in the conversation that it returns: LangGraph's state, or a list of messages."""

from collections.abc import Mapping
from typing import Any

from ai_eval.util.values import is_message, text_of

_ASKING_ROLES = ("user", "human", "system", "developer")
_ANSWERING_ROLES = ("assistant", "ai", "model", "tool", "function")


def last_message(output: Any) -> str | None:
    """Returns the text of a conversation's last message, or None if the output is no conversation.

    The text is empty if the agent ended on a tool call, or added nothing to what it was asked.
    """
    if isinstance(output, str):
        return None
    messages = _messages_in(output)
    if not isinstance(messages, list | tuple) or not messages:
        return None
    if any(_role_of(message) not in (*_ASKING_ROLES, *_ANSWERING_ROLES) for message in messages):
        return None
    last = messages[-1]
    if _role_of(last) in _ANSWERING_ROLES:
        return text_of(last) if is_message(last) else _text_in(last.get("content"))
    # Outside an agent's state, messages that end on a question are a prompt that the subject built.
    is_agents_state = isinstance(output, Mapping) and is_message(last)
    return "" if is_agents_state else None


def _messages_in(output: Any) -> Any:
    if isinstance(output, Mapping):
        return output.get("messages")
    return getattr(output, "__dict__", {}).get("messages", output)


def _role_of(message: Any) -> Any:
    if is_message(message):
        return str(getattr(message, "role", message.type)).removesuffix("MessageChunk").lower()
    if isinstance(message, Mapping) and ("content" in message or "tool_calls" in message):
        return message.get("role", message.get("type"))
    return None


def _text_in(content: Any) -> str:
    """Returns the text of a message's content, without its thinking, images and tool calls."""
    if not isinstance(content, list):
        return "" if content is None else text_of(content)
    texts = []
    for part in content:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, Mapping) and part.get("type", "text") in ("text", "output_text"):
            texts.append(text_of(part.get("text", "")))
    return "".join(texts)

"""The users that a subject talks to: one who follows a script, and one whom a model plays."""

import ast
import json
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from ai_eval.core.errors import CallError
from ai_eval.core.suite import Chat
from ai_eval.models.catalog import Models
from ai_eval.models.reply import Messages, with_system
from ai_eval.trial.conversation import Conversation, User
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import digest, quote_briefly, text_of, to_json

DEFAULT_MAX_TURNS = 5
END = "[END]"
# Cassettes store these words, so a change to them makes every recorded conversation stale.
_INSTRUCTIONS = (
    "You play a user who is chatting with an assistant. This is who you are and what you want:\n\n"
    "{description}\n\n"
    "Write only the user's next message, and keep it short. Never play the assistant. "
    f"Once you have what you came for, or see that you won't get it, reply with {END} alone."
)
_OPENING = "Hello! How can I help you?"
"""What the user answers first, as many providers refuse a request that has only a system prompt."""


def user_of(conversation: bool | Mapping[str, Any], models: Models) -> User:
    """Returns the user that a suite's `conversation` asks for. Raises `EvalError`."""
    if not isinstance(conversation, Mapping):
        return ScriptedUser()
    model = conversation["user"]
    if not isinstance(model, str | Chat):
        message = f"a {type(model).__name__} can't play the user"
        raise EvalError(Problem(message, fix="Give a model's name, or `chat(...)`."))
    chat = models.supporting(model, conversation.get("endpoint"), conversation.get("defaults"))
    models.prepare(chat)
    return SimulatedUser(chat, int(conversation.get("max_turns", DEFAULT_MAX_TURNS)), models)


class ScriptedUser:
    """Says the turns that a case's input lists, whatever the subject answers."""

    is_simulated = False
    digest = "scripted"

    def check(self, input: Any) -> None:
        _turns_in(input)

    def next_turn(self, input: Any, conversation: Conversation) -> Any:
        remaining = _turns_in(input)[len(conversation.turns) :]
        return remaining[0] if remaining else None


def _turns_in(input: Any) -> list[Any]:
    """Returns the content of each turn, and refuses an input that is not a list of the user's turns."""
    turns = _list_in_cell(input) if isinstance(input, str) else input
    if hasattr(turns, "tolist"):
        turns = turns.tolist()
    if not isinstance(turns, list | tuple) or not turns:
        message = f"a conversation needs a list of the user's turns, and the input is {quote_briefly(input)}"
        fix = 'Write it like ["Hi", "And then?"]. To describe a user, write `conversation: {user: MODEL}`.'
        raise EvalError(Problem(message, fix=fix))
    return list(map(_content_of, turns))


def _list_in_cell(cell: str) -> Any:
    """Reads a list that a table holds as text, as JSON or Python writes it."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(cell.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _content_of(turn: Any) -> Any:
    is_users_message = isinstance(turn, Mapping) and turn.get("role") in ("user", "human")
    content = turn.get("content") if is_users_message else turn
    if is_users_message and isinstance(content, list) and content:
        return to_json(content)
    if isinstance(content, str | int | float) and text_of(content).strip():
        return text_of(content)
    fix = "List only what the user says, each turn as a text. The subject gives the answers."
    raise EvalError(Problem(f"a turn is no message from the user: {quote_briefly(turn)}", fix=fix))


class SimulatedUser(Struct, frozen=True):
    """A model that plays the user whom a case's input describes."""

    chat: Chat
    max_turns: int
    models: Models
    is_simulated = True

    @property
    def digest(self) -> str:
        # The same model at another address plays the same user.
        return digest([self.chat.model, self.chat.defaults, self.max_turns])

    def check(self, input: Any) -> None:
        if not text_of(input).strip():
            raise EvalError(Problem("the input is empty", fix="Say who the user is, and what they want."))

    def next_turn(self, input: Any, conversation: Conversation) -> str | None:
        if len(conversation.turns) >= self.max_turns:
            return None
        messages = with_system(_as_the_user_sees_it(input, conversation), self.chat.defaults.get("system"))
        reply = self.models.complete(self.chat, messages)
        if reply.failure:
            raise CallError(reply.failure)
        words, end, _ = reply.text.partition(END)
        # A farewell is not passed on, or the output would be the subject's reply to that.
        if end and conversation.turns:
            return None
        if not words.strip():
            raise CallError("it ended the conversation before it began" if end else "it said nothing")
        return words.strip()


def _as_the_user_sees_it(description: Any, conversation: Conversation) -> Messages:
    """Returns the conversation with the roles swapped, since the model that plays the user is to answer."""
    messages = [
        {"role": "system", "content": _INSTRUCTIONS.format(description=text_of(description))},
        {"role": "user", "content": _OPENING},
    ]
    for turn in conversation.turns:
        messages.append({"role": "assistant", "content": turn.user})
        messages.append({"role": "user", "content": (turn.answer or "").strip() or "(no answer)"})
    return messages

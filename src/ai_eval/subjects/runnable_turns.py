"""Hands a Runnable one turn of a conversation, in the shape that its input has."""

from collections.abc import Iterator, Mapping
from typing import Any

from ai_eval.trial.conversation import Conversation
from ai_eval.trial.plan import OnOurLoop, PlannedCase
from ai_eval.trial.state import TrialContext, current_conversation
from ai_eval.trial.unseen import watch_for_escapes
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import is_message

_HISTORY_KEYS = ("history", "chat_history")


class RunnableInConversation:
    """Invokes a Runnable for each turn. One that remembers by itself gets only the new message."""

    def __init__(self, runnable: Any) -> None:
        self._runnable = runnable
        self._remembers = any(map(_has_memory, _parts_of(runnable)))
        keys = _input_keys(runnable)
        history_keys = [key for key in _HISTORY_KEYS if key in keys]
        other_keys = [key for key in keys if key not in history_keys]
        self._takes_list = not keys
        self._history_key = history_keys[0] if history_keys and not self._remembers else None
        self._message_key = None
        """The key that takes the text of the new message, unless there is a list of `messages`."""
        if self._takes_list or "messages" in keys:
            return
        if len(other_keys) != 1 or not (self._remembers or history_keys):
            message = f"the Runnable takes {', '.join(keys)}, which can't hold a conversation"
            fix = "Let it take `messages`, or `history` and one more key. Or call it from a `task`."
            raise EvalError(Problem(message, fix=fix))
        self._message_key = other_keys[0]

    def check(self, case: PlannedCase) -> None:
        """A Runnable takes any turn."""

    def __call__(self, case: PlannedCase, trial: TrialContext) -> Any:
        conversation = current_conversation()
        # LangGraph reads the first, and RunnableWithMessageHistory the second.
        ids = {"thread_id": conversation.thread_id, "session_id": conversation.thread_id}
        watch_for_escapes()
        return OnOurLoop(self._runnable.ainvoke(self._input(conversation), {"configurable": ids}))

    def _input(self, conversation: Conversation) -> Any:
        from langchain_core.messages import convert_to_messages

        *history, new = convert_to_messages(conversation.messages)
        if self._remembers:
            history = []
        elif kept := _agents_messages(conversation):
            history = kept
        if self._message_key:
            return {self._message_key: new.content} | (
                {self._history_key: history} if self._history_key else {}
            )
        return [*history, new] if self._takes_list else {"messages": [*history, new]}


def _agents_messages(conversation: Conversation) -> list[Any]:
    """Returns the messages of the agent's last state, which hold its tool calls, if they hold every turn."""
    state = conversation.last_result
    messages = state.get("messages") if isinstance(state, Mapping) else None
    if not isinstance(messages, list) or not all(map(is_message, messages)):
        return []
    questions = sum(message.type == "human" for message in messages)
    return messages if questions >= len(conversation.turns) - 1 else []


def _parts_of(runnable: Any) -> Iterator[Any]:
    """Yields the Runnable, what it wraps, and the steps of a chain."""
    yield runnable
    fields = getattr(runnable, "__dict__", {})
    for part in (fields.get("bound"), fields.get("first"), *fields.get("middle", ()), fields.get("last")):
        if part is not None:
            yield from _parts_of(part)


def _has_memory(runnable: Any) -> bool:
    checkpointer = getattr(runnable, "checkpointer", None)
    return hasattr(checkpointer, "get_tuple") or hasattr(runnable, "get_session_history")


def _input_keys(runnable: Any) -> list[str]:
    """Returns the keys of the Runnable's input, or none if that is not known to be a mapping."""
    if not hasattr(runnable, "get_input_schema"):
        return []
    fields = runnable.get_input_schema().model_fields
    if "root" not in fields:
        return list(fields)
    # A graph's state is a TypedDict, which pydantic holds as the root of a model.
    state = fields["root"].annotation
    is_typed_dict = isinstance(state, type) and issubclass(state, dict)
    return list(getattr(state, "__annotations__", ())) if is_typed_dict else []

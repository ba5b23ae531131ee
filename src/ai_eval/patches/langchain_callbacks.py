"""A LangChain callback that adds to a trial what the wrappers of chat models can't see."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import _configure_hooks, register_configure_hook

from ai_eval.core.retrieval import Retrieval
from ai_eval.replies.loose import as_text
from ai_eval.replies.openai_chat import read_tokens
from ai_eval.replies.reply import ModelReply
from ai_eval.trial.calls import add_unrecordable_call, is_outermost_call
from ai_eval.trial.retrieval import RetrievalSpan, from_langchain
from ai_eval.trial.spans import outermost_calls
from ai_eval.trial.state import current_trial

_NOT_REPLAYED = (
    "this completion model has no recording. Run with --record; "
    "if it does not speak HTTP, wrap the call with `ai_eval.replay.recorded`"
)
_latest_retrieval: ContextVar[RetrievalSpan | None] = ContextVar("ai_eval_retrieval", default=None)
"""The search that the running code last began. LangChain's ids of parents would not do in its place, as a
retriever need not hand its callbacks to those that it calls."""


class _TrialCallback(BaseCallbackHandler):
    """Notes the results of tools and retrievers, and the calls of completion models that the wire missed."""

    run_inline = True
    raise_error = True

    def __init__(self) -> None:
        self._first_spans: dict[UUID, int] = {}
        """For each completion in progress, how many spans its trial had when it began."""
        self._retrievals: dict[UUID, RetrievalSpan] = {}
        """The searches in progress that are not a part of another."""

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        """Does nothing. Without this method, LangChain would call `on_llm_start` for chat models too."""

    def on_llm_start(self, *_: Any, run_id: UUID, **__: Any) -> None:
        trial = current_trial.get()
        if trial and is_outermost_call():
            trial.current_try.has_wrapped_call = True
            if trial.recordings.explain_miss and not trial.recordings.has_wire_calls:
                trial.refuse(_NOT_REPLAYED)
            self._first_spans[run_id] = len(trial.spans)

    def on_llm_error(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self._first_spans.pop(run_id, None)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        trial = current_trial.get()
        first_span = self._first_spans.pop(run_id, None)
        if trial is None or first_span is None:
            return
        if not any(call.is_on_wire for call in outermost_calls(trial.spans[first_span:])):
            if trial.recordings.explain_miss:
                trial.refuse(_NOT_REPLAYED)
            details = response.llm_output or {}
            tokens = read_tokens(details.get("token_usage"))
            add_unrecordable_call(trial, ModelReply(tokens=tokens, model=as_text(details.get("model_name"))))

    def on_retriever_start(self, *_: Any, run_id: UUID, **__: Any) -> None:
        trial = current_trial.get()
        outer = _latest_retrieval.get()
        if trial is None or (outer and outer.is_running):
            return
        span = self._retrievals[run_id] = RetrievalSpan(trial.current_try, is_running=True)
        trial.spans.append(span)
        _latest_retrieval.set(span)

    def on_retriever_end(self, documents: Sequence[Any], *, run_id: UUID, **_: Any) -> None:
        if span := self._end_retrieval(run_id):
            span.retrieval = Retrieval(tuple(map(from_langchain, documents or ())))

    def on_retriever_error(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self._end_retrieval(run_id)

    def _end_retrieval(self, run_id: UUID) -> RetrievalSpan | None:
        span = self._retrievals.pop(run_id, None)
        if span:
            span.is_running = False
            span.seconds = time.monotonic() - span.started
        return span

    def on_tool_end(self, output: Any, **_: Any) -> None:
        trial = current_trial.get()
        if trial and isinstance(output, ToolMessage):
            trial.add_tool_result(output.tool_call_id, output.content)


_CALLBACK = _TrialCallback()
_active_callback: ContextVar[BaseCallbackHandler | None] = ContextVar("ai_eval_callback", default=None)


def register_callback(undo: ExitStack) -> None:
    """Has LangChain add our callback to any that the user's code passes, until `undo` is closed."""
    register_configure_hook(_active_callback, inheritable=True)
    undo.callback(_unregister_callback)


def _unregister_callback() -> None:
    # LangChain has no public way to take a hook back.
    _configure_hooks[:] = [hook for hook in _configure_hooks if hook[0] is not _active_callback]


def listen_in_this_context() -> None:
    """Turns the callback on for the code that runs in the current context."""
    _active_callback.set(_CALLBACK)

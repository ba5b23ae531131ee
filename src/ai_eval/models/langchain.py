"""The seam with LangChain: its chat models, token counts from inside chains, and tracing callbacks."""

import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables.config import (
    ensure_config,
    get_callback_manager_for_config,
    var_child_runnable_config,
)
from langchain_core.tracers.context import register_configure_hook

from ai_eval.models.reply import Answer, ChatModel, Messages
from ai_eval.trial.calls import ReportedUsage, count, is_watched, refuse
from ai_eval.trial.plan import OnOurLoop
from ai_eval.trial.state import current_trial


class _UsageCounter(BaseCallbackHandler):
    """Notes an agent's messages, and counts the calls of completion models, which can't be recorded."""

    run_inline = raise_error = True

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        """Without this, LangChain would call `on_llm_start` for chat models too."""

    def on_llm_start(self, *_: Any, **__: Any) -> None:
        if is_watched() and (trial := current_trial.get()) and trial.recordings.explain_miss:
            refuse(trial, "only chat models can be replayed; wrap this call with `ai_eval.replay.recorded`")

    def on_tool_end(self, output: Any, **_: Any) -> None:
        if isinstance(output, ToolMessage):
            _note([output])

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        generations = [each for batch in response.generations for each in batch]
        messages = [each.message for each in generations if isinstance(each, ChatGeneration)]
        _note(messages)
        if is_watched() and (trial := current_trial.get()) and not messages:
            about = response.llm_output or {}
            used = about.get("token_usage") or {}
            tokens = used.get("prompt_tokens"), used.get("completion_tokens")
            count(trial, ReportedUsage(*tokens, model=about.get("model_name")))


def _note(messages: list[Any]) -> None:
    if (trial := current_trial.get()) and not trial.grading:
        trial.messages += messages


_counter: ContextVar[BaseCallbackHandler | None] = ContextVar("ai_eval_usage", default=None)
_COUNTER = _UsageCounter()
register_configure_hook(_counter, inheritable=True)


def count_usage() -> None:
    """Count LangChain's model calls in the current context, whatever callbacks the user's code passes."""
    _counter.set(_COUNTER)


class ProviderModel:
    """A `provider:model` that LangChain knows."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        from langchain.chat_models import init_chat_model

        self.chat_model = init_chat_model(name, **options)

    def complete(self, messages: Messages, options: dict[str, Any]) -> Answer:
        message = self.chat_model.invoke(messages)  # providers take their options when they are built
        return Answer(str(message.text), [dict(call) for call in message.tool_calls])


def traced(callbacks: list[Any], name: str, input: Any, call: Callable[[], Any]) -> Any:
    """Make the call as a LangChain run, so that the callbacks see it and all that it calls."""
    manager = get_callback_manager_for_config({"callbacks": callbacks})
    trial = current_trial.get()
    manager.add_metadata({"case": trial.case, "attempt": trial.attempt} if trial else {})
    run = manager.on_chain_start(None, input, name=name)

    async def finish(awaitable: Awaitable[Any]) -> Any:
        try:
            output = await awaitable
        except BaseException as error:
            run.on_chain_error(error)
            raise
        run.on_chain_end(output)
        return output

    var_child_runnable_config.set({"callbacks": run.get_child()})
    try:
        output = call()
    except BaseException as error:
        run.on_chain_error(error)
        raise
    if inspect.isawaitable(output):
        return OnOurLoop(finish(output)) if isinstance(output, OnOurLoop) else finish(output)
    run.on_chain_end(output)
    return output


class TracedModel:
    """Shows the calls of our own endpoint client to the callbacks, as a LangChain chat model would."""

    def __init__(self, model: ChatModel, name: str) -> None:
        self._model = model
        self._name = name

    def complete(self, messages: Messages, options: dict[str, Any]) -> Answer:
        manager = get_callback_manager_for_config(ensure_config())
        (run,) = manager.on_chat_model_start(
            {"name": self._name},
            [convert_to_messages(messages)],
            invocation_params={"model": self._name, **options},
            name=self._name,
        )
        try:
            reply = self._model.complete(messages, options)
        except BaseException as error:
            run.on_llm_error(error)
            raise
        generation = ChatGeneration(message=AIMessage(reply.text))
        run.on_llm_end(LLMResult(generations=[[generation]]))
        return reply

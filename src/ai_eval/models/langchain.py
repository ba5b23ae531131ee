"""The seam with LangChain: its chat models, token counts from inside chains, and tracing callbacks."""

import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables.config import (
    ensure_config,
    get_callback_manager_for_config,
    var_child_runnable_config,
)
from langchain_core.tracers.context import register_configure_hook

from ai_eval.core.context import current_trial
from ai_eval.core.plan import OnOurLoop
from ai_eval.core.results import Usage
from ai_eval.models.reply import ChatModel, Messages, Reply, served_by

_COUNTED = "counted_by_ai_eval"


class _UsageCounter(BaseCallbackHandler):
    """Adds every model call to the trial in which it was made."""

    run_inline = True

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        trial = current_trial.get()
        if trial is None or _COUNTED in (response.llm_output or {}):
            return
        generation = next((each for batch in response.generations for each in batch), None)
        message = getattr(generation, "message", None)
        tokens = getattr(message, "usage_metadata", None) or {}
        about = getattr(message, "response_metadata", {})
        trial.count_call(
            Usage(1, tokens.get("input_tokens", 0), tokens.get("output_tokens", 0)),
            served_by(about.get("model_name") or about.get("model"), about.get("system_fingerprint")),
            cut_off=(about.get("finish_reason") or about.get("stop_reason")) in ("length", "max_tokens"),
        )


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

    def complete(self, messages: Messages, options: dict[str, Any]) -> Reply:
        message = self.chat_model.invoke(messages)  # providers take their options when they are built
        return Reply(str(message.text), [dict(call) for call in message.tool_calls])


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

    def complete(self, messages: Messages, options: dict[str, Any]) -> Reply:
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
        run.on_llm_end(LLMResult(generations=[[generation]], llm_output={_COUNTED: True}))
        return reply

"""What we use LangChain for: its chat models as our clients, and its callbacks for tracing."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables.config import (
    ensure_config,
    get_callback_manager_for_config,
    var_child_runnable_config,
)

from ai_eval.models.reply import Answer, ChatModel, Messages
from ai_eval.replies.langchain import read_message
from ai_eval.trial.plan import OnOurLoop
from ai_eval.trial.state import current_trial


class ProviderModel:
    """A chat model that LangChain builds from a name of the form `provider:model`."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        from langchain.chat_models import init_chat_model

        self.chat_model = init_chat_model(name, **options)

    def complete(self, messages: Messages, options: dict[str, Any]) -> Answer:
        message = self.chat_model.invoke(messages)  # It took its options when it was built.
        return Answer.of(read_message(message), [dict(call) for call in message.tool_calls])


def traced(callbacks: list[Any], name: str, input: Any, call: Callable[[], Any]) -> Any:
    """Makes the call as a LangChain run, so that the callbacks see it and all that it calls."""
    manager = get_callback_manager_for_config({"callbacks": callbacks})
    if trial := current_trial.get():
        manager.add_metadata({"case": trial.case, "attempt": trial.attempt})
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

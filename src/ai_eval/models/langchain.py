"""What we use LangChain for: its chat models as our clients, and its callbacks for tracing."""

import inspect
import warnings
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables.config import (
    ensure_config,
    get_callback_manager_for_config,
    var_child_runnable_config,
)

from ai_eval.models.provider_settings import ProviderSettings, check_all_were_taken
from ai_eval.models.reply import ChatAnswer, ChatModel, Messages
from ai_eval.replies.langchain import read_message
from ai_eval.trial.plan import OnOurLoop
from ai_eval.trial.state import current_trial


class ProviderModel:
    """A chat model that LangChain builds from a name of the form `provider:model`."""

    def __init__(self, name: str, settings: ProviderSettings) -> None:
        from langchain.chat_models import init_chat_model

        with warnings.catch_warnings():
            # LangChain warns of each setting that it passes on as it is, which is what we ask of it.
            warnings.filterwarnings("ignore", "(?s).*model_kwargs")
            self.chat_model = init_chat_model(name, **settings.for_building)
        check_all_were_taken(name, settings, self.chat_model)
        tools = settings.for_binding_tools
        self._with_tools = self.chat_model.bind_tools(**tools) if tools else self.chat_model
        self._call_options = settings.for_each_call

    def complete(self, messages: Messages, options: dict[str, Any]) -> ChatAnswer:
        # The options were given when the model was built.
        message = self._with_tools.invoke(messages, **self._call_options)
        return ChatAnswer.of(read_message(message), [dict(call) for call in message.tool_calls])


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

    def complete(self, messages: Messages, options: dict[str, Any]) -> ChatAnswer:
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

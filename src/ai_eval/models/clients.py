"""The table of model clients. To add one, write its builder here, and give it a prefix in `CLIENTS`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from ai_eval.core.suite import Chat
from ai_eval.models.provider_settings import settings_for
from ai_eval.models.reply import ChatModel
from ai_eval.util.errors import EvalError, Problem

if TYPE_CHECKING:
    from ai_eval.models.http import JsonClient

# The providers of LangChain's `init_chat_model`, listed here so that --check need not import it.
PROVIDERS = frozenset(
    "anthropic anthropic_bedrock azure_ai azure_openai baseten bedrock bedrock_converse "
    "bedrock_mantle_anthropic bedrock_mantle_openai cohere deepseek fireworks google_anthropic_vertex "
    "google_genai google_vertexai groq huggingface ibm langsmith litellm meta mistralai nvidia ollama openai "
    "openrouter perplexity together upstage xai".split()
)


class Connections(Protocol):
    """What a builder may use of the suite's settings."""

    traced: bool

    def client(self, endpoint_name: str | None, path: str) -> "JsonClient":
        """Returns an HTTP client for a path of an endpoint, with that endpoint's key."""


Builder = Callable[[Chat, Connections], ChatModel]
"""Builds a model or raises `EvalError`. It imports what it needs itself, so that `--check` stays quick."""


def build_endpoint_model(chat: Chat, connections: Connections) -> ChatModel:
    """Builds our own client for an OpenAI-compatible endpoint."""
    from ai_eval.models.dialects import AdaptingClient
    from ai_eval.models.endpoint import EndpointModel

    name = chat.model.removeprefix("openai:")
    chat_client = connections.client(chat.endpoint, "chat/completions")
    responses_client = connections.client(chat.endpoint, "responses")
    model = EndpointModel(AdaptingClient(chat_client, responses_client), name)
    if not connections.traced:
        return model
    from ai_eval.models.langchain import TracedModel

    return TracedModel(model, name)


def build_langchain_model(chat: Chat, _: Connections) -> ChatModel:
    """Has LangChain build the provider's client."""
    from ai_eval.models.langchain import ProviderModel

    try:
        return ProviderModel(chat.model, settings_for(chat.model, request_options(chat)))
    except EvalError:
        raise
    except Exception as error:
        fix = "For a model on your own server, name its `endpoint`."
        raise EvalError(Problem(f"LangChain can't build '{chat.model}': {_reason(error)}", fix=fix)) from None


def _reason(error: Exception) -> str:
    """Returns an error's cause in one line. The first line of pydantic's only counts the causes."""
    from pydantic import ValidationError

    text = str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        text = ": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
    return text.strip().partition("\n")[0].rstrip(".")


CLIENTS: dict[str, Builder] = {
    **dict.fromkeys(PROVIDERS, build_langchain_model),
    "openai": build_endpoint_model,
}
"""The builder for each prefix of a model's name, as in `anthropic:claude-sonnet-4-5`."""


def builder_for(chat: Chat) -> Builder:
    """Returns the builder for a model. LangChain gets an unknown prefix, since a newer one may know it."""
    prefix, colon, _ = chat.model.partition(":")
    # With an endpoint, a colon is a part of the name, as in Ollama's `llama3:8b`. So it is in a fine-tune's.
    if chat.endpoint is not None or not colon or prefix == "ft":
        return build_endpoint_model
    return CLIENTS.get(prefix, build_langchain_model)


def names_provider(model: str) -> bool:
    """Returns whether the model's name starts with a known prefix."""
    prefix, colon, _ = model.partition(":")
    return bool(colon) and prefix in CLIENTS


def request_options(chat: Chat) -> dict[str, object]:
    """Returns the model's options, without the system prompt."""
    return {key: value for key, value in chat.defaults.items() if key != "system"}

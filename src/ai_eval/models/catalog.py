"""From a model's name and an endpoint's to something that can be called."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ai_eval.core.settings import Endpoint
from ai_eval.core.suite import Chat
from ai_eval.models.embeddings import EmbeddingModel
from ai_eval.models.reply import ChatModel
from ai_eval.patches.keys import PLACEHOLDER_KEY
from ai_eval.util.errors import EvalError, Problem, choose_from
from ai_eval.util.urls import check_url

if TYPE_CHECKING:
    from ai_eval.models.http import JsonClient

OPENAI_URL = "https://api.openai.com/v1"
# Those of LangChain's `init_chat_model`, listed here so that --check need not import it.
PROVIDERS = frozenset(
    "anthropic anthropic_bedrock azure_ai azure_openai baseten bedrock bedrock_converse "
    "bedrock_mantle_anthropic bedrock_mantle_openai cohere deepseek fireworks google_anthropic_vertex "
    "google_genai google_vertexai groq huggingface ibm langsmith litellm meta mistralai nvidia ollama openai "
    "openrouter perplexity together upstage xai".split()
)


@dataclass(frozen=True)
class StoredEndpoints:
    """`find` gives a name's URL and key. With `only`, no other endpoint or provider can be reached."""

    find: Callable[[str], tuple[str, str] | None] = lambda name: None
    only: bool = False


@dataclass
class Models:
    """The models that one variant of a suite can reach. Judges fall back on `model` and `endpoint`."""

    endpoints: Mapping[str, Endpoint]
    environ: Mapping[str, str]
    timeout: float
    model: str | None = None
    endpoint: str | None = None
    live: bool = True
    traced: bool = False
    stored: StoredEndpoints = field(default_factory=StoredEndpoints)
    used: bool = False
    _built: dict[str, Any] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def judge(self, model: str | Chat | None, endpoint: str | None) -> Chat:
        """A judge's model. One that names its provider does not take the suite's endpoint."""
        if isinstance(model, Chat):
            return model
        if model is None and self.model is None:
            raise EvalError(Problem("the judge has no model", fix="Give it a `model`."))
        names_provider = model is not None and model.partition(":")[0] in PROVIDERS and ":" in model
        inherited = None if names_provider else self.endpoint
        return Chat(model or self.model or "", endpoint or inherited)

    def prepare(self, chat: Chat) -> None:
        """Raise `EvalError` if it can't be called. Unless the run is live, this imports nothing."""
        self.used = True
        if self.stored.only or not _is_provider(chat):
            self._endpoint(chat.endpoint)
        if self.live:
            self.chat_model(chat)

    def chat_model(self, chat: Chat) -> ChatModel:
        options = {key: value for key, value in chat.defaults.items() if key != "system"}
        key = json.dumps([chat.model, chat.endpoint, _is_provider(chat) and options], default=repr)
        with self._lock:
            if key not in self._built:
                by_provider = _is_provider(chat) and not self.stored.only
                self._built[key] = self._provider(chat, options) if by_provider else self._own(chat)
            model: ChatModel = self._built[key]
        return model

    def embedding_model(self, model: str, endpoint: str | None) -> EmbeddingModel:
        """Found as a judge's model is. Raises `EvalError`."""
        chat = self.judge(model, endpoint)
        if _is_provider(chat):
            fix = "Name an OpenAI-compatible `endpoint` that serves it."
            raise EvalError(Problem(f"there is no endpoint for the embedding model '{model}'", fix=fix))
        self.used = True
        key = f"embeddings at {chat.endpoint}"
        with self._lock:
            if key not in self._built:
                self._built[key] = self.client(chat.endpoint, "embeddings")
            return EmbeddingModel(self._built[key], model.removeprefix("openai:"))

    def _own(self, chat: Chat) -> ChatModel:
        from ai_eval.models.endpoint import EndpointModel

        name = chat.model.removeprefix("openai:")
        model = EndpointModel(self.client(chat.endpoint, "chat/completions"), name)
        if self.traced:
            from ai_eval.models.langchain import TracedModel

            return TracedModel(model, name)
        return model

    def _provider(self, chat: Chat, options: dict[str, Any]) -> ChatModel:
        from ai_eval.models.langchain import ProviderModel

        try:
            return ProviderModel(chat.model, options)
        except Exception as error:
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            fix = "For a model on your own server, name its `endpoint`."
            raise EvalError(Problem(f"LangChain can't build '{chat.model}': {reason}", fix=fix)) from None

    def client(self, endpoint_name: str | None, path: str) -> "JsonClient":
        from ai_eval.models.http import JsonClient

        endpoint, stored_key = self._endpoint(endpoint_name)
        variable = endpoint.api_key_env
        key = stored_key or self.environ.get(variable, "").strip().replace(PLACEHOLDER_KEY, "")
        base, mark, query = endpoint.base_url.partition("?")
        url = f"{base.rstrip('/').removesuffix('/' + path)}/{path}{mark}{query}"
        advice = f"Check the key in {variable}." if key else f"No key was sent, as {variable} is not set."
        advice = advice if variable else "Name its key with `api_key_env`."
        needs_key = endpoint.base_url == OPENAI_URL or (variable and endpoint_name in self.endpoints)
        if stored_key is not None:
            advice, needs_key = f"Check the key of the stored endpoint '{endpoint_name}'.", False
        unusable = ""
        if needs_key and not key:
            unusable = f"{variable} is not set, and {endpoint_name or 'OpenAI'} needs it"
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return JsonClient(url, headers, self.timeout, advice, unusable)

    def _endpoint(self, name: str | None) -> tuple[Endpoint, str | None]:
        """With its key, if it is a stored one."""
        is_url = name is not None and name.startswith(("http://", "https://"))
        if name and not is_url and name not in self.endpoints and (found := self.stored.find(name)):
            return Endpoint(base_url=found[0]), found[1]
        if self.stored.only:
            cause = f"'{name}' is not a stored endpoint" if name else "a model here has no `endpoint`"
            raise EvalError(Problem(cause, fix="Name one of those under Settings."))
        if name is None:
            url = self.environ.get("OPENAI_API_BASE") or self.environ.get("OPENAI_BASE_URL") or OPENAI_URL
            endpoint = Endpoint(base_url=url, api_key_env="OPENAI_API_KEY")
        elif name in self.endpoints:
            endpoint = self.endpoints[name]
        elif is_url:
            # Never OPENAI_API_KEY: a URL in a module must not be able to collect it.
            endpoint = Endpoint(base_url=name, api_key_env="EVAL_API_KEY")
        else:
            fix = choose_from(name, self.endpoints) if self.endpoints else "Add it under [endpoints]."
            raise EvalError(Problem(f"'{name}' is neither a URL nor an endpoint of the config", fix=fix))
        check_url(endpoint.base_url)
        return endpoint, None


def _is_provider(chat: Chat) -> bool:
    """With an endpoint, a colon is part of the name, as in Ollama's `llama3:8b`; and in a fine-tune's."""
    return chat.endpoint is None and ":" in chat.model and not chat.model.startswith(("openai:", "ft:"))

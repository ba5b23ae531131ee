"""Turns the names of a model and an endpoint into something that can be called."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from ai_eval.core.settings import Endpoint
from ai_eval.core.suite import Chat
from ai_eval.models.clients import Builder, build_endpoint_model, builder_for, names_provider, request_options
from ai_eval.models.embeddings import EmbeddingModel
from ai_eval.models.provider_settings import settings_for
from ai_eval.models.reply import ChatAnswer, ChatModel, Messages
from ai_eval.patches.keys import PLACEHOLDER_KEY
from ai_eval.util.errors import EvalError, Problem, choose_from
from ai_eval.util.urls import check_url
from ai_eval.util.values import to_json

if TYPE_CHECKING:
    from ai_eval.models.http import JsonClient

OPENAI_URL = "https://api.openai.com/v1"


class StoredEndpoints(Struct, frozen=True):
    """The endpoints in the database.

    `find` returns a name's URL and key. With `only`, no other endpoint or provider can be reached.
    """

    find: Callable[[str], tuple[str, str] | None] = lambda name: None
    only: bool = False


class Models(Struct):
    """The models that one variant of a suite can reach. Judges fall back on `model` and `endpoint`."""

    endpoints: Mapping[str, Endpoint]
    environ: Mapping[str, str]
    timeout: float
    model: str | None = None
    endpoint: str | None = None
    live: bool = True
    """False if no model will be called, so that none need be built."""
    traced: bool = False
    stored: StoredEndpoints = field(default_factory=StoredEndpoints)
    used: bool = False
    """Whether the subject or an evaluator has asked for a model."""
    schema_refusers: set[tuple[str, str]] = field(default_factory=set)
    """The judges that took no JSON schema, by model and endpoint. All the suites of a run share the set."""
    _built: dict[str, Any] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def supporting(
        self, model: str | Chat | None, endpoint: str | None, defaults: Mapping[str, Any] | None = None
    ) -> Chat:
        """Returns the model of a judge, of a simulated user or for embeddings.

        One that names its provider does not take the suite's endpoint. A `Chat`'s own defaults come first.
        """
        if isinstance(model, Chat):
            return replace(model, defaults={**(defaults or {}), **model.defaults})
        if model is None and self.model is None:
            raise EvalError(Problem("the judge has no model", fix="Give it a `model`."))
        inherited_endpoint = None if model and names_provider(model) else self.endpoint
        return Chat(model or self.model or "", endpoint or inherited_endpoint, defaults=dict(defaults or {}))

    def prepare(self, chat: Chat) -> None:
        """Raises `EvalError` if the model can't be called. Unless the run is live, this imports nothing."""
        self.used = True
        if self._builder(chat) is build_endpoint_model:
            self._endpoint(chat.endpoint)
        else:
            settings_for(chat.model, request_options(chat))
        if self.live:
            self.chat_model(chat)

    def complete(self, chat: Chat, messages: Messages, **more_options: Any) -> ChatAnswer:
        """Asks the model, with the chat's options. Any system prompt must be among the messages already."""
        options: dict[str, Any] = request_options(chat)
        extra_body = options.pop("extra_body", {})
        return self.chat_model(chat).complete(messages, to_json({**options, **extra_body, **more_options}))

    def chat_model(self, chat: Chat) -> ChatModel:
        """Returns the model, which is built once and then shared."""
        build = self._builder(chat)
        # Our own client takes its options with each call. The others take them when they are built.
        options = None if build is build_endpoint_model else request_options(chat)
        key = json.dumps([chat.model, chat.endpoint, options], default=repr)
        with self._lock:
            if key not in self._built:
                self._built[key] = build(chat, self)
            model: ChatModel = self._built[key]
        return model

    def _builder(self, chat: Chat) -> Builder:
        return build_endpoint_model if self.stored.only else builder_for(chat)

    def embedding_model(self, model: str, endpoint: str | None) -> EmbeddingModel:
        """Returns an embedding model, or raises `EvalError`."""
        chat = self.supporting(model, endpoint)
        if builder_for(chat) is not build_endpoint_model:
            fix = "Name an OpenAI-compatible `endpoint` that serves it."
            raise EvalError(Problem(f"there is no endpoint for the embedding model '{model}'", fix=fix))
        self.used = True
        key = f"embeddings at {chat.endpoint}"
        with self._lock:
            if key not in self._built:
                self._built[key] = self.client(chat.endpoint, "embeddings")
            return EmbeddingModel(self._built[key], model.removeprefix("openai:"))

    def client(self, endpoint_name: str | None, path: str) -> "JsonClient":
        """Returns an HTTP client for a path of an endpoint, with that endpoint's key."""
        from ai_eval.models.http import JsonClient

        endpoint, stored_key = self._endpoint(endpoint_name)
        variable = endpoint.api_key_env
        key = stored_key or self.environ.get(variable, "").strip()
        if key.startswith(PLACEHOLDER_KEY):
            key = ""
        base, question_mark, query = endpoint.base_url.partition("?")
        root = base.rstrip("/").removesuffix("/" + path).removesuffix("/chat/completions")
        url = f"{root}/{path}{question_mark}{query}"
        unusable = ""
        if stored_key is not None:
            advice = f"Check the key of the stored endpoint '{endpoint_name}'."
        elif key:
            advice = f"Check the key in {variable}."
        else:
            advice = "Name its key with `api_key_env`."
            if variable:
                advice = f"No key was sent, as {variable} is not set."
            if endpoint.base_url == OPENAI_URL or (variable and endpoint_name in self.endpoints):
                unusable = f"{variable} is not set, and {endpoint_name or 'OpenAI'} needs it"
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return JsonClient(url, headers, self.timeout, advice, unusable)

    def _endpoint(self, name: str | None) -> tuple[Endpoint, str | None]:
        """Returns the endpoint with this name or URL, and its key if it is a stored one."""
        is_url = name is not None and name.startswith(("http://", "https://"))
        if name and not is_url and name not in self.endpoints and (found := self.stored.find(name)):
            stored_url, stored_key = found
            return Endpoint(base_url=stored_url), stored_key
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

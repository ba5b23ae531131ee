"""Translates promptfoo's providers to the model and endpoint of a module or a check."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.environment import ENVIRONMENT_VARIABLE, fill_from_environment
from ai_eval.importers.promptfoo.functions import PYTHON_FILE
from ai_eval.importers.promptfoo.reader import ConfigNode, ConfigReader, Untranslatable, as_list
from ai_eval.importers.promptfoo.request_options import needs_ollamas_own_api, request_defaults
from ai_eval.importers.promptfoo.scripts import ScriptProvider, translate_script
from ai_eval.importers.promptfoo.servers import ServerProvider, translate_server
from ai_eval.importers.promptfoo.templates import VARIABLE
from ai_eval.importers.promptfoo.vendors import OLLAMAS_OWN_API, VENDORS, ProviderId, Purpose
from ai_eval.util.values import quote_briefly

_KNOWN_KEYS = ("id", "label", "config", "env", "prompts", "transform", "delay", "inputs")
# The last two name the app to OpenRouter.
_HEADERS_WITHOUT_EFFECT = {"content-type", "http-referer", "x-title"}
_CONNECTION_KEYS = (
    "model apiBaseUrl apiHost apiKey apiKeyEnvar apiKeyRequired omitDefaults isReasoningModel o1".split()
)


@dataclass(frozen=True)
class Provider:
    """A promptfoo provider, as the `model`, `endpoint` and `defaults` of a module."""

    model: str
    endpoint: str | None = None
    defaults: dict[str, Any] = field(default_factory=dict)
    parses_json: bool = False
    """Whether promptfoo hands the model's JSON to assertions as an object, and not as text."""
    gets_text_by_lines: bool = False
    """Whether promptfoo makes messages from the lines of a prompt that is one text."""


AnyProvider = Provider | ScriptProvider | ServerProvider


class Target(NamedTuple):
    """One of the config's providers, with what decides where it runs."""

    provider: AnyProvider
    labels: tuple[str, ...] = ()
    """Its id and any label, by which a test may name it. One that has none runs every test."""
    prompts: Any = None
    """The labels of the only prompts that it takes, if this is a list."""


def read_providers(reader: ConfigReader) -> list[Target]:
    """Returns the config's providers, except those that can't be translated."""
    targets = []
    for item in list(reader.providers):
        place = item.place if isinstance(item, ConfigNode) else reader.place
        with reader.translating(_describe(item, place), place):
            is_script = isinstance(item, str) and PYTHON_FILE.fullmatch(item)
            for spec in as_list(item if is_script else reader.resolve(item, place)):
                if spec is not item:
                    reader.providers.append(spec)
                with reader.translating(_describe(spec, place), place):
                    provider = _translate_subject(spec, place, reader)
                    provider_id, options = id_and_options(spec, place)
                    labels = tuple(str(label) for label in (provider_id, options.get("label")) if label)
                    targets.append(Target(provider, labels, options.get("prompts")))
    return targets


def _translate_subject(spec: Any, place: Place, reader: ConfigReader) -> AnyProvider:
    provider_id, options = id_and_options(spec, place)
    script = translate_script(provider_id, options, reader)
    if not script:
        _refuse_transform(options)
    provider = script or translate_server(provider_id, options, reader)
    if not provider:
        return translate_provider(spec, "text", place, reader)
    reader.drop_unread_keys(options, _KNOWN_KEYS, "providers")
    return provider


def _refuse_transform(options: ConfigNode) -> None:
    if options.get("transform"):
        raise Untranslatable("its `transform` is code that changes every output")


def configured_provider(name: str, reader: ConfigReader) -> Any:
    """Returns the last of the config's providers with this id, or the first with this label, or the name."""
    providers = [(spec, *id_and_options(spec, reader.config.place)) for spec in reader.providers]
    with_id = [spec for spec, provider_id, _ in reversed(providers) if provider_id == name]
    with_label = [spec for spec, _, options in providers if options.get("label") == name]
    return [*with_id, *with_label, name][0]


def _describe(spec: Any, place: Place) -> str:
    """Names a provider for a message, without the login, query or arguments that might hold a key."""
    provider_id, _ = id_and_options(spec, place)
    compact = VARIABLE.sub(r"{{\1}}", provider_id)
    name = re.sub(r"(?s)(?<=://).*@|[?\s].*", "", compact)
    return f"the provider {quote_briefly(name, 60)}"


def id_and_options(spec: Any, place: Place) -> tuple[str, ConfigNode]:
    """Splits a provider that is written as an id, as `{<id>: options}`, or as options with an `id` key."""
    if not isinstance(spec, ConfigNode):
        provider_id = spec if isinstance(spec, str) else ""
        return provider_id, ConfigNode({}, place)
    if len(spec) == 1:
        [(provider_id, options)] = spec.items()
        if isinstance(options, ConfigNode):
            return provider_id, options
    return str(spec.get("id", "")), spec


def is_chat_model(spec: Any, place: Place) -> bool:
    """Returns whether a provider is known to be a chat model."""
    provider_id, _ = id_and_options(spec, place)
    provider = ProviderId.parse(provider_id)
    return provider.vendor in VENDORS and provider.purpose == "text"


def translate_provider(spec: Any, purpose: Purpose, place: Place, reader: ConfigReader) -> Provider:
    """Translates a model as the config writes it. Raises `Untranslatable` unless it serves the purpose."""
    provider_id, options = id_and_options(spec, place)
    provider_id = fill_from_environment(provider_id, place, reader)
    config = reader.drop_transport_keys(options.mapping("config"), "providers", "config")
    for key in ("model", "apiBaseUrl", "apiHost", "region"):
        config[key] = fill_from_environment(config.get(key), config.place, reader)
    provider = ProviderId.parse(provider_id, config.get("model"))
    if not provider_id:
        raise Untranslatable("it has no `id`")
    if "{{" in provider_id + provider.model:
        raise Untranslatable("its model is only known while promptfoo runs")
    if provider.vendor not in VENDORS:
        raise Untranslatable("there is no such kind of provider here")
    if provider.purpose != purpose:
        raise Untranslatable(
            "it is not a chat model" if purpose == "text" else "it is not an embedding model"
        )
    if not provider.model:
        raise Untranslatable("it names no model")
    _refuse_transform(options)
    env = reader.env_of(options)
    endpoint = _endpoint(provider.vendor, config, env)
    # Only that API takes such options as `num_ctx`, and a module can't give its client another URL.
    if provider.vendor == "ollama" and endpoint == VENDORS["ollama"].url and needs_ollamas_own_api(config):
        provider = provider._replace(vendor=OLLAMAS_OWN_API)
        endpoint = None
    uses_langchain = bool(VENDORS[provider.vendor].prefix) and not endpoint
    if uses_langchain and purpose == "embedding":
        raise Untranslatable("embeddings need an OpenAI-compatible endpoint here")
    handled_keys = [*_CONNECTION_KEYS, *(["region"] if provider.vendor == "bedrock" else [])]
    if {name.lower() for name in config.mapping("headers")} <= _HEADERS_WITHOUT_EFFECT:
        handled_keys.append("headers")
    if provider.vendor == "azure" and (version := config.get("apiVersion")):
        handled_keys.append("apiVersion")
        called = "Azure's v1 API" if endpoint else "the version that OPENAI_API_VERSION names"
        reader.note(f"{provider.model} is called through {called}, no longer through {version}", place)
    defaults = {}
    if purpose == "text":
        defaults = request_defaults(provider_id, provider, config, handled_keys, reader)
    else:
        reader.leave_out_unknown_keys(config, handled_keys, provider_id, "config")
    reader.drop_unread_keys(options, _KNOWN_KEYS, "providers")
    if provider.kind == "responses" or (provider.vendor.startswith("ollama") and not provider.kind):
        reader.note(f"{provider_id} is called through the chat completions API", place)
    parses_json = _parses_json(provider.vendor, defaults.get("response_format"))
    if uses_langchain:
        model = _langchain_model(provider, config, env, place, reader)
        by_lines = provider.vendor == "anthropic" or ("claude" in model and provider.kind != "converse")
        return Provider(model, None, defaults, parses_json, by_lines)
    _note_key_change(provider.vendor, endpoint, config, env, reader)
    # Without this prefix, the text before a colon would be taken for a LangChain provider.
    needs_prefix = ":" in provider.model and not endpoint
    model = f"openai:{provider.model}" if needs_prefix else provider.model
    return Provider(model, endpoint, defaults, parses_json)


def _parses_json(vendor: str, response_format: Any) -> bool:
    kind = response_format.get("type") if isinstance(response_format, dict) else None
    return kind == "json_schema" or (kind == "json_object" and vendor == "azure")


def _langchain_model(
    provider: ProviderId, config: ConfigNode, env: dict[str, Any], place: Place, reader: ConfigReader
) -> str:
    """Returns the model's name with LangChain's prefix, and tells the user what that client needs."""
    vendor = VENDORS[provider.vendor]
    prefix = vendor.prefix
    if provider.vendor == "vertex" and "claude" in provider.model:
        prefix = "google_anthropic_vertex"
    elif provider.vendor == "vertex" and "gemini" not in provider.model:
        raise Untranslatable("of Vertex AI's models, only Gemini and Claude are carried over")
    elif provider.model.startswith("arn:"):
        raise Untranslatable("LangChain needs a model's id, not an ARN")
    fix = f"Install {vendor.package}."
    if prefix == "azure_openai":
        fix += " Set AZURE_OPENAI_ENDPOINT, AZURE_OPENAI_API_KEY and OPENAI_API_VERSION."
    elif provider.vendor == "bedrock":
        region = config.get("region") or env.get("AWS_BEDROCK_REGION") or "us-east-1"
        message = f"{provider.model} is called in the region that the environment names"
        reader.note(f"{message}, no longer in {region}", place, f"Set AWS_DEFAULT_REGION={region}.")
    elif provider.vendor == "vertex":
        fix += " Set GOOGLE_CLOUD_PROJECT."
    elif config.get("apiKey") or config.get("apiKeyEnvar") or str(vendor.key_variable) in env:
        reader.note(f"the key for {provider.vendor} was not copied", place, f"Set {vendor.key_variable}.")
    reader.note(f"`{prefix}:` models are called through LangChain", place, fix)
    return f"{prefix}:{provider.model}"


def _endpoint(vendor: str, config: ConfigNode, env: dict[str, Any]) -> str | None:
    """Returns the URL that promptfoo would call, or None if the vendor's own client knows it."""
    variable = vendor.upper()
    host = config.get("apiHost") or env.get(f"{variable}_API_HOST")
    url = config.get("apiBaseUrl") or env.get(f"{variable}_API_BASE_URL") or env.get(f"{variable}_BASE_URL")
    if vendor == "azure":
        if origin := url or host:
            url = ("" if "://" in str(origin) else "https://") + str(origin).rstrip("/") + "/openai/v1"
    elif VENDORS[vendor].prefix and (host or url):
        raise Untranslatable("it has a URL of its own, which a module can't give to that vendor's client")
    elif host:
        url = f"https://{host}/v1"
    elif vendor == "ollama" and url and not config.get("apiBaseUrl"):
        url = str(url).rstrip("/") + "/v1"
    url = url or VENDORS[vendor].url
    if url is None:
        return None
    endpoint = str(url)
    if endpoint.rstrip("/") == "https://api.openai.com/v1":
        return None
    if not re.fullmatch(r"https?://[^\s{}]+", endpoint):
        raise Untranslatable("its URL is not written out")
    if "@" in endpoint or "?" in endpoint:
        raise Untranslatable("its URL has a login or a query, which may hold a key")
    return endpoint


def _note_key_change(
    vendor: str, endpoint: str | None, config: ConfigNode, env: dict[str, Any], reader: ConfigReader
) -> None:
    """Tells the user where to put the API key, if ai-eval won't find it where promptfoo did."""
    old_variable = config.get("apiKeyEnvar") or VENDORS[vendor].key_variable
    new_variable = "EVAL_API_KEY" if endpoint else "OPENAI_API_KEY"
    other_way = ", or name the endpoint and its `api_key_env` in ai-eval.toml" if endpoint else ""
    fix = f"Set {new_variable}{other_way}."
    named = ENVIRONMENT_VARIABLE.fullmatch(str(config.get("apiKey")))
    if named:
        old_variable = named["name"]
    the_key = f"the key for {endpoint or 'OpenAI'}"
    if (config.get("apiKey") and not named) or str(old_variable) in env:
        reader.note(f"{the_key} was not copied", config.place, fix)
    elif old_variable and old_variable != new_variable:
        reader.note(f"{the_key} is no longer read from {old_variable}", config.place, fix)

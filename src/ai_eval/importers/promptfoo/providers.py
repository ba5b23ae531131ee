"""Translates those of promptfoo's providers that use OpenAI's chat API."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.reader import ConfigNode, ConfigReader, Untranslatable, as_list
from ai_eval.importers.promptfoo.templates import map_texts
from ai_eval.subjects.chat import REQUEST_OPTIONS
from ai_eval.util.values import quote_briefly


class _Vendor(NamedTuple):
    """The URL at which promptfoo calls a vendor, and the environment variable that holds the key."""

    url: str | None
    key_variable: str | None


_VENDORS = {
    "openai": _Vendor(None, "OPENAI_API_KEY"),
    "ollama": _Vendor("http://localhost:11434/v1", None),
    "localai": _Vendor("http://localhost:8080/v1", None),
    "litellm": _Vendor("http://localhost:4000", "LITELLM_API_KEY"),
    "openrouter": _Vendor("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "groq": _Vendor("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "togetherai": _Vendor("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "deepseek": _Vendor("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "xai": _Vendor("https://api.x.ai/v1", "XAI_API_KEY"),
}
# A provider's id is `vendor:model` or `vendor:kind:model`.
_SUPPORTED_KINDS = ("chat", "responses", "embedding", "embeddings")
_OTHER_KINDS = (
    "completion assistant image video moderation realtime agents transcription tts codex-sdk".split()
)
_CONNECTION_KEYS = "model apiBaseUrl apiHost apiKey apiKeyEnvar apiKeyRequired omitDefaults".split()
_REASONING_MODEL = re.compile(r"(^|/)(o[1-9]|gpt-[5-9])")


@dataclass(frozen=True)
class Provider:
    """A promptfoo provider, as the `model`, `endpoint` and `defaults` of a module."""

    model: str
    endpoint: str | None = None
    defaults: dict[str, Any] = field(default_factory=dict)


def read_providers(reader: ConfigReader) -> list[Provider]:
    """Returns the config's distinct providers, except those that can't be translated."""
    config = reader.config
    providers = []
    for item in config.as_list("providers" if "providers" in config else "targets"):
        place = item.place if isinstance(item, ConfigNode) else Place(config.place.file)
        with reader.translating(_describe(item, place), place):
            for spec in as_list(reader.resolve(item, place)):
                with reader.translating(_describe(spec, place), place):
                    provider = translate_provider(spec, place, reader)
                    if provider not in providers:
                        providers.append(provider)
    return providers


def _describe(spec: Any, place: Place) -> str:
    """Names a provider for a message, without the login, query or arguments that might hold a key."""
    provider_id, _ = _id_and_options(spec, place)
    name = re.sub(r"(?s)(?<=://).*@|[?\s].*", "", provider_id)
    return f"the provider {quote_briefly(name, 60)}"


def _id_and_options(spec: Any, place: Place) -> tuple[str, ConfigNode]:
    """Splits a provider that is written as an id, as `{<id>: options}`, or as options with an `id` key."""
    if not isinstance(spec, ConfigNode):
        provider_id = spec if isinstance(spec, str) else ""
        return provider_id, ConfigNode({}, place)
    if len(spec) == 1:
        [(provider_id, options)] = spec.items()
        if isinstance(options, ConfigNode):
            return provider_id, options
    return str(spec.get("id", "")), spec


def translate_provider(spec: Any, place: Place, reader: ConfigReader) -> Provider:
    """Translates one provider as the config writes it, or raises `Untranslatable`."""
    provider_id, options = _id_and_options(spec, place)
    config = options.mapping("config")
    vendor, _, after_vendor = provider_id.partition(":")
    kind, _, after_kind = after_vendor.partition(":")
    if vendor not in _VENDORS or kind in _OTHER_KINDS:
        raise Untranslatable("it is not an OpenAI-compatible chat model")
    model_in_id = after_kind if kind in _SUPPORTED_KINDS else after_vendor
    model = model_in_id or str(config.get("model") or "")
    if not model or "{{" in model:
        raise Untranslatable("it names no model")
    if options.get("transform"):
        raise Untranslatable("its `transform` is code that changes every output")
    reader.leave_out_unknown_keys(options, ("id", "label", "config", "env"), provider_id)
    if kind == "responses" or (vendor == "ollama" and kind not in _SUPPORTED_KINDS):
        reader.note(f"{provider_id} is called through the chat completions API", place)
    env = reader.config.mapping("env") | options.mapping("env")
    endpoint = _endpoint(vendor, config, env)
    _note_key_change(vendor, endpoint, config, env, place, reader)
    defaults = _request_defaults(provider_id, model, config, reader)
    if ":" in model and not endpoint:
        # Without this prefix, the text before the colon would be taken for a LangChain provider.
        model = f"openai:{model}"
    return Provider(model, endpoint, defaults)


def _endpoint(vendor: str, config: ConfigNode, env: dict[str, Any]) -> str | None:
    """Returns the URL that promptfoo would call, or None if that is OpenAI's own."""
    url = config.get("apiBaseUrl") or _VENDORS[vendor].url
    if vendor == "openai":
        if host := config.get("apiHost") or env.get("OPENAI_API_HOST"):
            url = f"https://{host}/v1"
        elif not url:
            url = env.get("OPENAI_API_BASE_URL") or env.get("OPENAI_BASE_URL")
    elif vendor == "ollama" and env.get("OLLAMA_BASE_URL"):
        url = str(env["OLLAMA_BASE_URL"]).rstrip("/") + "/v1"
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
    vendor: str,
    endpoint: str | None,
    config: ConfigNode,
    env: dict[str, Any],
    place: Place,
    reader: ConfigReader,
) -> None:
    """Tells the user where to put the API key, if ai-eval won't find it where promptfoo did."""
    old_variable = config.get("apiKeyEnvar") or _VENDORS[vendor].key_variable
    if endpoint:
        new_variable = "EVAL_API_KEY"
        fix = f"Set {new_variable}, or name the endpoint and its `api_key_env` in ai-eval.toml."
    else:
        new_variable = "OPENAI_API_KEY"
        fix = f"Set {new_variable}."
    if config.get("apiKey") or str(old_variable) in env:
        reader.note(f"the key for {endpoint or 'OpenAI'} was not copied", place, fix)
    elif old_variable and old_variable != new_variable:
        reader.note(f"the key for {endpoint or 'OpenAI'} is no longer read from {old_variable}", place, fix)


def _request_defaults(
    provider_id: str, model: str, config: ConfigNode, reader: ConfigReader
) -> dict[str, Any]:
    """Returns the request options that promptfoo would send, including those that it adds by default."""
    options = dict(config)
    if provider_id.startswith("ollama:"):
        options["max_tokens"] = options.pop("num_predict", None)
    elif _REASONING_MODEL.search(model):
        # Reasoning models refuse both options, so promptfoo does not send them.
        options |= {"temperature": None, "max_tokens": None}
    elif not config.get("omitDefaults"):
        options = {"temperature": 0, "max_tokens": 1024} | options
    options["extra_body"] = options.pop("passthrough", None)
    supported = (REQUEST_OPTIONS - {"system"}) | {"extra_body"}
    known = {*supported, *_CONNECTION_KEYS}
    reader.leave_out_unknown_keys(ConfigNode(options, config.place), known, provider_id, "config")
    return {
        key: map_texts(value, lambda text: reader.resolve(text, config.place))
        for key, value in options.items()
        if key in supported and value is not None
    }

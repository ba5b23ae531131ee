"""promptfoo's providers that speak OpenAI's chat API."""

import re
from dataclasses import dataclass, field
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.source import Entry, Source, Untranslatable
from ai_eval.importers.promptfoo.templates import each_text
from ai_eval.subjects.chat import REQUEST_OPTIONS
from ai_eval.util.values import quote_briefly

# Where promptfoo sends each, and the variable that it takes the key from.
_HOSTS = {
    "openai": (None, "OPENAI_API_KEY"),
    "ollama": ("http://localhost:11434/v1", None),
    "localai": ("http://localhost:8080/v1", None),
    "litellm": ("http://localhost:4000", "LITELLM_API_KEY"),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "togetherai": ("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
}
_CHAT_KINDS = ("chat", "responses", "embedding", "embeddings")
_OTHER_KINDS = (
    "completion assistant image video moderation realtime agents transcription tts codex-sdk".split()
)
_CONNECTION = ("model", "apiBaseUrl", "apiHost", "apiKey", "apiKeyEnvar", "apiKeyRequired", "omitDefaults")
_REASONING = re.compile(r"(^|/)(o[1-9]|gpt-[5-9])")


@dataclass(frozen=True)
class Provider:
    model: str
    endpoint: str | None = None
    defaults: dict[str, Any] = field(default_factory=dict)


def providers_of(source: Source) -> list[Provider]:
    config, providers = source.config, []
    for given in config.listed("providers" if "providers" in config else "targets"):
        place = given.place if isinstance(given, Entry) else Place(config.place.file)
        with source.attempt(_title(given, place), place):
            loaded = source.content(given, place)
            for each in loaded if isinstance(loaded, list) else [loaded]:
                with source.attempt(_title(each, place), place):
                    if (provider := provider_from(each, place, source)) not in providers:
                        providers.append(provider)
    return providers


def _title(given: Any, place: Place) -> str:
    """An id may be a URL or a command, with a key in it."""
    name = re.sub(r"(?s)(?<=://).*@|[?\s].*", "", _id_and_options(given, place)[0])
    return f"the provider {quote_briefly(name, 60)}"


def _id_and_options(given: Any, place: Place) -> tuple[str, Entry]:
    if not isinstance(given, Entry):
        return given if isinstance(given, str) else "", Entry({}, place)
    if len(given) == 1 and isinstance(options := next(iter(given.values())), Entry):
        return next(iter(given)), options
    return str(given.get("id", "")), given


def provider_from(given: Any, place: Place, source: Source) -> Provider:
    name, options = _id_and_options(given, place)
    config = options.mapping("config")
    vendor, _, model = name.partition(":")
    kind, _, rest = model.partition(":")
    if vendor not in _HOSTS or kind in _OTHER_KINDS:
        raise Untranslatable("it is not an OpenAI-compatible chat model")
    model = (rest if kind in _CHAT_KINDS else model) or str(config.get("model") or "")
    if not model or "{{" in model:
        raise Untranslatable("it names no model")
    if options.get("transform"):
        raise Untranslatable("its `transform` is code that changes every output")
    source.name_unknown(options, ("id", "label", "config", "env"), name)
    if kind == "responses" or (vendor == "ollama" and kind not in _CHAT_KINDS):
        source.note(f"{name} is called through the chat completions API", place)
    env = source.config.mapping("env") | options.mapping("env")
    endpoint = _endpoint(vendor, config, env)
    _explain_key(vendor, endpoint, config, env, place, source)
    defaults = _defaults(name, model, config, source)
    # With no endpoint, what stands before a colon would be taken for one of LangChain's providers.
    return Provider(f"openai:{model}" if ":" in model and not endpoint else model, endpoint, defaults)


def _endpoint(vendor: str, config: Entry, env: dict[str, Any]) -> str | None:
    url = config.get("apiBaseUrl") or _HOSTS[vendor][0]
    if vendor == "openai":
        host = config.get("apiHost") or env.get("OPENAI_API_HOST")
        url = (
            f"https://{host}/v1"
            if host
            else url or env.get("OPENAI_API_BASE_URL") or env.get("OPENAI_BASE_URL")
        )
    elif vendor == "ollama" and env.get("OLLAMA_BASE_URL"):
        url = f"{str(env['OLLAMA_BASE_URL']).rstrip('/')}/v1"
    if url is None or str(url).rstrip("/") == "https://api.openai.com/v1":
        return None
    if not re.fullmatch(r"https?://[^\s{}]+", url := str(url)):
        raise Untranslatable("its URL is not written out")
    if re.search(r"[@?]", url):
        raise Untranslatable("its URL has a login or a query, which may hold a key")
    return url


def _explain_key(
    vendor: str, endpoint: str | None, config: Entry, env: dict[str, Any], place: Place, source: Source
) -> None:
    theirs = config.get("apiKeyEnvar") or _HOSTS[vendor][1]
    ours = "EVAL_API_KEY" if endpoint else "OPENAI_API_KEY"
    fix = f"Set {ours}" + (
        ", or name the endpoint and its `api_key_env` in ai-eval.toml." if endpoint else "."
    )
    if config.get("apiKey") or str(theirs) in env:
        source.note(f"the key for {endpoint or 'OpenAI'} was not copied", place, fix)
    elif theirs and theirs != ours:
        source.note(f"the key for {endpoint or 'OpenAI'} is no longer read from {theirs}", place, fix)


def _defaults(name: str, model: str, config: Entry, source: Source) -> dict[str, Any]:
    given = dict(config)
    if name.startswith("ollama:"):
        given["max_tokens"] = given.pop("num_predict", None)
    elif _REASONING.search(model):  # these refuse both options, so promptfoo does not send them
        given |= {"temperature": None, "max_tokens": None}
    elif not config.get("omitDefaults"):
        given = {"temperature": 0, "max_tokens": 1024} | given
    given["extra_body"] = given.pop("passthrough", None)
    options = (REQUEST_OPTIONS - {"system"}) | {"extra_body"}
    source.name_unknown(Entry(given, config.place), {*options, *_CONNECTION}, name, "config")
    defaults = {key: value for key, value in given.items() if key in options and value is not None}
    loaded: dict[str, Any] = each_text(defaults, lambda text: source.content(text, config.place))
    return loaded

"""Translates a provider's `config` to a model's `defaults`, with what promptfoo adds or withholds."""

import re
from collections.abc import Collection
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.reader import ConfigNode, ConfigReader, Untranslatable
from ai_eval.importers.promptfoo.vendors import OLLAMA_SETTINGS, VENDORS, ProviderId
from ai_eval.util.template import map_texts, placeholders, texts_in

_CLAUDE_WITHOUT_SAMPLING = re.compile(r"claude-(opus-4-[7-9]|[a-z]+-[5-9])\b")
_BEDROCK_MODEL_WITH_LIMIT = re.compile("claude|llama|mistral|cohere")
_GEMINI_SERVED_BY_A_SUCCESSOR = ("gemini-2.5-flash", "gemini-2.5-pro")
_GROK_4 = re.compile(r"grok-(4|latest|build-latest)")
_GROK_WITHOUT_EFFORT = re.compile(r"grok-(4(?!\.[35])|code|build-0)")
_VENDORS_THAT_ALWAYS_GET_REASONING_OPTIONS = ("togetherai", "cerebras", "mistral")
_VENDORS_THAT_ALWAYS_GET_A_TEMPERATURE = ("groq", "xai")
_GROUPS_OF_OPTIONS = ("generationConfig", "interfaceConfig", "thinkingConfig")
_EXTRA_BODY_OPTIONS = (
    *"thinking thinking_budget thinking_level response_mime_type response_schema".split(),
    *OLLAMA_SETTINGS.values(),
)
_RESPONSES_OPTIONS = {"max_output_tokens": "max_tokens", "instructions": "system"}


def request_defaults(
    name: str, provider: ProviderId, config: ConfigNode, handled_keys: Collection[str], reader: ConfigReader
) -> dict[str, Any]:
    """Returns the options that promptfoo would send. Every other key of `config` is reported.

    `name` is the provider's id as written. `handled_keys` are those that the caller has translated.
    """
    vendor = VENDORS[provider.vendor]
    unread = vendor.unread.split()
    read = ConfigNode({key: value for key, value in config.items() if key not in unread}, config.place)
    reader.drop_unread_keys(config, read, name, "config")
    written = _flattened(read)
    our_names = dict(vendor.options)
    if provider.kind == "responses":
        our_names |= _RESPONSES_OPTIONS
    reader.leave_out_unknown_keys(written, {*our_names, *handled_keys}, name, "config")
    options = {}
    for key, value in written.items():
        if key not in our_names or value is None:
            continue
        if why := _why_withheld(key, provider, written):
            message = f"promptfoo does not send `{key}` of {name} {why}, so the module does not either"
            reader.note(message, config.place)
            continue
        with reader.translating(f"`{key}` of {name}", config.place):
            _refuse_if_dropped(our_names[key], provider)
            options[our_names[key]] = _resolved(our_names[key], value, config.place, reader)
    added = _added_by_promptfoo(provider, written)
    if "max_completion_tokens" in options:
        added.pop("max_tokens", None)
    options = added | options
    if provider.kind == "responses":
        options = _from_responses_form(options)
    if _is_reasoning_model(provider, written) and "max_tokens" in options:
        options.setdefault("max_completion_tokens", options.pop("max_tokens"))
    if "response_schema" in options:
        options |= {
            "response_mime_type": "application/json",
            "response_schema": _as_json_schema(options["response_schema"]),
        }
    if extra := {key: options.pop(key) for key in _EXTRA_BODY_OPTIONS if key in options}:
        options["extra_body"] = extra
    if "tools" in options:
        message = (
            "a reply that calls tools is now the output {content, tool_calls}, with a name and args each"
        )
        reader.note(message, config.place, "See whether the checks still fit it.")
    return options


def needs_ollamas_own_api(config: ConfigNode) -> bool:
    """Returns whether the config has an option that Ollama's OpenAI-compatible API would ignore."""
    return any(key in config for key in ("top_k", "passthrough", *OLLAMA_SETTINGS))


def _as_json_schema(schema: Any) -> Any:
    """Returns a schema in Gemini's own dialect as the JSON Schema that LangChain sends."""
    if isinstance(schema, list):
        return [_as_json_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    converted = {key: _as_json_schema(value) for key, value in schema.items()}
    if isinstance(kind := converted.get("type"), str):
        converted["type"] = [kind.lower(), "null"] if converted.pop("nullable", False) else kind.lower()
    return converted


def _flattened(config: ConfigNode) -> ConfigNode:
    """Returns the config with the options that some vendors nest at its top level."""
    flat = ConfigNode(config, config.place)
    for group in _GROUPS_OF_OPTIONS:
        flat.update(flat.mapping(group))
        flat.pop(group, None)
    reasoning = flat.get("reasoning")
    if isinstance(reasoning, dict) and reasoning.keys() == {"effort"}:
        flat["reasoning_effort"] = flat.pop("reasoning")["effort"]
    if flat.get("showThinking") is False:  # An output never includes the thinking here.
        del flat["showThinking"]
    flat.pop("stream", None)  # The answer is the same either way.
    if isinstance(level := flat.get("thinkingLevel"), str):
        flat["thinkingLevel"] = level.lower()
    return flat


def _refuse_if_dropped(our_name: str, provider: ProviderId) -> None:
    """Refuses an option that LangChain would drop, as a run of the module would be refused for it."""
    is_replaced = provider.vendor == "google" and provider.model in _GEMINI_SERVED_BY_A_SUCCESSOR
    if is_replaced and our_name in ("temperature", "top_p", "top_k"):
        raise Untranslatable("Google serves this name with a newer model, which takes no sampling settings")


def _resolved(our_name: str, value: Any, place: Place, reader: ConfigReader) -> Any:
    """Returns an option's value with its files read, unless promptfoo would fill something into it."""
    value = map_texts(value, lambda text: reader.resolve(text, place))
    if our_name == "system" and isinstance(value, dict):  # Google's form is {parts: [{text: ...}]}.
        value = "\n".join(texts_in(value.get("parts"))) or None
    if our_name == "system" and not isinstance(value, str):
        raise Untranslatable("it is not text")
    if any("{{" in text for text in texts_in(value)) or (our_name == "system" and placeholders(value)):
        raise Untranslatable("it holds a placeholder")
    return value


def _is_reasoning_model(provider: ProviderId, config: ConfigNode) -> bool:
    is_declared = config.get("isReasoningModel") or config.get("o1")
    return bool(is_declared or re.search(VENDORS[provider.vendor].reasoning_models, provider.model))


def _why_withheld(key: str, provider: ProviderId, config: ConfigNode) -> str | None:
    """Returns the circumstance under which promptfoo keeps this option out of the request, if it holds."""
    vendor, kind, model = provider
    is_reasoning = _is_reasoning_model(provider, config)
    match key:
        case "max_tokens" if kind == "responses":
            return "to the Responses API"
        case "max_tokens" if is_reasoning and vendor != "azure":  # For Azure it is renamed.
            return "to a reasoning model"
        case "temperature" if is_reasoning and vendor not in _VENDORS_THAT_ALWAYS_GET_A_TEMPERATURE:
            return "to a reasoning model"
        case "temperature" | "top_p" | "top_k" if _CLAUDE_WITHOUT_SAMPLING.search(model):
            return "to this model"
        case "temperature" if vendor == "anthropic" and (_thinks(config) or "top_p" in config):
            return "beside `thinking` or `top_p`"
        case "stop" | "presence_penalty" | "frequency_penalty" if vendor == "xai" and _GROK_4.search(model):
            return "to this model"
        case "reasoning_effort" if vendor == "xai" and _GROK_WITHOUT_EFFORT.search(model):
            return "to this model"
        case "reasoning_effort" if "gpt-oss" in model:
            return None
        case "reasoning_effort" | "max_completion_tokens" if not is_reasoning:
            return None if vendor in _VENDORS_THAT_ALWAYS_GET_REASONING_OPTIONS else "to this model"
    return None


def _thinks(config: ConfigNode) -> bool:
    return config.mapping("thinking").get("type") in ("enabled", "adaptive")


def _added_by_promptfoo(provider: ProviderId, config: ConfigNode) -> dict[str, Any]:
    """Returns the options that promptfoo sends where the config sets none."""
    if provider.vendor == "vertex" and "claude" in provider.model:
        return {"max_tokens": 512}
    if provider.kind == "converse" or config.get("omitDefaults"):
        return {}
    added: dict[str, Any] = dict(VENDORS[provider.vendor].added)
    if provider.vendor == "bedrock" and not _BEDROCK_MODEL_WITH_LIMIT.search(provider.model):
        del added["max_tokens"]
    if provider.vendor == "anthropic" and _thinks(config):
        added["max_tokens"] = 2048
    if _is_reasoning_model(provider, config):
        if provider.vendor != "azure":
            added.pop("max_tokens", None)
        elif provider.kind != "responses":
            added["reasoning_effort"] = "medium"
    if _why_withheld("temperature", provider, config):
        added.pop("temperature", None)
    return added


def _from_responses_form(options: dict[str, Any]) -> dict[str, Any]:
    """Nests the tools and the schema as the chat completions API does. The Responses API has them flat."""

    def nested(value: Any, kind: str) -> Any:
        if not isinstance(value, dict) or value.get("type") != kind or kind in value:
            return value
        return {"type": kind, kind: {key: item for key, item in value.items() if key != "type"}}

    options = dict(options)
    if isinstance(tools := options.get("tools"), list):
        if any(not isinstance(tool, dict) or tool.get("type") != "function" for tool in tools):
            raise Untranslatable("it has a tool that only the Responses API runs")
        options["tools"] = [nested(tool, "function") for tool in tools]
    for key, kind in (("tool_choice", "function"), ("response_format", "json_schema")):
        if key in options:
            options[key] = nested(options[key], kind)
    return options

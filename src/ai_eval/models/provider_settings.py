"""Gives a model's `defaults` the names that its LangChain provider knows, and refuses those it lacks."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field

from ai_eval.util.errors import EvalError, Problem

_SAMPLING = ("temperature", "top_p", "top_k")


class _Provider(Struct, frozen=True):
    """How one provider's chat model differs from OpenAI's."""

    renamed: dict[str, str] = field(default_factory=dict)
    lacks: tuple[str, ...] = ()
    fixed_sampling: str = "(?!)"
    """The start of the names that are known to take no sampling settings. A run asks LangChain as well."""
    has_extra_body: bool = True
    """If not, the fields of `extra_body` are settings of the LangChain class, such as Ollama's `num_ctx`."""
    takes_format_with_call: bool = False
    without_retries: dict[str, int] = field(default_factory=dict)
    """The setting that leaves retrying to us, so that a hopeless request is not repeated."""


_PROVIDERS = {
    "anthropic": _Provider(
        renamed={"max_completion_tokens": "max_tokens"},
        lacks=("seed", "presence_penalty", "frequency_penalty"),
        fixed_sampling="claude-(fable-5|mythos-5-2|opus-5-6|sonnet-5-[56])",
        without_retries={"max_retries": 0},
    ),
    "azure_openai": _Provider(
        lacks=("top_k",), fixed_sampling="gpt-5(?!.*chat)", without_retries={"max_retries": 0}
    ),
    "google_genai": _Provider(
        renamed={"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"},
        fixed_sampling=r"gemini-(3\.5-flash-lite|3\.[678]-flash|4-(carbon|hydrogen|neon))$",
        has_extra_body=False,
        takes_format_with_call=True,
        without_retries={"max_retries": 1},  # It counts attempts.
    ),
    "ollama": _Provider(
        renamed={
            "max_tokens": "num_predict",
            "max_completion_tokens": "num_predict",
            "reasoning_effort": "reasoning",
        },
        lacks=("presence_penalty", "frequency_penalty", "tool_choice"),
        has_extra_body=False,
        takes_format_with_call=True,
    ),
}


class ProviderSettings(Struct):
    """A model's settings, by where LangChain takes them."""

    for_building: dict[str, Any]
    for_binding_tools: dict[str, Any]
    for_each_call: dict[str, Any]
    must_be_fields: bool
    """Whether a setting that is no field of the model's class would never be sent."""


def settings_for(model: str, options: dict[str, Any]) -> ProviderSettings:
    """Translates the options of a `provider:model`. Raises `EvalError` for one that would not arrive."""
    prefix, _, model_name = model.partition(":")
    provider = _PROVIDERS.get(prefix, _Provider())
    for name in provider.lacks:
        if name in options:
            raise unknown_setting(model, name)
    if re.match(provider.fixed_sampling, model_name) and options.get("reasoning_effort") != "none":
        _refuse_unless_default(model, options, ["temperature"] if prefix == "azure_openai" else _SAMPLING)
    building = {provider.renamed.get(name, name): value for name, value in options.items()}
    if isinstance(building.get("stop"), str) and prefix != "azure_openai":
        building["stop"] = [building["stop"]]
    if not provider.has_extra_body:
        building |= building.pop("extra_body", {})
    if prefix == "anthropic" and building.get("response_format", {}).get("type") in ("json_object", "text"):
        raise EvalError(Problem(f"'{model}' takes only a `response_format` of the type json_schema"))

    each_call = {}
    if provider.takes_format_with_call and "response_format" in building:
        each_call["response_format"] = building.pop("response_format")
    tools = {}
    if _tools_need_converting(prefix, building.get("tools", ())):
        tools["tools"] = building.pop("tools")
        if "tool_choice" in building:
            tools["tool_choice"] = _tool_choice(building.pop("tool_choice"), prefix)
    return ProviderSettings(
        provider.without_retries | building, tools, each_call, not provider.has_extra_body
    )


def _tools_need_converting(prefix: str, tools: Any) -> bool:
    """Returns whether LangChain must convert the tools, as they are not in the provider's own form."""
    if prefix == "anthropic":
        return any("function" in tool for tool in tools)
    return bool(tools) and prefix != "azure_openai"


def _tool_choice(choice: Any, prefix: str) -> Any:
    """Returns OpenAI's `tool_choice` as `bind_tools` takes it."""
    if isinstance(choice, dict) and "function" in choice:
        return choice["function"]["name"]
    if choice == "none" and prefix == "anthropic":  # As text, it would be taken for a tool's name.
        return {"type": "none"}
    return "any" if choice == "required" else choice


def check_all_were_taken(model: str, settings: ProviderSettings, chat_model: Any) -> None:
    """Raises `EvalError` if the LangChain model has dropped one of its settings."""
    fields = type(chat_model).model_fields
    taken = {*fields, *(declared.alias for declared in fields.values())}
    if not settings.must_be_fields:
        taken.update(getattr(chat_model, "model_kwargs", None) or ())
    for name in settings.for_building:
        if name not in taken:
            raise unknown_setting(model, name)
    # Some models take no sampling settings, and LangChain then leaves them out.
    sampling = [name for name in _SAMPLING if settings.for_building.get(name) is not None]
    _refuse_unless_default(model, settings.for_building, _left_out_of_request(sampling, chat_model))


def _refuse_unless_default(model: str, options: dict[str, Any], dropped: Iterable[str]) -> None:
    """Raises `EvalError` for a dropped sampling setting, unless it is the 1 that such models use anyway."""
    for name in dropped:
        if options.get(name) is not None and (name == "top_k" or options[name] != 1):
            raise unknown_setting(model, name)


def _left_out_of_request(names: list[str], chat_model: Any) -> list[str]:
    """Returns the settings that a request would lack. LangChain has no public way to show one unsent."""
    if not names:
        return []
    from langchain_core.messages import HumanMessage

    messages = [HumanMessage("Hello")]
    try:
        with warnings.catch_warnings(action="ignore"):
            if hasattr(chat_model, "_get_request_payload"):
                payload = chat_model._get_request_payload(messages)
                request = {**payload, **(payload.get("extra_body") or {})}
            else:
                request = vars(chat_model._prepare_request(messages)["config"])  # Gemini
    except (AttributeError, LookupError, TypeError):  # Another provider or version builds it in another way.
        return []
    except ValueError as refusal:
        return [name for name in names if f"`{name}`" in str(refusal)]
    return [name for name in names if request.get(name) is None]


def unknown_setting(model: str, name: str) -> EvalError:
    """Returns the error for a setting that the provider does not have."""
    return EvalError(Problem(f"'{model}' has no setting `{name}`", fix="Remove it from `defaults`."))

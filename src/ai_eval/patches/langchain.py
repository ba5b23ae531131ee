"""Sends the calls of LangChain's chat and embedding models through `ModelCall`, wherever they sit.

LangChain's cache would be the polite seam, but it is not asked for streams or for a model with
`cache=False`, and its key holds headers and misses a changed schema. So the methods that a provider
implements are wrapped instead. Outside a trial the wrappers only pass the call on.
"""

import functools
from collections.abc import Callable, Collection
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.globals import get_llm_cache
from langchain_core.language_models.chat_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from ai_eval.core.errors import RefusedError
from ai_eval.fingerprint.requests import (
    code_of_class,
    described,
    described_settings,
    of_message,
    own_classes,
    state_of,
)
from ai_eval.patches.keys import PLACEHOLDER_KEY
from ai_eval.trial.call_log import Request
from ai_eval.trial.calls import Codec, ModelCall, ReportedUsage, is_watched, once_a_run
from ai_eval.util.values import simpler, to_json

# `i` is the position of LangChain's own fake models in their list of answers.
_NOT_SETTINGS = {*BaseChatModel.model_fields, "i", "stream_usage", "streaming"} - {"output_version"}
_WHY_IT_ENDED = ("finish_reason", "normalized_finish_reason", "stop_reason", "done_reason")


def _settings(model: Any) -> Request:
    kind: type = type(model)
    is_own = bool(own_classes(kind))
    fields = {
        name: value
        for name, field in getattr(kind, "model_fields", {}).items()
        if name not in _NOT_SETTINGS and (value := getattr(model, name, None)) not in ({}, [])
        # A library's defaults are left out, so that an upgrade which adds a field keeps its recordings.
        if is_own or (value != field.default and not name.endswith(("client", "organization")))
    }
    if is_own or not hasattr(kind, "model_fields"):
        fields = {**vars(model), **(getattr(model, "__pydantic_private__", None) or {})}
        left_out = _NOT_SETTINGS | state_of(kind)
        fields = {name: each for name, each in fields.items() if name not in left_out}
    settings = described_settings(fields)
    name = (
        settings.pop("model_name", None)
        or getattr(model, "model_name", None)
        or getattr(model, "model", None)
    )
    settings |= {"model": name if isinstance(name, str) else settings.get("model"), "class": kind.__name__}
    return {**settings, "code": once_a_run(kind, lambda: code_of_class(kind))} if is_own else settings


def _request(model: BaseChatModel, method: str, arguments: dict[str, Any]) -> Request:
    request = {**_settings(model), **described({**arguments["kwargs"], "stop_at": arguments.get("stop")})}
    if "stream" in method:
        request["stream"] = "events" if "events" in method else True
    return {**request, "messages": [of_message(message) for message in arguments["messages"]]}


def _plain(value: Any) -> Any:
    def of_object(each: Any) -> Any:
        return each.model_dump(mode="json", by_alias=True) if hasattr(each, "model_dump") else simpler(each)

    return to_json(value, serializer=of_object)


def _without_headers(values: dict[str, Any] | None) -> dict[str, Any]:
    return {key: value for key, value in (values or {}).items() if key not in ("headers", "ResponseMetadata")}


def _encode(generation: ChatGeneration) -> dict[str, Any]:
    message = generation.message
    fields = {name: getattr(message, name) for name in type(message).model_fields if name != "type"}
    fields["response_metadata"] = _without_headers(message.response_metadata)
    fields["generation_info"] = _without_headers(generation.generation_info)
    return dict(_plain({name: value for name, value in fields.items() if value or name == "content"}))


def _encode_result(result: ChatResult) -> dict[str, Any]:
    first, *others = map(_encode, result.generations)
    extras = {"other_choices": others, "llm_output": _plain(_without_headers(result.llm_output))}
    return {**first, **{key: value for key, value in extras.items() if value}}


def _decode_result(value: dict[str, Any]) -> ChatResult:
    others, llm_output = value.pop("other_choices", []), value.pop("llm_output", None)
    generations = [
        ChatGeneration(generation_info=each.pop("generation_info", None), message=AIMessage(**each))
        for each in (value, *others)
    ]
    return ChatResult(generations=generations, llm_output=llm_output)


def _decode_chunks(value: dict[str, Any]) -> list[ChatGenerationChunk]:
    return [
        ChatGenerationChunk(generation_info=each.pop("generation_info", None), message=AIMessageChunk(**each))
        for each in value.get("chunks", [value])
    ]


def _receipt(generations: list[Any], llm_output: dict[str, Any] | None = None) -> ReportedUsage:
    about = dict(llm_output or {})
    for each in generations:
        about |= {**(each.generation_info or {}), **each.message.response_metadata}
    used = [getattr(each.message, "usage_metadata", None) or {} for each in generations]
    details = [item for each in used for item in (each.get("input_token_details") or {}).items()]
    return ReportedUsage(
        sum(each.get("input_tokens") or 0 for each in used),
        sum(each.get("output_tokens") or 0 for each in used),
        sum(tokens or 0 for kind, tokens in details if kind.endswith("cache_read")),
        about.get("model_name") or about.get("model"),
        about.get("system_fingerprint"),
        any(about.get(key) in ("length", "max_tokens") for key in _WHY_IT_ENDED),
    )


_RESULT = Codec(
    _encode_result, _decode_result, lambda result: _receipt(result.generations[:1], result.llm_output)
)
_CHUNKS = Codec(lambda chunks: {"chunks": list(map(_encode, chunks))}, _decode_chunks, _receipt)
_EVENTS = Codec(
    lambda events: {"chunks": _plain(events)}, lambda value: value["chunks"], lambda _: ReportedUsage()
)
_METHODS: dict[str, tuple[Codec, Callable[..., Any]]] = {
    "_generate": (_RESULT, ModelCall.make),
    "_agenerate": (_RESULT, ModelCall.amake),
    "_stream": (_CHUNKS, ModelCall.stream),
    "_astream": (_CHUNKS, ModelCall.astream),
    "_stream_chat_model_events": (_EVENTS, ModelCall.stream),
    "_astream_chat_model_events": (_EVENTS, ModelCall.astream),
}


def _watched(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    codec, through = _METHODS[name]

    @functools.wraps(method)
    def watched(model: BaseChatModel, *positional: Any, **named: Any) -> Any:
        if not is_watched():
            return method(model, *positional, **named)

        def live() -> Any:
            _refuse_placeholder(model)
            return method(model, *positional, **named)

        options = dict(named)
        arguments: dict[str, Any] = {key: options.pop(key) for key in ("messages", "stop") if key in options}
        arguments |= {**dict(zip(["messages", "stop"], positional, strict=False)), "kwargs": options}
        return through(ModelCall(_request(model, name, arguments), codec), live)

    return watched


def _refuse_placeholder(model: object) -> None:
    for name, value in vars(model).items():
        if hasattr(value, "get_secret_value") and value.get_secret_value() == PLACEHOLDER_KEY:
            raise RefusedError(f"this call must go live, and {type(model).__name__} has no {name}")


def _uncached(method: Callable[..., Any]) -> Callable[..., Any]:
    """A repeat must be a fresh call, so no cache of the user's may answer within a trial."""

    @functools.wraps(method)
    def uncached(model: BaseChatModel, *positional: Any, **named: Any) -> Any:
        if is_watched() and model.cache is not False and (model.cache or get_llm_cache()):
            model = model.model_copy(update={"cache": False})
        return method(model, *positional, **named)

    return uncached


def _watched_embedding(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    through: Callable[..., Any] = ModelCall.amake if name.startswith("a") else ModelCall.make

    @functools.wraps(method)
    def watched(model: Embeddings, *positional: Any, **named: Any) -> Any:
        if not is_watched():
            return method(model, *positional, **named)

        def live() -> Any:
            _refuse_placeholder(model)
            return method(model, *positional, **named)

        request = {**_settings(model), name.removeprefix("a"): [positional, described(named)]}
        return through(ModelCall(request, _VECTORS), live)

    return watched


_VECTORS = Codec(_plain, lambda vectors: vectors, None)
_SEAMS: dict[type, tuple[Collection[str], Callable[[str, Callable[..., Any]], Callable[..., Any]]]] = {
    BaseChatModel: (_METHODS, _watched),
    Embeddings: (("embed_query", "embed_documents", "aembed_query", "aembed_documents"), _watched_embedding),
}
_wrapped: set[type] = set()


def _wrap_subclasses(base: type, kinds: list[type]) -> None:
    names, watch = _SEAMS[base]
    for kind in kinds:
        # A mixin's methods too, but not LangChain's defaults: it compares those by identity.
        for name in () if kind in _wrapped else names:
            owner = next((each for each in kind.__mro__ if name in vars(each)), base)
            if owner is kind or not issubclass(owner, base):
                setattr(kind, name, watch(name, getattr(kind, name)))
        _wrapped.add(kind)
        _wrap_subclasses(base, kind.__subclasses__())


def _watch(base: Any) -> None:
    def on_subclass(kind: type, /, **options: Any) -> None:
        super(base, kind).__init_subclass__(**options)
        _wrap_subclasses(base, [kind])

    base.__init_subclass__ = classmethod(on_subclass)
    _wrap_subclasses(base, base.__subclasses__())


@functools.cache
def watch_models() -> None:
    for name in ("_generate_with_cache", "_agenerate_with_cache"):
        setattr(BaseChatModel, name, _uncached(getattr(BaseChatModel, name)))
    for base in _SEAMS:
        _watch(base)

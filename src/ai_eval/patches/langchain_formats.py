"""How LangChain's requests and replies are described, read and stored. This module patches nothing."""

from typing import Any

from langchain_core.language_models.chat_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from ai_eval.fingerprint.requests import (
    class_digest,
    describe_message,
    describe_options,
    describe_settings,
    own_classes,
    state_attributes,
)
from ai_eval.replies.langchain import read_chunks, read_message
from ai_eval.replies.reply import ModelReply, with_other_choices
from ai_eval.trial.calls import Codec, digest_once_per_run
from ai_eval.trial.recordings import Request
from ai_eval.util.values import simplify_object, to_json

# `i` is the position of LangChain's own fake models in their list of answers.
_NOT_SETTINGS = {*BaseChatModel.model_fields, "i", "stream_usage", "streaming"} - {"output_version"}


def chat_request(
    model: BaseChatModel, method: str, positional: tuple[Any, ...], named: dict[str, Any]
) -> Request:
    """Describes a call of one of a chat model's methods, which all take `messages`, `stop` and options."""
    options = {**named, **dict(zip(("messages", "stop"), positional, strict=False))}
    messages = options.pop("messages")
    options["stop_at"] = options.pop("stop", None)
    request = {**_settings(model), **describe_options(options)}
    if "events" in method:
        request["stream"] = "events"
    elif "stream" in method:
        request["stream"] = True
    return {**request, "messages": [describe_message(message) for message in messages]}


def embedding_request(model: Any, method: str, positional: tuple[Any, ...], named: dict[str, Any]) -> Request:
    """Describes a call of an embedding model. A method and its async twin make the same request."""
    return {**_settings(model), method.removeprefix("a"): [positional, describe_options(named)]}


def _settings(model: Any) -> Request:
    model_class: type = type(model)
    is_projects_own = bool(own_classes(model_class))
    if is_projects_own or not hasattr(model_class, "model_fields"):
        settings = describe_settings(_all_attributes(model))
    else:
        settings = describe_settings(_changed_fields(model))
    name = (
        settings.pop("model_name", None)
        or getattr(model, "model_name", None)
        or getattr(model, "model", None)
    )
    settings["model"] = name if isinstance(name, str) else settings.get("model")
    settings["class"] = model_class.__name__
    if is_projects_own:
        settings["code"] = digest_once_per_run(model_class, lambda: class_digest(model_class))
    return settings


def _all_attributes(model: Any) -> dict[str, Any]:
    attributes = {**vars(model), **(getattr(model, "__pydantic_private__", None) or {})}
    model_class: type = type(model)
    left_out = _NOT_SETTINGS | state_attributes(model_class)
    return {name: value for name, value in attributes.items() if name not in left_out}


def _changed_fields(model: Any) -> dict[str, Any]:
    """Leaves out a library's defaults, so that an upgrade which adds a field keeps its recordings."""
    changed = {}
    for name, field in type(model).model_fields.items():
        if name in _NOT_SETTINGS or name.endswith(("client", "organization")):
            continue
        value = getattr(model, name, None)
        if value not in ({}, []) and value != field.default:
            changed[name] = value
    return changed


def _as_json(value: Any) -> Any:
    def serialize(item: Any) -> Any:
        return (
            item.model_dump(mode="json", by_alias=True)
            if hasattr(item, "model_dump")
            else simplify_object(item)
        )

    return to_json(value, serializer=serialize)


def _without_headers(values: dict[str, Any] | None) -> dict[str, Any]:
    return {key: value for key, value in (values or {}).items() if key not in ("headers", "ResponseMetadata")}


def _encode_generation(generation: ChatGeneration) -> dict[str, Any]:
    message = generation.message
    fields = {name: getattr(message, name) for name in type(message).model_fields if name != "type"}
    fields["response_metadata"] = _without_headers(message.response_metadata)
    fields["generation_info"] = _without_headers(generation.generation_info)
    return dict(_as_json({name: value for name, value in fields.items() if value or name == "content"}))


def _encode_result(result: ChatResult) -> dict[str, Any]:
    first, *others = map(_encode_generation, result.generations)
    extras = {"other_choices": others, "llm_output": _as_json(_without_headers(result.llm_output))}
    return {**first, **{key: value for key, value in extras.items() if value}}


def _decode_result(value: dict[str, Any]) -> ChatResult:
    others = value.pop("other_choices", [])
    llm_output = value.pop("llm_output", None)
    generations = [
        ChatGeneration(generation_info=fields.pop("generation_info", None), message=AIMessage(**fields))
        for fields in (value, *others)
    ]
    return ChatResult(generations=generations, llm_output=llm_output)


def _decode_chunks(value: dict[str, Any]) -> list[ChatGenerationChunk]:
    return [
        ChatGenerationChunk(
            generation_info=fields.pop("generation_info", None), message=AIMessageChunk(**fields)
        )
        for fields in value.get("chunks", [value])
    ]


def _read_result(result: ChatResult) -> ModelReply:
    choices = [
        read_message(generation.message, {**(result.llm_output or {}), **(generation.generation_info or {})})
        for generation in result.generations
    ]
    return with_other_choices(choices or [ModelReply()])


def _read_chunks(chunks: list[ChatGenerationChunk]) -> ModelReply:
    """Has LangChain join only the tool calls, as joining whole chunks is slow and can fail."""
    pieces = [
        AIMessageChunk(content="", tool_call_chunks=tool_call_chunks)
        for chunk in chunks
        if (tool_call_chunks := getattr(chunk.message, "tool_call_chunks", None))
    ]
    tool_calls = add_ai_message_chunks(*pieces).tool_calls if pieces else []
    metadata = {key: value for chunk in chunks for key, value in (chunk.generation_info or {}).items()}
    return read_chunks([chunk.message for chunk in chunks], tool_calls, metadata)


def _read_events(events: list[Any]) -> ModelReply:
    # Only the versions of LangChain that stream events have this module.
    from langchain_core.language_models.chat_model_stream import ChatModelStream

    stream = ChatModelStream()
    for event in events:
        stream.dispatch(event)
    return read_message(stream.output_message) if stream.output_message else ModelReply()


RESULT = Codec(encode=_encode_result, decode=_decode_result, read=_read_result, gives_steps=True)
CHUNKS = Codec(
    encode=lambda chunks: {"chunks": list(map(_encode_generation, chunks))},
    decode=_decode_chunks,
    read=_read_chunks,
    gives_steps=True,
)
EVENTS = Codec(
    encode=lambda events: {"chunks": _as_json(events)},
    decode=lambda value: value["chunks"],
    read=_read_events,
    gives_steps=True,
)
VECTORS = Codec(encode=_as_json, decode=lambda vectors: vectors, read=None, may_run_locally=True)

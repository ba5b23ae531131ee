"""Extracts chat messages and replies from the structures in which tracing tools record them."""

from typing import Any

from ai_eval.replies.formats import FORMATS, guess_reply
from ai_eval.replies.loose import as_objects, as_text
from ai_eval.replies.reply import ModelReply
from ai_eval.replies.request import RequestMessage, read_tool, system_messages
from ai_eval.util.values import text_of

_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
_WRAPPER_KEYS = ("output", "answer", "result", "response", "text", "content")
# Langfuse records a call's input without its model, so a request is known by having no other keys.
_REQUEST_KEYS = {"system", "instructions", "tools", "tool_choice", "functions", "function_call"}
_ANTHROPIC_BLOCKS = {"tool_use", "tool_result", "thinking"}
_RESPONSES_ITEMS = {"message", "reasoning", "function_call", "function_call_output"}
_RESPONSES_PARTS = {"input_text", "output_text"}
_MEDIA_PARTS = {"image", "document", "image_url", "file", "input_image", "input_file", "input_audio"}


def extract_input(value: Any) -> Any:
    """Returns the chat messages that a traced call received, or its arguments if it was not a chat."""
    if isinstance(value, dict) and value.keys() == {"input"} and value["input"] is not None:
        return _as_chat(value["input"]) or value["input"]
    if _is_request(value, "messages"):
        return _as_chat(value["messages"], value.get("system")) or value
    if _is_request(value, "input") and ("model" in value or isinstance(value["input"], list)):
        turns = value["input"]
        turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
        return _as_chat(turns, value.get("instructions")) or value
    return _as_chat(value) or value


def extract_tools(value: Any) -> list[dict[str, Any]]:
    """Returns the functions that a traced request offered to the model, in OpenAI's form."""
    if not _is_request(value, "messages") and not _is_request(value, "input"):
        return []
    # Any other type is a tool that the provider runs itself.
    tools = [
        tool for tool in as_objects(value.get("tools")) if tool.get("type") in (None, "function", "custom")
    ]
    functions = (
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in map(read_tool, tools)
    )
    return [{"type": "function", "function": {k: v for k, v in fields.items() if v}} for fields in functions]


def _is_request(value: Any, turns_key: str) -> bool:
    if not isinstance(value, dict) or turns_key not in value:
        return False
    return "model" in value or value.keys() <= {turns_key, *_REQUEST_KEYS}


def _types_of(items: Any) -> set[str]:
    return {as_text(item.get("type")) for item in as_objects(items)}


def _as_chat(turns: Any, system: Any = None) -> list[dict[str, Any]] | None:
    """Returns the turns of any API as OpenAI's chat messages, or None if they are no conversation."""
    part_types = {kind for turn in as_objects(turns) for kind in _types_of(turn.get("content"))}
    # The readers of requests keep only a name for an image, so turns with one stay as they were recorded.
    if part_types & _MEDIA_PARTS:
        messages = _as_messages(turns)
    elif part_types & _RESPONSES_PARTS or _types_of(turns) & (_RESPONSES_ITEMS - {"message"}):
        messages = _read_turns("openai-responses", {"input": turns})
    elif part_types & _ANTHROPIC_BLOCKS and all("role" in turn for turn in as_objects(turns)):
        messages = _read_turns("anthropic", {"messages": turns})
    else:
        messages = _as_messages(turns)
    return [*map(_openai_message, system_messages(system)), *messages] if messages else None


def _read_turns(format_name: str, request: dict[str, Any]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for message in map(_openai_message, FORMATS[format_name].read_request(request).messages):
        # The Responses API has an item for each of several calls. In a chat they are one message.
        if messages and "tool_calls" in messages[-1] and "tool_calls" in message and not message["content"]:
            messages[-1]["tool_calls"] += message["tool_calls"]
        else:
            messages.append(message)
    return messages


def _openai_message(message: RequestMessage) -> dict[str, Any]:
    fields: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.answers:
        fields["tool_call_id"] = message.answers
    if message.tool_requests:
        fields["tool_calls"] = [
            _openai_tool_call(call.name, call.args, call.id) for call in message.tool_requests
        ]
    return fields


def extract_reply(output: Any) -> ModelReply | None:
    """Reads a recorded output that is a model's reply, or the message or the items of one."""
    match output:
        case {"messages": [*_, last]}:
            return extract_reply(last)
        case {"generations": [[{"text": str(text)}, *_], *_] | [{"text": str(text)}, *_]} if text:
            return ModelReply(answer=text)
        case {"generations": [[{"message": message}, *_], *_] | [{"message": message}, *_]}:
            return extract_reply(message)
        case [_, *_] if _types_of(output) and _types_of(output) <= _RESPONSES_ITEMS:
            output = {"object": "response", "output": output}
        case {"type": "function_call"}:
            output = {"object": "response", "output": [output]}
        case [_, *_] if _types_of(output) and _types_of(output) <= {"text", *_ANTHROPIC_BLOCKS}:
            output = {"type": "message", "content": output}
        case {"output": [_, *_] as items} if "function_call" in _types_of(items):
            output = {**output, "object": "response"}
    if message := _as_message(output):
        has_blocks = isinstance(message["content"], list) and "tool_calls" not in message
        output = {**message, "type": "message"} if has_blocks else {"choices": [{"message": message}]}
    reply = guess_reply(output)
    if reply and (reply.answer or reply.tool_requests):
        return reply
    if isinstance(output, dict) and len(output) == 1 and output.keys() <= {"message", *_WRAPPER_KEYS}:
        return extract_reply(*output.values())
    return None


def unwrap_answer(output: Any) -> Any:
    """Returns the value inside a wrapper such as `{"answer": ...}`. Any other output stays whole."""
    if isinstance(output, dict) and len(output) == 1 and output.keys() <= set(_WRAPPER_KEYS):
        return next(iter(output.values()))
    return output


def _as_messages(value: Any) -> list[dict[str, Any]] | None:
    """Returns the value as a list of OpenAI messages, or None unless every item is a message."""
    if not isinstance(value, list):
        return None
    if len(value) == 1 and isinstance(value[0], list):
        value = value[0]  # A LangChain model records its messages as a batch of one.
    messages = [message for item in value if (message := _as_message(item))]
    return messages if len(messages) == len(value) else None


def _as_message(value: Any) -> dict[str, Any] | None:
    """Returns an OpenAI or LangChain message in OpenAI's form, or None for any other value."""
    match value:
        case {"role": str(), "content": _}:
            return {key: item for key, item in value.items() if item or key == "content"}
        case {"lc": _, "id": [*_, str(class_name)], "kwargs": dict(fields)}:
            kind = class_name.removesuffix("Chunk").removesuffix("Message").lower()
            return _from_langchain(kind, fields)
        case {"type": str(kind), "data": dict(fields)}:
            return _from_langchain(kind, fields)
        case {"type": str(kind), "content": _}:
            return _from_langchain(kind, value)
    return None


def _from_langchain(kind: str, fields: dict[str, Any]) -> dict[str, Any] | None:
    if kind not in _LANGCHAIN_ROLES:
        return None
    message = {"role": _LANGCHAIN_ROLES[kind], "content": fields.get("content", "")}
    if fields.get("tool_call_id"):
        message["tool_call_id"] = fields["tool_call_id"]
    calls = fields.get("tool_calls")
    if calls and isinstance(calls, list):
        message["tool_calls"] = [
            _openai_tool_call(call.get("name"), call.get("args", {}), call.get("id"))
            for call in as_objects(calls)
        ]
    return message


def _openai_tool_call(name: Any, args: Any, call_id: Any) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text_of(args)}}

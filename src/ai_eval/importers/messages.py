"""Extracts chat messages and replies from the structures in which tracing tools record them."""

from typing import Any

from ai_eval.util.values import text_of

_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
_WRAPPER_KEYS = ("output", "answer", "result", "response", "text", "content")


def extract_input(value: Any) -> Any:
    """Returns the chat messages that a traced call received, or its arguments if it was not a chat."""
    if isinstance(value, dict):
        if value.keys() == {"messages"} or {"messages", "model"} <= value.keys():
            return _as_messages(value["messages"]) or value
        if value.keys() == {"input"} and value["input"] is not None:
            value = value["input"]
    return _as_messages(value) or value


def extract_answer(output: Any) -> Any:
    """Returns the text of a model's reply, or the value inside a wrapper such as `{"answer": ...}`."""
    if not isinstance(output, dict):
        return output
    match output:
        case {"choices": [{"message": reply}, *_]} | {"messages": [*_, reply]}:
            return extract_answer(reply)
        case {"generations": [[{"text": str(text)}, *_], *_] | [{"text": str(text)}, *_]} if text:
            return text
    message = _as_message(output)
    if message and message["content"] and "tool_calls" not in message:
        return message["content"]
    if len(output) == 1:
        [(key, wrapped)] = output.items()
        if key in _WRAPPER_KEYS:
            return extract_answer(wrapped) if _as_message(wrapped) else wrapped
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
        message["tool_calls"] = [_openai_tool_call(call) for call in calls if isinstance(call, dict)]
    return message


def _openai_tool_call(call: dict[str, Any]) -> dict[str, Any]:
    function = {"name": call.get("name"), "arguments": text_of(call.get("args", {}))}
    return {"id": call.get("id"), "type": "function", "function": function}

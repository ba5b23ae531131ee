"""Chat messages and replies, out of the wrappings in which tracing tools record them."""

from typing import Any

from ai_eval.util.values import text_of

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
_WRAPPERS = ("output", "answer", "result", "response", "text", "content")


def as_input(value: Any) -> Any:
    """A list of chat messages if that is what the call was given, else the arguments as they were."""
    if isinstance(value, dict):
        if value.keys() == {"messages"} or {"messages", "model"} <= value.keys():
            return _messages(value["messages"]) or value
        if value.keys() == {"input"} and value["input"] is not None:
            value = value["input"]
    return _messages(value) or value


def answer_in(output: Any) -> Any:
    """The text of a model's reply, or a result without the field that only wraps it."""
    if isinstance(output, dict):
        match output:
            case {"choices": [{"message": reply}, *_]} | {"messages": [*_, reply]}:
                return answer_in(reply)
            case {"generations": [[{"text": str(text)}, *_], *_] | [{"text": str(text)}, *_]} if text:
                return text
        if (message := _message(output)) and message["content"] and "tool_calls" not in message:
            return message["content"]
        if len(output) == 1 and (key := next(iter(output))) in _WRAPPERS:
            return answer_in(output[key]) if _message(output[key]) else output[key]
    return output


def _messages(value: Any) -> list[dict[str, Any]] | None:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list):
        value = value[0]  # a LangChain model records a batch of one
    messages = [_message(each) for each in value] if isinstance(value, list) else []
    return [each for each in messages if each] if all(messages) else None


def _message(value: Any) -> dict[str, Any] | None:
    """In OpenAI's form, from that or from one of LangChain's."""
    match value:
        case {"role": str(), "content": _}:
            return {key: item for key, item in value.items() if item or key == "content"}
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(fields)}:
            kind = name.removesuffix("Chunk").removesuffix("Message").lower()
        case {"type": str(kind), "data": dict(fields)}:
            pass
        case {"type": str(kind), "content": _}:
            fields = value
        case _:
            return None
    if kind not in _ROLES:
        return None
    message = {"role": _ROLES[kind], "content": fields.get("content", "")}
    if fields.get("tool_call_id"):
        message["tool_call_id"] = fields["tool_call_id"]
    if isinstance(calls := fields.get("tool_calls"), list) and calls:
        message["tool_calls"] = [_tool_call(call) for call in calls if isinstance(call, dict)]
    return message


def _tool_call(call: dict[str, Any]) -> dict[str, Any]:
    function = {"name": call.get("name"), "arguments": text_of(call.get("args", {}))}
    return {"id": call.get("id"), "type": "function", "function": function}

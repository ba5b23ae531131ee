"""Sends a chat request in the form that the model wants, which is learnt from the endpoint's first refusal.

The request is always described and recorded in its chat form, so a recording answers it in any case.
"""

import re
from typing import Any

from ai_eval.core.errors import RefusedError, RequestError
from ai_eval.models.http import JsonClient

Json = dict[str, Any]

_WANTS_RESPONSES = re.compile(r"v1/responses|responses api|chatCompletion operation does not", re.IGNORECASE)
_NOT_IN_RESPONSES = ("stop", "seed", "presence_penalty", "frequency_penalty", "top_k")


class AdaptingClient:
    """Calls one model. It returns the body of a chat completion, or that of a response."""

    def __init__(self, chat_client: JsonClient, responses_client: JsonClient) -> None:
        self.address = chat_client.address
        self._chat_client = chat_client
        self._responses_client = responses_client
        self._renames_max_tokens = False
        self._uses_responses = False

    def send(self, request: Json) -> Any:
        if self._uses_responses:
            return self._responses_client.send(as_responses_request(request))
        if self._renames_max_tokens and "max_tokens" in request:
            request = {"max_completion_tokens": request["max_tokens"], **request}
            del request["max_tokens"]
        try:
            return self._chat_client.send(request)
        except RequestError as error:
            if error.status in (400, 404) and _WANTS_RESPONSES.search(str(error)):
                self._uses_responses = True
            elif error.status == 400 and "max_tokens" in request and "max_completion_tokens" in str(error):
                self._renames_max_tokens = True
            else:
                raise
        return self.send(request)


def as_responses_request(chat_request: Json) -> Json:
    """Returns a chat request as the Responses API takes it. Fields that we don't know are passed on."""
    request = dict(chat_request)
    for name in _NOT_IN_RESPONSES:
        if name in request:
            model = request["model"]
            raise RefusedError(f"{model} serves only the Responses API, which has no `{name}`. Remove it.")
    request["input"] = [item for message in request.pop("messages") for item in _input_items(message)]
    for name in ("max_tokens", "max_completion_tokens"):
        if name in request:
            request["max_output_tokens"] = request.pop(name)
    if effort := request.pop("reasoning_effort", None):
        request["reasoning"] = {**request.get("reasoning", {}), "effort": effort}
    if response_format := request.pop("response_format", None):
        request["text"] = {**request.get("text", {}), "format": _flatten(response_format)}
    if "tools" in request:
        request["tools"] = list(map(_tool, request["tools"]))
    if "tool_choice" in request:
        request["tool_choice"] = _flatten(request["tool_choice"])
    request.setdefault("store", False)  # A chat completion is not kept by the provider either.
    return request


def _flatten(value: Any) -> Any:
    """Turns `{"type": "x", "x": {fields}}` into `{"type": "x", fields}`."""
    if isinstance(value, dict) and isinstance(fields := value.get(str(value.get("type"))), dict):
        return {"type": value["type"], **fields}
    return value


def _tool(tool: Any) -> Any:
    # A function is strict by default in this API, and is not in a chat.
    return {"strict": False, **_flatten(tool)} if isinstance(tool, dict) and "function" in tool else tool


def _input_items(message: Json) -> list[Json]:
    role = message["role"]
    content = message.get("content")
    if isinstance(content, list):
        content = [_content_part(part, role) for part in content]
    if role == "tool":
        return [{"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": content}]
    calls = [
        {"type": "function_call", "call_id": call.get("id"), **call.get("function", {})}
        for call in message.get("tool_calls") or ()
    ]
    return calls if calls and not content else [{"role": role, "content": content}, *calls]


def _content_part(part: Json, role: str) -> Json:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part

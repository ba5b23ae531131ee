"""A model at an OpenAI-compatible endpoint."""

from collections.abc import Callable
from typing import Any

from ai_eval.core.errors import TransientError
from ai_eval.models.http import JsonClient
from ai_eval.models.reply import Answer, Messages
from ai_eval.trial.calls import Codec, ModelCall, ReportedUsage, is_outermost_call
from ai_eval.util.values import quote_briefly


def call_endpoint(client: JsonClient, request: dict[str, Any], read: Callable[[Any], Any]) -> Any:
    """Sends the request as a model call. What `read` takes from the reply is returned and recorded."""
    reported = ReportedUsage()

    def live() -> Any:
        nonlocal reported
        body = client.send(request)
        try:
            reported = read_usage(body)
            return read(body)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise TransientError(
                f"the reply is not what that API gives: {quote_briefly(body, 10_000)}"
            ) from None

    if not is_outermost_call():
        return live()
    codec = Codec(encode=lambda value: value, decode=lambda value: value, read_usage=lambda _: reported)
    return ModelCall({**request, "endpoint": client.address}, codec).make(live)


def read_usage(body: dict[str, Any]) -> ReportedUsage:
    """Returns what a reply of OpenAI's shape, or of Anthropic's, says about itself."""
    usage = body.get("usage") or {}
    return ReportedUsage(
        input_tokens=usage.get("prompt_tokens", usage.get("input_tokens")),
        output_tokens=usage.get("completion_tokens", usage.get("output_tokens")),
        cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
        model=body.get("model"),
        fingerprint=body.get("system_fingerprint"),
        cut_off=any(choice.get("finish_reason") == "length" for choice in body.get("choices") or ()),
    )


class EndpointModel:
    """Our own client for chat completions."""

    def __init__(self, client: JsonClient, model: str) -> None:
        self._client = client
        self.model = model

    def complete(self, messages: Messages, options: dict[str, Any]) -> Answer:
        message = call_endpoint(
            self._client, {"model": self.model, "messages": messages, **options}, _read_message
        )
        return Answer(message["content"], message.get("tool_calls", []), "cut_off" in message)


def _read_message(body: dict[str, Any]) -> dict[str, Any]:
    choice = body["choices"][0]
    message = choice["message"]
    content = message.get("content") or message.get("refusal") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    extras = {"tool_calls": message.get("tool_calls"), "cut_off": choice.get("finish_reason") == "length"}
    return {"content": text, **{key: value for key, value in extras.items() if value}}

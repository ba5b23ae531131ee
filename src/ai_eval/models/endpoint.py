"""A model at an OpenAI-compatible endpoint."""

from collections.abc import Callable
from typing import Any

from ai_eval.core.errors import TransientError
from ai_eval.models.http import JsonClient
from ai_eval.models.reply import Answer, Messages
from ai_eval.trial.calls import Codec, ModelCall, ReportedUsage, is_outermost_call
from ai_eval.util.values import quote_briefly


def call_endpoint(client: JsonClient, request: dict[str, Any], read: Callable[[Any], Any]) -> Any:
    """`read` takes from the reply's body the JSON values that matter, and those are what is recorded."""
    receipt = ReportedUsage()

    def live() -> Any:
        nonlocal receipt
        body = client.send(request)
        try:
            receipt = receipt_of(body)
            return read(body)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise TransientError(
                f"the reply is not what that API gives: {quote_briefly(body, 10_000)}"
            ) from None

    if not is_outermost_call():
        return live()
    codec = Codec(lambda value: value, lambda value: value, lambda _: receipt)
    return ModelCall({**request, "endpoint": client.address}, codec).make(live)


def receipt_of(body: dict[str, Any]) -> ReportedUsage:
    """From a reply of OpenAI's shape, or of Anthropic's."""
    used = body.get("usage") or {}
    return ReportedUsage(
        used.get("prompt_tokens", used.get("input_tokens")),
        used.get("completion_tokens", used.get("output_tokens")),
        (used.get("prompt_tokens_details") or {}).get("cached_tokens"),
        body.get("model"),
        body.get("system_fingerprint"),
        any(choice.get("finish_reason") == "length" for choice in body.get("choices") or ()),
    )


class EndpointModel:
    def __init__(self, client: JsonClient, model: str) -> None:
        self._client = client
        self.model = model

    def complete(self, messages: Messages, options: dict[str, Any]) -> Answer:
        message = call_endpoint(
            self._client, {"model": self.model, "messages": messages, **options}, _message
        )
        return Answer(message["content"], message.get("tool_calls", []), "cut_off" in message)


def _message(body: dict[str, Any]) -> dict[str, Any]:
    choice = body["choices"][0]
    message = choice["message"]
    content = message.get("content") or message.get("refusal") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    extras = {"tool_calls": message.get("tool_calls"), "cut_off": choice.get("finish_reason") == "length"}
    return {"content": text, **{key: value for key, value in extras.items() if value}}

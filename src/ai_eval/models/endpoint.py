"""A chat model at an OpenAI-compatible endpoint."""

from typing import Any

from ai_eval.core.context import current_trial
from ai_eval.core.errors import TransientError
from ai_eval.core.results import Usage
from ai_eval.core.values import brief
from ai_eval.models.http import JsonClient
from ai_eval.models.reply import Messages, Reply, served_by


class EndpointModel:
    def __init__(self, client: JsonClient, model: str) -> None:
        self._client = client
        self.model = model

    def complete(self, messages: Messages, options: dict[str, Any]) -> Reply:
        body = self._client.send({"model": self.model, "messages": messages, **options})
        try:
            reply = _reply(body["choices"][0])
            tokens = body.get("usage") or {}
            usage = Usage(1, _count(tokens.get("prompt_tokens")), _count(tokens.get("completion_tokens")))
        except (LookupError, TypeError, AttributeError):
            raise TransientError(f"the reply is not a chat completion: {brief(body, 10_000)}") from None
        if trial := current_trial.get():
            served = served_by(body.get("model"), body.get("system_fingerprint"))
            trial.count_call(usage, served, reply.cut_off)
        return reply


def _reply(choice: dict[str, Any]) -> Reply:
    message = choice["message"]
    content = message.get("content") or message.get("refusal") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    return Reply(text, message.get("tool_calls") or [], choice.get("finish_reason") == "length")


def _count(tokens: object) -> int:
    return tokens if isinstance(tokens, int) and 0 <= tokens < 10**12 else 0

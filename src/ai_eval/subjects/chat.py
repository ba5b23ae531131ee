"""A chat model, with an optional prompt template."""

from collections.abc import Mapping, Sequence
from typing import Any

from ai_eval.core.suite import Chat
from ai_eval.models.catalog import Models
from ai_eval.models.reply import Messages, with_system
from ai_eval.trial.plan import PlannedCase
from ai_eval.trial.state import TrialContext
from ai_eval.util.template import fill
from ai_eval.util.values import text_of, to_json

REQUEST_OPTIONS = frozenset(
    "system temperature top_p top_k max_tokens max_completion_tokens seed stop presence_penalty "
    "frequency_penalty reasoning_effort response_format tools tool_choice".split()
)


def chat(
    model: str,
    *,
    endpoint: str | None = None,
    prompt: str | Sequence[Mapping[str, Any]] | None = None,
    **defaults: Any,
) -> Chat:
    """A chat model as a suite's `task`, or a judge's `model`. `defaults` are `system` and request options."""
    return Chat(model, endpoint, prompt, defaults)


def with_params(chat: Chat, params: Mapping[str, Any]) -> Chat:
    """Params named like a part of the request replace it. The others can fill the prompt."""
    if not params:
        return chat
    options = {name: value for name, value in params.items() if name in REQUEST_OPTIONS}
    return Chat(
        params.get("model", chat.model),
        params.get("endpoint", chat.endpoint),
        params.get("prompt", chat.prompt),
        {**chat.defaults, **options},
    )


class ChatSubject:
    def __init__(self, chat: Chat, models: Models) -> None:
        self._chat = chat
        self._models = models

    def check(self, case: PlannedCase) -> None:
        chat = with_params(self._chat, case.params)
        self._models.prepare(chat)
        if chat.prompt is not None:
            case.require_placeholder(chat.prompt, "the prompt")

    def __call__(self, case: PlannedCase, trial: TrialContext) -> Any:
        chat = with_params(self._chat, case.params)
        options = dict(chat.defaults)
        values = case.template_values()
        messages = as_messages(case.case.input if chat.prompt is None else fill(chat.prompt, values))
        if system := options.pop("system", None):
            messages = with_system(messages, fill(system, values))
        extra = options.pop("extra_body", {})
        reply = self._models.chat_model(chat).complete(messages, to_json({**options, **extra}))
        return {"content": reply.text, "tool_calls": reply.tool_calls} if reply.tool_calls else reply.text


def as_messages(prompt: Any) -> Messages:
    is_list = isinstance(prompt, list | tuple) and prompt
    if is_list and all(isinstance(each, Mapping) and "role" in each for each in prompt):
        return list(to_json(prompt))
    return [{"role": "user", "content": text_of(prompt)}]

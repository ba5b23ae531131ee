"""A chat model as a subject, with an optional prompt template."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from ai_eval.core.errors import CallError, FailedAnswerError
from ai_eval.core.settings import Share
from ai_eval.core.suite import Chat
from ai_eval.models.catalog import Models
from ai_eval.models.reply import Messages, with_system
from ai_eval.subjects.kind import SubjectKind, SubjectResources
from ai_eval.trial.plan import PlannedCase, Subject
from ai_eval.trial.state import TrialContext, current_conversation, current_trial
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.json_schema import TEXT, Schema, closed_object, described
from ai_eval.util.template import fill, placeholders
from ai_eval.util.template_logic import refuse_template_logic
from ai_eval.util.values import is_plain, safe_copy, text_of, to_json

REQUEST_OPTIONS = frozenset(
    "system temperature top_p top_k max_tokens max_completion_tokens seed stop presence_penalty "
    "frequency_penalty reasoning_effort response_format tools tool_choice".split()
)
"""The names under which a param sets an option of the request."""


def chat(
    model: str,
    *,
    endpoint: str | None = None,
    prompt: str | Sequence[Mapping[str, Any]] | Callable[[Any], Any] | None = None,
    **defaults: Any,
) -> Chat:
    """Returns a chat model to use as a suite's `task` or a judge's `model`.

    `prompt` is a template, or a function of the input that returns the finished text or messages.
    `defaults` are the `system` prompt and the options of each request, such as `temperature`.
    """
    return Chat(model, endpoint, prompt, defaults)


def with_params(chat: Chat, params: Mapping[str, Any]) -> Chat:
    """Returns the chat with its model, endpoint, prompt and options replaced by params of those names."""
    if not params:
        return chat
    options = {name: value for name, value in params.items() if name in REQUEST_OPTIONS}
    return Chat(
        model=params.get("model", chat.model),
        endpoint=params.get("endpoint", chat.endpoint),
        prompt=params.get("prompt", chat.prompt),
        defaults={**chat.defaults, **options},
    )


class ChatSubject:
    """Sends a case to a chat model. The output is the answer after any thinking, with any tool calls."""

    def __init__(self, chat: Chat, models: Models) -> None:
        self._chat = chat
        self._models = models

    def check(self, case: PlannedCase) -> None:
        chat = with_params(self._chat, case.params)
        self._models.prepare(chat)
        refuse_template_logic([chat.prompt, chat.defaults.get("system")], case.template_values())
        if chat.prompt is not None and not callable(chat.prompt):
            case.require_placeholder(chat.prompt, "the prompt")

    def __call__(self, case: PlannedCase, trial: TrialContext) -> Any:
        chat = with_params(self._chat, case.params)
        values = self._template_values(case)
        system = fill(chat.defaults.get("system"), values)
        reply = self._models.complete(chat, with_system(self._messages(chat, case, values), system))
        if state := current_trial.get():
            state.thinking = reply.thinking
        if reply.failure:
            raise FailedAnswerError(reply.failure)
        return {"content": reply.text, "tool_calls": reply.tool_calls} if reply.tool_calls else reply.text

    def _template_values(self, case: PlannedCase) -> dict[str, Any]:
        return case.template_values()

    def _messages(self, chat: Chat, case: PlannedCase, values: dict[str, Any]) -> Messages:
        if callable(chat.prompt):
            return _messages_made_by(chat.prompt, case.case.input)
        return as_messages(case.case.input if chat.prompt is None else fill(chat.prompt, values))


class ChatInConversation(ChatSubject):
    """Sends all the turns so far. A prompt's last message frames each turn, and its others come first."""

    def check(self, case: PlannedCase) -> None:
        super().check(case)
        prompt = with_params(self._chat, case.params).prompt
        if callable(prompt):
            raise EvalError(Problem("in a conversation, the prompt can't be a function", fix="Use a `task`."))
        if prompt is not None and "input" not in placeholders(as_messages(prompt)[-1]):
            message = "in a conversation, the prompt must end with the user's turn"
            raise EvalError(Problem(message, fix="Put {input} in its last message."))

    def _template_values(self, case: PlannedCase) -> dict[str, Any]:
        return {**case.template_values(), "input": current_conversation().turns[-1].user}

    def _messages(self, chat: Chat, case: PlannedCase, values: dict[str, Any]) -> Messages:
        messages = current_conversation().messages
        if chat.prompt is None:
            return messages
        *opening, frame = as_messages(chat.prompt)
        framed = [
            fill(frame, {**values, "input": message["content"]}) if message["role"] == "user" else message
            for message in messages
        ]
        return [*fill(opening, values), *framed]


def as_messages(prompt: Any) -> Messages:
    """Returns a list of chat messages as it is, and anything else as one message from the user."""
    if _is_list_of_messages(prompt):
        return list(to_json(prompt))
    return [{"role": "user", "content": text_of(prompt)}]


def _is_list_of_messages(prompt: Any) -> bool:
    is_filled_list = isinstance(prompt, list | tuple) and len(prompt) > 0
    return is_filled_list and all(isinstance(item, Mapping) and "role" in item for item in prompt)


def _messages_made_by(make_prompt: Callable[[Any], Any], input: Any) -> Messages:
    """Calls a `prompt` function. A model would answer "null" or a coroutine's name too, so these raise."""
    prompt = make_prompt(safe_copy(input))
    if prompt is None or not (is_plain(prompt) or _is_list_of_messages(prompt)):
        raise CallError(
            f"the `prompt` function returned an object of type {type(prompt).__name__}. "
            "Make it a sync function that returns a text, or a list of dicts with `role` and `content`"
        )
    return as_messages(prompt)


class ChatKind(SubjectKind[Chat]):
    """The subject that `model:` or `task=chat(...)` gives."""

    key = "model"
    option_keys = ("endpoint", "defaults", "prompt")
    misplaced_option_fix = "Remove it; a judge takes its own `model` and `endpoint`."
    can_be_matrix_axis = True

    def matches(self, task: object) -> bool:
        return isinstance(task, Chat)

    def schema(self) -> dict[str, Schema]:
        return {
            "model": described("A model at `endpoint`, or a provider:model that LangChain knows.", TEXT),
            "endpoint": described("A name from the config, or a base URL.", TEXT),
            "defaults": described("The system prompt and options of each request.", _defaults_schema()),
            "prompt": described("A template, or a list of messages.", {"type": ["string", "array"]}),
        }

    def build(self, spec: Chat, resources: SubjectResources) -> Subject:
        resources.models.prepare(spec)
        return ChatSubject(spec, resources.models)

    def build_for_conversation(self, spec: Chat, resources: SubjectResources) -> Subject:
        resources.models.prepare(spec)
        return ChatInConversation(spec, resources.models)

    def from_module(self, module: Mapping[str, Any]) -> Chat | None:
        matrix = module.get("matrix", {})
        if "task" in matrix or "runnable" in matrix:  # Each variant then brings its own subject.
            return None
        options = {key: module[key] for key in self.option_keys if key in module}
        return Chat(module.get("model", ""), **options)

    def to_module(self, spec: Chat) -> dict[str, Any]:
        return {**vars(spec), "defaults": spec.defaults or None}

    def key_to_blame(self, spec: Chat) -> str:
        return "endpoint" if spec.endpoint else "model"

    def templates(self, spec: Chat, param_sources: Sequence[Mapping[str, Any]]) -> list[Any]:
        from_params = [source.get(name) for source in param_sources for name in ("prompt", "system")]
        return [spec.prompt, spec.defaults.get("system"), *from_params]


def _defaults_schema() -> Schema:
    number = {"type": "number"}
    count = {"type": "integer", "minimum": 1}
    return closed_object(
        {
            "system": described("The system prompt.", {"type": "string"}),
            "temperature": {**number, "minimum": 0},
            "top_p": msgspec.json.schema(Share),
            "top_k": {"type": "integer"},
            "max_tokens": count,
            "max_completion_tokens": count,
            "seed": {"type": "integer"},
            "stop": {"type": ["string", "array"]},
            "presence_penalty": number,
            "frequency_penalty": number,
            "reasoning_effort": TEXT,
            "response_format": {"type": "object"},
            "tools": {"type": "array"},
            "tool_choice": {"type": ["string", "object"]},
            "extra_body": described("Any other fields of the request.", {"type": "object"}),
        }
    )

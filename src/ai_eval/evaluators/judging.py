"""Puts one question to one judge: with a JSON schema, through openevals, or else as a plain request."""

import json
import re
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from msgspec.structs import asdict

from ai_eval.core.errors import TransientError
from ai_eval.core.failures import Remedy
from ai_eval.core.suite import Chat, Score
from ai_eval.evaluators.judge_prompts import Question
from ai_eval.evaluators.verdicts import JudgeVerdict, UnreadableVerdictError, read_verdict
from ai_eval.models.catalog import Models
from ai_eval.models.reply import Messages, with_system
from ai_eval.replies.reply import ModelReply
from ai_eval.trial.calls import Codec, ModelCall
from ai_eval.trial.failure_table import failure_of_response
from ai_eval.trial.recordings import Request, request_digest
from ai_eval.trial.spans import outermost_calls
from ai_eval.trial.state import current_trial
from ai_eval.util.urls import url_without_credentials
from ai_eval.util.values import digest, quote_briefly, text_of

_CUT_OFF = "the judge's reply was cut off; raise its max_tokens"
_NAMES_WHAT_IT_LACKS = re.compile(
    r"response_format|json.schema|structured.output|grammar|tool|system.(role|message)|roles must alternate",
    re.IGNORECASE,
)
_REFUSAL_NOTE = {"content": "(This judge takes no JSON schema, so the next request is a plain one.)"}
_NOTE_CODEC = Codec(encode=lambda note: note, decode=lambda note: note, read=None)


def judge_model(
    models: Models, model: Any, endpoint: str | None, defaults: Mapping[str, Any] | None = None
) -> Any:
    """Returns a judge's model as a `Chat`, unless it is a LangChain chat model that the user built."""
    return models.supporting(model, endpoint, defaults) if isinstance(model, str | Chat | None) else model


def model_name(model: Any) -> str:
    """Returns the name of what `judge_model` gave."""
    return str(getattr(model, "model_name", None) or getattr(model, "model", "judge"))


def ask(question: Question, model: Any, models: Models) -> Score:
    """Asks a `judge_model`. A malformed reply raises `TransientError`, so that it is asked for again."""
    judge = _Judge(model, models)
    note = {"model": judge.name, "at": judge.place, "refused_schema_for": digest(question.messages)}
    if (judge.name, judge.place) in models.schema_refusers or _is_recorded(note):
        verdict = _ask_plainly(judge, question, note)
    else:
        try:
            verdict = judge.ask_with_schema(question)
        except UnreadableVerdictError:
            if question.states_format:
                raise
            # The endpoint ignores the schema, and nothing else told the judge what to reply.
            verdict = judge.ask_plainly(question)
        except Exception as error:
            if not _may_refuse_schema(error):
                raise
            verdict = _ask_plainly(judge, question, note)
            # Only now is it known that the schema was at fault, and not the rest of the request.
            models.schema_refusers.add((judge.name, judge.place))
    if not isinstance(verdict.score, int | float) or not 0 <= verdict.score <= 1:
        raise TransientError(
            f"the judge's score is {quote_briefly(verdict.score)}, which is not a grade from 0 to 1"
        )
    return Score("", verdict.score, verdict.reasoning)


def _ask_plainly(judge: "_Judge", question: Question, note: Request) -> JudgeVerdict:
    """Asks without a schema, and records a note of that, so that a replay makes the same request."""
    if current_trial.get():
        ModelCall(note, _NOTE_CODEC).make(lambda: _REFUSAL_NOTE)
    return judge.ask_plainly(question)


def _is_recorded(note: Request) -> bool:
    trial = current_trial.get()
    if trial is None:
        return False
    recordings = trial.recordings
    return bool(recordings.find(trial.case, trial.attempt, request_digest(note, recordings.volatile), 0))


def _may_refuse_schema(error: Exception) -> bool:
    """Returns whether the request might work as a plain one. Each server says so in its own words."""
    if isinstance(error, NotImplementedError):  # a LangChain model with no structured output
        return True
    trial = current_trial.get()
    status = getattr(error, "status_code", None) or getattr(error, "status", None)
    failure = getattr(error, "failure", None) or (trial.traffic.last_failure if trial else None)
    if failure is None and isinstance(status, int):
        failure = failure_of_response(status, str(error))
    if failure is None:
        return False
    if failure.status in (400, 422):
        return failure.remedy is Remedy.NONE
    return failure.status in (404, 500, 501) and bool(_NAMES_WHAT_IT_LACKS.search(str(error)))


class _Judge:
    """A judge's model, behind our own client or LangChain's."""

    def __init__(self, model: Any, models: Models) -> None:
        self._models = models
        self.name = model_name(model)
        if isinstance(model, Chat):
            self._chat = model
            self._langchain_model = getattr(models.chat_model(model), "chat_model", None)
            place = model.endpoint
        else:
            self._chat = Chat("")
            self._langchain_model = model
            place = getattr(model, "openai_api_base", None) or getattr(model, "base_url", None)
        self.place = url_without_credentials(str(place or ""))

    def ask_plainly(self, question: Question) -> JudgeVerdict:
        """Asks for JSON in the words of one user message, which any chat model takes."""
        messages = _as_one_message(*self._with_system(question.plain_messages))
        if self._langchain_model is None:
            return read_verdict(self._complete(messages), question.material)
        reply = self._langchain_model.invoke(messages)
        _require_whole_reply()
        return read_verdict(text_of(reply), question.material)

    def ask_with_schema(self, question: Question) -> JudgeVerdict:
        """Asks for JSON by openevals' schema."""
        if self._langchain_model is not None:
            return self._ask_langchain_with_schema(question)

        def create(messages: Messages, response_format: Any, **_: Any) -> SimpleNamespace:
            reply = self._complete(messages, response_format=response_format)
            content = json.dumps(asdict(read_verdict(reply, question.material)))
            return SimpleNamespace(choices=[SimpleNamespace(message=SimpleNamespace(content=content))])

        # It looks like OpenAI's client, the only kind that openevals takes besides LangChain's.
        client = SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create)))
        return self._evaluate(question, client)

    def _ask_langchain_with_schema(self, question: Question) -> JudgeVerdict:
        """Reads the reply itself where it was seen, since LangChain's parser takes the first JSON in it."""
        earlier_calls = len(_replies_of_try())
        try:
            parsed: JudgeVerdict | Exception = self._evaluate(question, self._langchain_model)
        except Exception as error:
            if "LengthFinishReason" in type(error).__name__:
                raise TransientError(_CUT_OFF) from None
            if not isinstance(error, ValueError | KeyError | TypeError) or _may_refuse_schema(error):
                raise
            parsed = error
        _require_whole_reply()
        replies = _replies_of_try()[earlier_calls:]
        if replies:
            calls = [text_of(request.args) for request in replies[-1].tool_requests]
            return read_verdict("\n".join(calls) or replies[-1].answer, question.material)
        if isinstance(parsed, Exception):
            raise UnreadableVerdictError(
                f"the judge's reply is malformed ({type(parsed).__name__}: {parsed})"
            )
        return parsed

    def _evaluate(self, question: Question, client: Any) -> JudgeVerdict:
        from openevals.llm import create_llm_as_judge

        messages = self._with_system(question.messages)
        evaluate: Callable[..., Any] = create_llm_as_judge(
            prompt=lambda **_: messages,  # type: ignore[arg-type]
            judge=client,
            model=self._chat.model or None,
            continuous=question.continuous,
        )
        result = evaluate()
        return JudgeVerdict(result["score"], result["comment"])

    def _with_system(self, messages: Messages) -> Messages:
        return with_system(messages, self._chat.defaults.get("system"))

    def _complete(self, messages: Messages, **more_options: Any) -> str:
        answer = self._models.complete(self._chat, messages, **more_options)
        if answer.cut_off:
            raise TransientError(_CUT_OFF)
        return answer.text


def _as_one_message(system: dict[str, Any], user: dict[str, Any]) -> Messages:
    """Puts the system prompt before the user's content, as some models have no system role."""
    if isinstance(user["content"], str):
        return [{**user, "content": f"{system['content']}\n\n{user['content']}"}]
    return [{**user, "content": [{"type": "text", "text": system["content"]}, *user["content"]]}]


def _replies_of_try() -> list[ModelReply]:
    trial = current_trial.get()
    calls = outermost_calls(trial.spans_of_try) if trial else []
    return [call.messages[0] for call in calls if call.messages]


def _require_whole_reply() -> None:
    trial = current_trial.get()
    if trial and trial.reply_cut_off:  # what is left may still parse, as `"score": 0.` does in LangChain
        raise TransientError(_CUT_OFF)

"""Decides whether a subject's result is a failed answer: a refusal, a filtered reply, or one cut off."""

from typing import Any

from ai_eval.core.errors import CallError, FailedAnswerError, RequestError
from ai_eval.core.failures import FILTERED, Remedy
from ai_eval.engine import failures
from ai_eval.engine.pool import CallResult
from ai_eval.replies.thinking import split_thinking
from ai_eval.trial.spans import ModelCallSpan
from ai_eval.trial.state import TrialState
from ai_eval.util.values import is_message, text_of

_MAX_DEPTH = 4


def reason_for_failed_answer(result: CallResult, state: TrialState) -> str | None:
    """Returns why the subject's last try is a failed answer, or None if it is an answer or an error."""
    if isinstance(result.error, FailedAnswerError):
        return str(result.error)
    reason, models_words = _failure_of_last_call(state) if state.spans else (None, "")
    if result.error is None:
        return reason if reason and _adds_nothing(result.value, models_words) else None
    # An error of our own, such as a miss in a replay, is never the model's doing.
    if result.failure is None or (isinstance(result.error, CallError) and not result.failure.status):
        return None
    if result.failure.remedy is Remedy.FAILED_ANSWER:
        return reason or (FILTERED if result.failure.status else failures.describe(result.error))
    # Code that expects text often raises on a reply without any.
    return reason if result.failure.remedy is Remedy.NONE else None


def error_behind_output(output: Any, state: TrialState) -> RequestError | None:
    """Returns an error if the output passes on the start of a reply that failed, which SDKs may not raise."""
    start, failure = state.traffic.broken_answer, state.traffic.last_failure
    if start is None or failure is None:
        return None
    if _adds_nothing(output, start) or (start.strip() and start.strip() in text_of(output)):
        return RequestError(
            "the model's reply failed partway, and the subject returned what had come", failure
        )
    return None


def _failure_of_last_call(state: TrialState) -> tuple[str | None, str]:
    """Returns why the try's last model call gave no answer, if it gave none, and what the model did say."""
    calls = [span for span in state.spans_of_try if isinstance(span, ModelCallSpan) and not span.is_withdrawn]
    if not calls:
        return None, ""
    last = calls[-1]
    stored = last.outermost.reply
    if not last.messages:
        reason = stored.failed_answer if stored else None
        return reason, (reason or "").partition(": ")[2]  # The reason for a refusal ends in its words.
    reply = last.messages[0]
    if stored and reply.failure and last.parent:
        # A replay won't make this inner call, so the outer one's reply must say how it ended.
        stored.failed_answer = state.mask(reply.failure)
    return reply.failure, reply.answer or reply.refusal


def _adds_nothing(output: Any, models_words: str, depth: int = 0) -> bool:
    """Returns whether the output is empty, or only passes on what the model sent in place of an answer."""
    if isinstance(output, dict | list | tuple):
        parts = output.values() if isinstance(output, dict) else output
        return depth < _MAX_DEPTH and all(_adds_nothing(part, models_words, depth + 1) for part in parts)
    if isinstance(output, str) or is_message(output):
        _, answer = split_thinking(text_of(output))
        return answer.strip() in ("", models_words.strip())
    return output is None

"""Decides whether a subject's result is a failed answer: a refusal, a filtered reply, or one cut off."""

from ai_eval.core.errors import FailedAnswerError
from ai_eval.core.failures import FILTERED, Remedy
from ai_eval.engine import failures
from ai_eval.engine.pool import CallResult
from ai_eval.trial.state import TrialState


def reason_for_failed_answer(result: CallResult, state: TrialState) -> str | None:
    """Returns why the subject's last try is a failed answer, or None if it is an answer or an error."""
    if result.error is None or result.failure is None or result.failure.remedy is not Remedy.FAILED_ANSWER:
        return None
    if isinstance(result.error, FailedAnswerError):
        return str(result.error)
    return FILTERED if result.failure.status else failures.describe(result.error)

"""The ways in which a trial can fail."""

from enum import StrEnum

from ai_eval.core.failures import Failure, Remedy


class ErrorKind(StrEnum):
    """What failed in a trial. A trial's stored error starts with one of these values."""

    SUBJECT = "subject_error"
    TIMEOUT = "timeout"
    SCORER = "scorer_error"
    SIMULATED_USER = "simulated_user_error"

    def with_message(self, message: str) -> str:
        """Returns the text that is stored as a trial's error, such as "timeout: no answer in 30 s"."""
        return f"{self}: {message}"


def without_message(error: str | None) -> str | None:
    """Returns a trial's stored error with only the text of its kind left."""
    return None if error is None else error.partition(":")[0]


class CallError(Exception):
    """A failure that ai-eval raises inside a trial. Its message explains it, so no traceback is kept."""

    failure = Failure(Remedy.NONE)


class TransientError(CallError):
    """A malformed reply: the call is tried again."""

    failure = Failure(Remedy.RETRY)


class RefusedError(CallError):
    """A missing key or a wrong address: every other call would fail in the same way."""

    failure = Failure(Remedy.STOP_UNLESS_WORKED)


class FailedAnswerError(CallError):
    """The model refused, was filtered, or was cut off before any answer. The message says which."""

    failure = Failure(Remedy.FAILED_ANSWER)


class RequestError(CallError):
    """A request of our own HTTP client failed. `failure` says what is to be done about it."""

    def __init__(self, message: str, failure: Failure) -> None:
        super().__init__(message)
        self.failure = failure
        self.status = failure.status

"""The ways in which a trial can fail."""

from enum import StrEnum


class ErrorKind(StrEnum):
    """What failed in a trial. A trial's stored error starts with one of these values."""

    SUBJECT = "subject_error"
    TIMEOUT = "timeout"
    SCORER = "scorer_error"

    def with_message(self, message: str) -> str:
        """Returns the text that is stored as a trial's error, such as "timeout: no answer in 30 s"."""
        return f"{self}: {message}"


def without_message(error: str | None) -> str | None:
    """Returns a trial's stored error with only the text of its kind left."""
    return None if error is None else error.partition(":")[0]


class CallError(Exception):
    """A failure that ai-eval raises inside a trial. Its message explains it, so no traceback is kept."""


class TransientError(CallError):
    """A time-out, a lost connection or a malformed reply: the call is tried again."""


class UnreachableError(TransientError):
    """No connection could be made."""


class BusyError(CallError):
    """HTTP 429 or 5xx: the call is tried again after a wait."""

    def __init__(self, message: str, status: int, retry_after: float | None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class RefusedError(CallError):
    """A wrong key or an unknown model: every other call would fail in the same way."""

"""Reads an exception from user code: its message, and whether and when to try again."""

import random
import traceback
from pathlib import Path

from ai_eval.core.errors import BusyError, CallError, RefusedError, TransientError, UnreachableError
from ai_eval.engine.loops import OutOfTime

MAX_RETRY_AFTER = 60
RATE_LIMIT_RETRIES = 10
_OUR_FOLDER = str(Path(__file__).parent.parent)
_STANDARD_LIBRARY = str(Path(traceback.__file__).parent)
# By name, so that we need not import requests, httpx or a provider's SDK to know their errors.
_LOST_CONNECTION = {"ConnectionError", "TimeoutError", "Timeout", "TransportError", "APIConnectionError"}
_jitter = random.Random()  # A generator of our own leaves the user's seeded sequence untouched.


def wait_before_retry(
    error: BaseException, earlier_errors: list[BaseException], retries: int
) -> float | None:
    """Returns the seconds to wait before the next try, or None to give up."""
    status = _status(error)
    similar_count = sum(_status(earlier) == status for earlier in earlier_errors)
    if status == 429:
        allowed = RATE_LIMIT_RETRIES
    elif status >= 500:
        allowed = 3 * retries
    else:
        allowed = retries if _is_transient(error) else 0
    retry_after = error.retry_after if isinstance(error, BusyError) else None
    if similar_count >= allowed or (retry_after or 0) > MAX_RETRY_AFTER:
        return None
    if isinstance(error, OutOfTime):
        return 0.0
    backoff = min(0.1 * 2.0**similar_count, 20) * _jitter.uniform(0.5, 1)
    return backoff if retry_after is None else retry_after + min(backoff, 0.1)


def will_recur(error: BaseException) -> bool:
    """Returns whether other cases are bound to fail in the same way: a wrong key, model or address."""
    return isinstance(error, RefusedError) or _status(error) in (401, 403, 404) or _is_unreachable(error)


def _status(error: BaseException) -> int:
    """Returns the error's HTTP status, or 0 if it has none."""
    status = error.status if isinstance(error, BusyError) else getattr(error, "status_code", 0)
    return status if isinstance(status, int) else 0


def _is_transient(error: BaseException) -> bool:
    names = {kind.__name__ for kind in type(error).__mro__}
    return isinstance(error, TransientError | OutOfTime) or bool(names & _LOST_CONNECTION)


def _is_unreachable(error: BaseException) -> bool:
    return isinstance(error, UnreachableError) or type(error).__name__ == "APIConnectionError"


def describe(error: BaseException) -> str:
    """Returns the error as one message, with its type unless it is one of ours."""
    if isinstance(error, CallError):
        return str(error)
    if isinstance(error, SystemExit):
        return f"it called sys.exit({'' if error.code is None else repr(error.code)})"
    try:
        message = str(error).strip()
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Returns the frames of the user's own code or, if there are none, the last one of a library."""
    frames = traceback.extract_tb(error.__traceback__, limit=-200)
    foreign = [frame for frame in frames if not _is_ours_or_pythons(frame.filename)]
    return [frame for frame in foreign if "site-packages" not in frame.filename] or foreign[-1:]


def _is_ours_or_pythons(filename: str) -> bool:
    if filename.startswith(_OUR_FOLDER):
        return True
    return filename.startswith(("<frozen", _STANDARD_LIBRARY)) and "site-packages" not in filename


def trace(error: BaseException) -> str:
    """Returns the traceback to store. Our own errors have none."""
    if isinstance(error, CallError | OutOfTime):
        return ""
    return "".join(traceback.format_list(user_frames(error)[-6:]))

"""Reads an exception from user code: its message, and whether and when to try again."""

import random
import traceback
from pathlib import Path

from ai_eval.core.errors import CallError
from ai_eval.core.failures import Failure, Remedy
from ai_eval.engine.loops import OutOfTime
from ai_eval.trial.client_errors import failure_of_error, lacks_anthropic_key

MAX_RETRY_AFTER = 60
RATE_LIMIT_RETRIES = 10
_OUR_FOLDER = str(Path(__file__).parent.parent)
_STANDARD_LIBRARY = str(Path(traceback.__file__).parent)
_jitter = random.Random()  # A generator of our own leaves the user's seeded sequence untouched.


def failure_behind(error: BaseException, last_request: Failure | None) -> Failure:
    """Returns why a try raised this error. `last_request` is how its latest request failed, if it did.

    What was seen on the wire comes first, since an app may wrap an SDK's error beyond recognition.
    """
    if isinstance(error, OutOfTime):
        # An SDK's own retries can use up the time limit, but a refusal can't.
        if last_request and last_request.remedy not in (Remedy.NONE, Remedy.FAILED_ANSWER):
            return last_request
        return Failure(Remedy.RETRY)
    if isinstance(error, CallError):
        return error.failure
    return last_request or failure_of_error(error) or Failure(Remedy.NONE)


def wait_before_retry(failure: Failure, earlier_failures: list[Failure], retries: int) -> float | None:
    """Returns the seconds to wait before the next try, or None to give up."""
    if failure.remedy not in (Remedy.RETRY, Remedy.WAIT, Remedy.RECONNECT):
        return None
    allowed = retries
    if failure.status == 429:
        allowed = RATE_LIMIT_RETRIES
    elif failure.status >= 500:
        allowed = 3 * retries
    similar_count = sum(earlier.status == failure.status for earlier in earlier_failures)
    if similar_count >= allowed or (failure.retry_after or 0) > MAX_RETRY_AFTER:
        return None
    backoff = min(0.1 * 2.0**similar_count, 20) * _jitter.uniform(0.5, 1)
    return backoff if failure.retry_after is None else failure.retry_after + min(backoff, 0.1)


def describe(error: BaseException) -> str:
    """Returns the error as one message, with its type unless it is one of ours."""
    if isinstance(error, CallError):
        return str(error)
    if lacks_anthropic_key(error):
        return "ANTHROPIC_API_KEY is not set, and Anthropic needs it or ANTHROPIC_AUTH_TOKEN"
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

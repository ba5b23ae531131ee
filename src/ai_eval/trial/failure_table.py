"""The one table of what to do when a call fails, whichever client made it.

A failure is known by its HTTP status and by the codes in its body, which are the same through every SDK.
"""

import re
import time

from ai_eval.core.failures import Failure, Remedy

# A code says more than the status that it comes with.
_REMEDY_BY_CODE = {
    "insufficient_quota": Remedy.STOP,
    "billing_error": Remedy.STOP,
    "billing_hard_limit_reached": Remedy.STOP,
    "billing_not_active": Remedy.STOP,
    "credit_balance_exhausted": Remedy.STOP,
    "organization_spend_limit_exceeded": Remedy.STOP,
    "organization_usage_limit_exceeded": Remedy.STOP,
    "project_spend_limit_exceeded": Remedy.STOP,
    "api_key_invalid": Remedy.STOP_UNLESS_WORKED,  # Gemini sends this with a 400.
    "invalid_api_key": Remedy.STOP_UNLESS_WORKED,
    "model_not_found": Remedy.STOP_UNLESS_WORKED,
    "content_filter": Remedy.FAILED_ANSWER,
    "content_policy_violation": Remedy.FAILED_ANSWER,
    "image_content_policy_violation": Remedy.FAILED_ANSWER,
    "bio_policy": Remedy.FAILED_ANSWER,
    "cyber_policy": Remedy.FAILED_ANSWER,
    "misalignment_policy_violation": Remedy.FAILED_ANSWER,
    "responsibleaipolicyviolation": Remedy.FAILED_ANSWER,
}
# These failures have no code of their own.
_REMEDY_BY_TEXT = {
    # Anthropic sends these four with a 400.
    "credit balance is too low": Remedy.STOP,
    "reached your specified api usage limits": Remedy.STOP,
    "reached your specified workspace api usage limits": Remedy.STOP,
    "output blocked by content filtering policy": Remedy.FAILED_ANSWER,
    "incorrect api key provided": Remedy.STOP_UNLESS_WORKED,  # xAI sends this with a 400.
    "your prompt was flagged": Remedy.FAILED_ANSWER,  # OpenAI's `invalid_prompt` has other uses too.
    "flagged_input": Remedy.FAILED_ANSWER,  # OpenRouter's moderation sends this with a 403.
}
_REMEDY_BY_STATUS = {
    402: Remedy.STOP,
    **dict.fromkeys((401, 403, 404), Remedy.STOP_UNLESS_WORKED),
    **dict.fromkeys((408, 429), Remedy.RETRY),
    # A 500 is not here, as it is often the fault of one request. 52x are Cloudflare's; 529 is Anthropic's.
    **dict.fromkeys((502, 503, 504, 520, 521, 522, 523, 524, 529), Remedy.WAIT),
}
# Either kind of quote, since an SDK may keep only Python's text of the body.
_CODE = re.compile(r"""["'](?:code|type|reason)["']\s*:\s*["'](\w+)["']""")
_MAX_BODY_READ = 20_000


def failure_of_response(
    status: int, body: bytes | bytearray | str, retry_after: str | None = None, endpoint: str = ""
) -> Failure:
    """Looks up an HTTP error. `retry_after` is the header of that name."""
    start = body[:_MAX_BODY_READ]
    text = start if isinstance(start, str) else start.decode(errors="replace")
    return Failure(_remedy_for(status, text.lower()), status, _seconds_asked_for(retry_after), endpoint)


def _remedy_for(status: int, body: str) -> Remedy:
    if status > 500:
        return _REMEDY_BY_STATUS.get(status, Remedy.RETRY)
    # A 500 may hide another failure: it stands for an error within a stream, which has no status of its own.
    for code in _CODE.findall(body):
        if code in _REMEDY_BY_CODE:
            return _REMEDY_BY_CODE[code]
    for text, remedy in _REMEDY_BY_TEXT.items():
        if text in body:
            return remedy
    return _REMEDY_BY_STATUS.get(status, Remedy.RETRY if status == 500 else Remedy.NONE)


def _seconds_asked_for(header: str | None) -> float | None:
    """Returns the seconds that a Retry-After header asks for, as a number or as a date."""
    if header is None:
        return None
    try:
        return max(0.0, float(header))
    except ValueError:
        import email.utils

        date = email.utils.parsedate_tz(header)
        return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else None

"""Tells whether two errors have one cause, though their messages differ in ids, addresses or times."""

import hashlib
import re
from functools import lru_cache

from ai_eval.core.trial import Trial

_COMPARED_CHARACTERS = 1000
# The digests of private runs depend on these patterns. After a change, their errors count as new once.
_FOLDERS = re.compile(r"(?<![\w/])\.?/(?:[\w.~@+-]+/)*")
_TEMPORARY_NAME = re.compile(r"\btmp\w{8}\b")
_PREFIXED_ID = re.compile(r"\b(?:req|request|chatcmpl|msg|resp|call|run|trace)[_-][\w-]{8,}")
_STATUS_OR_WORD = re.compile(r"(?:HTTP|[Cc]ode:?|[Ss]tatus:?) \d{1,3}\b|[\w-]+")


def cause_digest(trial: Trial) -> str:
    """Returns a digest that is equal for errors of one cause.

    It is empty if the trial has no error, and in a private run from before such digests were kept.
    """
    if trial.error_digest or not trial.error or not trial.error_message:
        return trial.error_digest
    return _digest(trial.error[:_COMPARED_CHARACTERS])


def is_same_error(one: Trial, other: Trial) -> bool:
    """Tells whether two trials errored in the same way. Without a message, the kind of error decides."""
    if one.error_kind is None or one.error_kind is not other.error_kind:
        return False
    digests = cause_digest(one), cause_digest(other)
    return digests[0] == digests[1] if all(digests) else one.call_failed == other.call_failed


@lru_cache(1024)
def _digest(error: str) -> str:
    text = _FOLDERS.sub("/", error)
    text = _TEMPORARY_NAME.sub("#", text)
    text = _PREFIXED_ID.sub("#", text)
    text = _STATUS_OR_WORD.sub(_without_number, text)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _without_number(match: re.Match[str]) -> str:
    """A word with a digit is an id, an address or a count. A status does tell causes apart, and stays."""
    word = match[0]
    is_status = " " in word
    return "#" if not is_status and any(map(str.isdigit, word)) else word

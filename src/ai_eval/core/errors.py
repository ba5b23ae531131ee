"""Problems in what the user gave us, and failures of a model call."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """One thing to mend: its cause, where it is, and what to do."""

    message: str
    file: str | None = None
    line: int | None = None
    fix: str | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part) if self.file else ""
        text = f"{place}: {self.message}" if place else self.message
        return f"{text}. {self.fix}" if self.fix else text


class EvalError(Exception):
    """The run could not start, or a file could not be read or written. The command line exits 2."""

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem(each) if isinstance(each, str) else each for each in problems]
        super().__init__("\n".join(map(str, self.problems)))


class NewerFormatError(EvalError):
    """A stored file was written by a later release."""


class CallError(Exception):
    """A failure that we raise inside a trial. Its message says it all, so no traceback is kept."""


class TransientError(CallError):
    """A time-out, a lost connection or a malformed reply: the call is tried again."""


class BusyError(CallError):
    """HTTP 429 or 5xx: the call is tried again after a wait."""

    def __init__(self, message: str, status: int, retry_after: float | None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class RefusedError(CallError):
    """A wrong key or an unknown model: every other call would fail in the same way."""


def did_you_mean(word: object, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(word).lower()[:200], by_lower, n=1)
    return f"Did you mean '{by_lower[nearest[0]]}'?" if nearest else None


def choose_from(word: object, choices: Iterable[str]) -> str:
    """The nearest choice, else the first few of them."""
    names = list(choices)
    listed = ", ".join(names[:30]) + (", …" if len(names) > 30 else "")
    return did_you_mean(word, names) or f"Choose from: {listed or '(there are none)'}."

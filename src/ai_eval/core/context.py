"""The trial in progress: what we measure of it, and what user code may tell us."""

import math
from collections import deque
from contextvars import ContextVar
from typing import Any

from ai_eval.core.results import Usage

MAX_LOG_CHARACTERS = 100_000


class TrialState:
    """Collects what happens during one trial, from whichever thread or task it happens in."""

    def __init__(self, case: str, attempt: int) -> None:
        self.case = case
        self.attempt = attempt
        self.seconds = 0.0
        self.retries = 0
        self.fields: dict[str, Any] | None = None
        self.grading = False
        self.subject_calls: list[Usage] = []
        self.judge_calls: list[Usage] = []
        self.stated_usage: Usage | None = None
        self.served: set[str] = set()
        self.reply_cut_off = False
        self._log: deque[str] = deque()
        self._logged = 0

    def count_call(self, usage: Usage, served: str | None = None, cut_off: bool = False) -> None:
        (self.judge_calls if self.grading else self.subject_calls).append(usage)
        self.reply_cut_off = cut_off
        if served and not self.grading:
            self.served.add(served)

    @property
    def usage(self) -> Usage | None:
        return self.stated_usage or total(self.subject_calls)

    def log(self, text: str) -> None:
        """Keeps the end of the log, so that a subject which prints for ever can't fill memory."""
        self._log.append(text)
        self._logged += len(text)
        while self._logged > MAX_LOG_CHARACTERS and len(self._log) > 2:
            self._logged -= len(self._log.popleft())

    @property
    def logs(self) -> str:
        return "".join(self._log)


def total(calls: list[Usage]) -> Usage | None:
    return sum(calls, Usage()) if calls else None


current_trial: ContextVar[TrialState | None] = ContextVar("ai_eval_trial", default=None)


class TrialContext:
    """What a task or an evaluator gets when it names `trial`."""

    __slots__ = ("_state",)

    def __init__(self, state: TrialState) -> None:
        self._state = state

    @property
    def id(self) -> str:
        """The case's id."""
        return self._state.case

    @property
    def attempt(self) -> int:
        """Which trial of the case this is, from 1."""
        return self._state.attempt

    @property
    def seconds(self) -> float:
        """How long the subject took; 0 until it has answered."""
        return self._state.seconds

    @property
    def usage(self) -> Usage | None:
        """The subject's model calls, tokens and cost, if any were seen."""
        return self._state.usage

    def set_fields(self, fields: dict[str, Any] | None = None, /, **named: Any) -> None:
        """Attach values to the stored trial. The last call wins."""
        self._state.fields = {**(fields or {}), **named}

    def set_usage(
        self, *, input_tokens: int = 0, output_tokens: int = 0, cost: float | None = None, calls: int = 1
    ) -> None:
        """State what the subject used, where we can't see its calls. The last call wins."""
        amounts = (calls, input_tokens, output_tokens, cost or 0)
        if not all(math.isfinite(amount) and 0 <= amount < 1e12 for amount in amounts):
            raise ValueError("tokens, calls and cost must be numbers of 0 or more")
        dollars = None if cost is None else float(cost)
        self._state.stated_usage = Usage(int(calls), int(input_tokens), int(output_tokens), dollars)

"""The trial in progress: what we measure of it, and what user code may tell us."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

from ai_eval.core.errors import CallError
from ai_eval.core.results import Step, Usage
from ai_eval.trial.call_log import CallLog, PendingCall, Recordings
from ai_eval.util.values import safe_copy

MAX_LOG_CHARACTERS = 100_000
MAX_STEPS = 10_000


class Pricing(Protocol):
    def prepare(self, name: str) -> None:
        """A call to this model has begun."""

    def __call__(self, names: Sequence[str], input: int, output: int, cached: int) -> float | None:
        """Dollars for these tokens of a model with these names, if they are known."""


class TrialState:
    """Collects what happens during one trial, from whichever thread or task it happens in."""

    bench: Any = None
    """Its folders and processes, if the suite has any: see `workdirs.current_bench`."""

    def __init__(
        self, mask: Callable[[str], str], price: Pricing, recordings: Recordings, case: str, attempt: int
    ) -> None:
        self.mask = mask
        self.price = price
        self.recordings = recordings
        self.entries: list[PendingCall] = []
        self.take = CallLog(self.entries)
        self.case = self.known_as = case
        self.attempt = attempt
        self.seconds = 0.0
        self.retries = 0
        self.fields: dict[str, Any] | None = None
        self.grading = False
        self.subject_calls: list[Usage] = []
        self.judge_calls: list[Usage] = []
        self.paid_calls: list[Usage] = []
        self.stated_usage: Usage | None = None
        self.served: set[str] = set()
        self.reply_cut_off = False
        self.steps: list[Step] = []
        self.messages: list[Any] = []
        self._log: deque[str] = deque()
        self._logged = 0

    def count_call(
        self, usage: Usage, served: str | None = None, cut_off: bool = False, replayed: bool = False
    ) -> None:
        if not replayed:
            self.paid_calls.append(usage)
        (self.judge_calls if self.grading else self.subject_calls).append(usage)
        self.reply_cut_off = cut_off
        if served and not self.grading:
            self.served.add(served)

    @property
    def usage(self) -> Usage | None:
        return self.stated_usage or total(self.subject_calls)

    @property
    def paid(self) -> Usage | None:
        """The live calls, if any call was answered from a recording."""
        if len(self.paid_calls) == len(self.subject_calls) + len(self.judge_calls):
            return None
        unseen = [self.stated_usage] if self.stated_usage and not self.subject_calls else []
        return sum(self.paid_calls + unseen, Usage())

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
        return self._state.known_as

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

    @property
    def steps(self) -> list[Step]:
        """The subject's steps, each with its `output`, `tool`, `args` and `result`."""
        return [safe_copy(step) for step in self._state.steps]

    def step(
        self, output: Any = None, *, tool: str | None = None, args: Any = None, result: Any = None
    ) -> None:
        """Report a step of the subject: its answer so far, a tool that it called, or both."""
        if self._state.grading:
            raise CallError("only the subject can report a step")
        if len(self._state.steps) >= MAX_STEPS:
            raise CallError(f"it reported more than the limit of {MAX_STEPS:,} steps")
        if not isinstance(tool, str | None):
            raise CallError("a step's `tool` is the tool's name")
        self._state.steps.append(Step(safe_copy(output), tool, safe_copy(args), safe_copy(result)))

    def set_fields(self, fields: dict[str, Any] | None = None, /, **named: Any) -> None:
        """Attach values to the stored trial. The last call wins."""
        self._state.fields = {**(fields or {}), **named}

    def set_usage(
        self,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cost: float | None = None,
        calls: int = 1,
        model: str | None = None,
    ) -> None:
        """State what the subject used, where we can't see its calls. The last call wins.

        Without a `cost`, it is worked out from the price of `model`.
        """
        amounts = (calls, input_tokens, output_tokens, cost or 0)
        if not all(math.isfinite(amount) and 0 <= amount < 1e12 for amount in amounts):
            raise ValueError("tokens, calls and cost must be numbers of 0 or more")
        dollars = None if cost is None else float(cost)
        if dollars is None and model:
            dollars = self._state.price([model], int(input_tokens), int(output_tokens), 0)
        self._state.stated_usage = Usage(int(calls), int(input_tokens), int(output_tokens), dollars)

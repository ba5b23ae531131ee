"""One call of a subject or an evaluator, with its retries, its pacing and its model calls."""

from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any

from ai_eval.core.errors import TransientError
from ai_eval.engine import failures
from ai_eval.engine.limits import RateLimiter
from ai_eval.engine.loops import OutOfTime
from ai_eval.engine.pool import CallResult, TrialTask, UserCall
from ai_eval.trial.call_log import CallLog
from ai_eval.trial.state import TrialState
from ai_eval.util.secrets import Masker

MAX_STORED_ERROR = 2_000

Wrapper = Callable[[str, Any, Callable[[], Any]], Callable[[], Any]]
"""Gets a call's name, its input and the call, and gives the call to make in its place."""


@dataclass
class Caller:
    timeout: float
    retries: int
    mask: Masker
    wrap: Wrapper
    pace: RateLimiter
    # What made no request last time need not wait for a turn.
    _quiet: set[tuple[bool, str]] = field(default_factory=set)

    def call(
        self, name: str, input: Any, function: Callable[[], Any], state: TrialState, context: Context
    ) -> TrialTask[CallResult]:
        call = UserCall(self.wrap(name, input, function), self.timeout, context)
        tried: list[BaseException] = []
        while True:
            outcome = yield from self._try(name, call, state)
            if outcome.error is None:
                break
            if (wait := failures.wait_before_retry(outcome.error, tried, self.retries)) is None:
                break
            tried.append(outcome.error)
            state.retries += 1
            state.log(f"ai-eval: trying again in {wait:.1f} s: {self.describe(outcome.error)}\n")
            yield wait
            if not state.grading:
                state.steps, state.messages = [], []
        # After an error of the user's own code the replies are kept, so that a replay meets it too.
        if (
            state.take.entries
            and not (outcome.error and state.take.has_failed_call)
            and not isinstance(outcome.error, TransientError | OutOfTime)
        ):
            state.entries += state.take.answered()
        return outcome

    def _try(self, name: str, call: UserCall, state: TrialState) -> TrialTask[CallResult]:
        caller = (state.grading, name)
        booked = caller not in self._quiet
        if booked and (wait := self.pace.book()):
            yield wait
        state.take = take = CallLog(state.entries)
        paid_before = len(state.paid_calls)
        if state.bench and not state.grading:
            state.bench.renew()
        outcome = yield call
        if state.bench:
            state.bench.end_process()
        requests = max(len(state.paid_calls) - paid_before, sum(not each.replayed for each in take.entries))
        self.pace.book(requests - booked)
        # A subject whose calls we can't see is taken to make one.
        is_quiet = not requests and (state.grading or take.entries)
        (self._quiet.add if is_quiet else self._quiet.discard)(caller)
        outcome.error = take.refusal or outcome.error
        outcome.seconds += take.replayed_seconds
        return outcome

    def describe(self, error: BaseException) -> str:
        if isinstance(error, OutOfTime):
            return f"no answer within the time limit of {self.timeout:g} s"
        return self.mask(failures.describe(error))[:MAX_STORED_ERROR]

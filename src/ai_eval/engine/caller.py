"""Calls a subject or an evaluator: waits for the rate limit, retries, and decides which replies to keep."""

import math
import time
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from ai_eval.core.errors import CallError, TransientError
from ai_eval.core.failures import Failure, Remedy
from ai_eval.engine import failures
from ai_eval.engine.failed_answers import error_behind_output
from ai_eval.engine.limits import RateLimiter
from ai_eval.engine.loops import OutOfTime
from ai_eval.engine.outages import Outages
from ai_eval.engine.pool import CallResult, Stopwatch, TrialTask, UserCall
from ai_eval.patches import debugger
from ai_eval.patches.keys import keys_with_placeholders, provide_missing_keys
from ai_eval.trial.calls import keep_filtered_call
from ai_eval.trial.spans import Role, outermost_calls, replayed_seconds
from ai_eval.trial.state import TrialState
from ai_eval.util.credentials import credentials_in_urls
from ai_eval.util.secrets import Masker

MAX_STORED_ERROR = 2_000

Wrapper = Callable[[str, Any, Callable[[], Any]], Callable[[], Any]]
"""Takes a call's name, its input and the call, and returns the call to make in its place."""


Performer = Callable[[UserCall], TrialTask[CallResult]]
"""Makes one try out of a call. A conversation makes the call once for each turn."""


def call_once(call: UserCall) -> TrialTask[CallResult]:
    return (yield call)


class _Turns(Struct):
    """One try's turns with the rate limit. Those that it has `booked` before it began come first."""

    rate_limiter: RateLimiter
    stopwatch: Stopwatch
    """Held in place of the call, which refers to the trial and would make a reference cycle."""
    booked: int
    taken: int = 0
    waiting_until: float = 0.0

    def take(self) -> float:
        """Returns the seconds to wait before the next request, and adds them to the call's time limit."""
        self.taken += 1
        if self.taken <= self.booked:
            return 0.0
        self.booked += 1
        seconds = self.rate_limiter.book()
        now = time.monotonic()
        # Requests that are made at once also wait at once.
        self.stopwatch.waited += max(0.0, now + seconds - max(now, self.waiting_until))
        self.waiting_until = now + seconds
        return seconds


class Caller(Struct):
    """Makes the calls of one suite's subject and evaluators."""

    timeout: float
    retries: int
    mask: Masker
    wrap: Wrapper
    rate_limiter: RateLimiter
    outages: Outages
    _made_no_request: set[tuple[Role, str]] = field(default_factory=set)
    """The functions whose last call made no request. They skip the rate limiter."""

    def call(
        self,
        role: Role,
        name: str,
        input: Any,
        function: Callable[[], Any],
        state: TrialState,
        context: Context,
        perform: Performer = call_once,
    ) -> TrialTask[CallResult]:
        """Calls the function, again after a failure that may pass, and returns the last try's result."""
        call = UserCall(self.wrap(name, input, function), self.timeout, context)
        make_try = partial(self._try, role, name, call, perform, state)
        provided_keys = keys_with_placeholders()
        result = yield from self._try_through_outages(make_try, state)
        while result.error is not None and not state.has_failed_call:
            if not (missing_keys := provide_missing_keys(result.error) - provided_keys):
                break
            provided_keys |= missing_keys
            state.current_try.was_retried = True
            state.log(f"ai-eval: trying again with a placeholder for {', '.join(sorted(missing_keys))}\n")
            for model_call in outermost_calls(state.spans_of_try):
                model_call.is_withdrawn = model_call.replayed  # It cost nothing, and will be replayed again.
            result = yield from self._try_through_outages(make_try, state)
        earlier_failures: list[Failure] = []
        while result.error is not None and result.failure and not self.outages.is_outage(result.failure):
            wait = failures.wait_before_retry(result.failure, earlier_failures, self.retries)
            if wait is None:
                break
            if isinstance(result.error, OutOfTime) and not result.failure.status:
                wait = 0.0  # It has waited long enough.
            earlier_failures.append(result.failure)
            state.discard_try(f"trying again in {wait:.1f} s: {self.describe(result.error)}")
            yield wait
            result = yield from self._try_through_outages(make_try, state)
        if (
            debugger.stops_at_errors()
            and result.error
            and not isinstance(result.error, CallError | OutOfTime)
        ):
            # As a call, it runs on the thread that the error's frames belong to.
            inspect = partial(debugger.open_at_error, state, result.error, self.describe(result.error))
            yield UserCall(inspect, math.inf, context)
        if result.failure and result.failure.remedy is Remedy.FAILED_ANSWER and result.failure.status:
            keep_filtered_call(state)
        # After an error of the user's own code the replies are kept, so that a replay meets it too.
        if state.spans and (result.error is None or not _may_be_the_models_fault(result.error, state)):
            state.keep_replies(state.recordable_calls_of_try)
        return result

    def _try_through_outages(
        self, make_try: Callable[[], TrialTask[CallResult]], state: TrialState
    ) -> TrialTask[CallResult]:
        """Makes a try, and makes it again while its endpoint is down, up to the outage's time limit."""
        result = yield from make_try()
        waiting_since = None
        # An app that catches an outage's error gives an answer that says nothing about it, so it waits too.
        while (failure := result.failure or state.traffic.last_failure) and self.outages.is_outage(failure):
            waiting_since = waiting_since or time.monotonic()
            if not (yield from self.outages.wait_for_turn(failure, waiting_since)):
                state.log(f"ai-eval: the endpoint was down for longer than {self.outages.timeout:g} s\n")
                break
            cause = f"HTTP {failure.status}" if failure.status else "no connection"
            state.discard_try(f"trying again after waiting for the endpoint ({cause})")
            result = yield from make_try()
            if result.error is None and state.traffic.last_failure is None:
                self.outages.end(failure.endpoint)
        return result

    def _try(
        self, role: Role, name: str, call: UserCall, perform: Performer, state: TrialState
    ) -> TrialTask[CallResult]:
        function_key = (role, name)
        booked = 0 if function_key in self._made_no_request else 1
        turns = _Turns(self.rate_limiter, call.stopwatch, booked)
        if wait := self.rate_limiter.book(turns.booked):
            yield wait
        this_try = state.begin_try(role)
        this_try.take_turn = turns.take
        if state.folders and role is Role.SUBJECT:
            state.folders.renew()
        result = yield from perform(call)
        debugger.release_debugger(state)
        this_try.end(isinstance(result.error, OutOfTime))
        if state.folders:
            state.folders.end_process()
        result.error = this_try.refusal or result.error
        if result.error is None and role is Role.SUBJECT:
            result.error = error_behind_output(result.value, state)
        if result.error is not None:
            result.failure = failures.failure_behind(result.error, state.traffic.last_failure)
        if state.traffic.answered:
            self.outages.learn_from(state.traffic, state.case)
            result.seconds = max(0.0, result.seconds - state.traffic.seconds_down)
        failure = state.traffic.last_failure
        ran_out_of_time = isinstance(result.error, OutOfTime) and not (failure and failure.status)
        if failure and not ran_out_of_time and self.outages.fails_for_all(failure, state.case):
            state.traffic.last_failure = replace(failure, remedy=Remedy.WAIT)
            result.failure = result.failure and state.traffic.last_failure

        requests = 0
        model_calls = outermost_calls(state.spans_of_try) if state.spans else []
        if model_calls:
            requests = sum(not model_call.replayed for model_call in model_calls)
            self.rate_limiter.book(requests - turns.booked)
            result.seconds += replayed_seconds(each for each in model_calls if each.role is role)
        # A subject in which we saw no model call may have made one that we can't see.
        if requests or (role is Role.SUBJECT and not model_calls):
            self._made_no_request.discard(function_key)
        else:
            self._made_no_request.add(function_key)
        return result

    def describe(self, error: BaseException) -> str:
        """Returns the error's message as it is stored, with secrets masked."""
        if isinstance(error, OutOfTime):
            return f"no answer within the time limit of {self.timeout:g} s"
        message = failures.describe(error)
        self.mask.add(credentials_in_urls(message))
        return self.mask.quotation(message)[:MAX_STORED_ERROR]


def _may_be_the_models_fault(error: BaseException, state: TrialState) -> bool:
    return isinstance(error, TransientError | OutOfTime) or state.has_failed_call

"""Drives trials on a fixed number of threads.

A trial is a generator that yields each call of user code. A worker makes the call itself, which costs no
switch of threads. When a call outlives its limit, the worker is left behind, and a new one takes the
generator on from there.
"""

import contextlib
import inspect
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from ai_eval.engine import threads
from ai_eval.engine.loops import Awaited, LoopBlocked, LoopHost, OutOfTime, shared_host
from ai_eval.trial.plan import OnOurLoop

Result = TypeVar("Result")
_TICK_SECONDS = 0.02


@dataclass(slots=True)
class UserCall:
    function: Callable[[], Any]
    timeout: float
    context: Context
    blocks_loop: bool = False
    started: float = 0.0


@dataclass(slots=True)
class CallResult:
    value: Any = None
    error: BaseException | None = None
    seconds: float = 0.0


TrialTask = Generator[UserCall | float, CallResult, Result]
"""Yields a call to make, or a number of seconds to wait."""


@dataclass(eq=False)
class _Module(Generic[Result]):
    trials: Iterator[TrialTask[Result]]
    in_flight: int = 0
    exhausted: bool = False


class Pool(Generic[Result]):
    """Runs one batch: at most `concurrency` trials at once, from at most `jobs` modules."""

    def __init__(
        self,
        modules: Sequence[Iterator[TrialTask[Result]]],
        concurrency: int,
        jobs: int,
        host: LoopHost | None,
    ) -> None:
        self._open = deque(_Module(trials) for trials in modules[:jobs])
        self._waiting = deque(_Module(trials) for trials in modules[jobs:])
        self._concurrency = concurrency
        self._host = host
        self._turn = threading.Condition()
        self._over = threading.Event()
        # Whoever pops a worker's entry owns the trial: the worker on return, or the watcher at the limit.
        self._calling: dict[
            object, tuple[threading.Thread, UserCall, _Module[Result], TrialTask[Result]]
        ] = {}
        self._awaiting: set[Awaited] = set()
        self._finished: deque[Result] = deque()
        self._fault: BaseException | None = None

    def run(self, deliver: Callable[[list[Result]], None], stop: threading.Event) -> None:
        """Deliver results as they come. Once `stop` is set, what has finished is delivered and no more."""
        try:
            for _ in range(self._concurrency):
                threads.start(self._work)
            while not self._over.wait(_TICK_SECONDS) and not stop.is_set():
                self._replace_overdue_workers()
                self._hand_over(deliver)
        finally:
            self._shut_down()
        self._hand_over(deliver)
        if self._fault:
            raise self._fault

    def _hand_over(self, deliver: Callable[[list[Result]], None]) -> None:
        if self._finished:
            deliver([self._finished.popleft() for _ in range(len(self._finished))])

    def _replace_overdue_workers(self) -> None:
        now = time.monotonic()
        for ticket, (worker, call, module, steps) in self._calling.copy().items():
            if now - call.started > call.timeout and self._calling.pop(ticket, None) is not None:
                threads.interrupt(worker)
                late = (module, steps, CallResult(error=OutOfTime(), seconds=call.timeout))
                threads.start(partial(self._work, late))

    def _shut_down(self) -> None:
        self._over.set()
        with self._turn:
            self._turn.notify_all()
        for ticket in self._calling.copy():
            if entry := self._calling.pop(ticket, None):
                threads.interrupt(entry[0])
        for awaited in self._awaiting.copy():
            awaited.cancel()

    def _work(self, taken_on: tuple[_Module[Result], TrialTask[Result], CallResult] | None = None) -> None:
        try:
            module = None
            if taken_on:
                module = taken_on[0]
                self._drive(*taken_on)
            while job := self._next_trial(module):
                module = job[0]
                self._drive(*job, None)
        except threads.Abandoned:
            pass
        except BaseException as fault:  # our own fault: it must not leave the run waiting for ever
            self._fault = fault
            self._over.set()

    def _next_trial(self, left: _Module[Result] | None) -> tuple[_Module[Result], TrialTask[Result]] | None:
        with self._turn:
            if left:
                left.in_flight -= 1
                self._close_if_done(left)
            while not self._over.is_set():
                for _ in range(len(self._open)):
                    module = self._open[0]
                    self._open.rotate(-1)
                    if not module.exhausted:
                        break
                else:
                    self._turn.wait()
                    continue
                if (steps := next(module.trials, None)) is not None:
                    module.in_flight += 1
                    return module, steps
                module.exhausted = True
                self._close_if_done(module)
            return None

    def _close_if_done(self, module: _Module[Result]) -> None:
        if module.exhausted and not module.in_flight:
            self._open.remove(module)
            if self._waiting:
                self._open.append(self._waiting.popleft())
            if not self._open:
                self._over.set()
            self._turn.notify_all()

    def _drive(self, module: _Module[Result], steps: TrialTask[Result], outcome: CallResult | None) -> None:
        try:
            step = next(steps) if outcome is None else steps.send(outcome)
            while not self._over.is_set():
                if isinstance(step, UserCall):
                    outcome = self._make(step, module, steps)
                else:
                    self._over.wait(step)
                    outcome = CallResult()
                if self._over.is_set():
                    break  # we cut the call short, so its outcome says nothing about the subject
                step = steps.send(outcome)
        except StopIteration as done:
            self._finished.append(done.value)

    def _make(self, call: UserCall, module: _Module[Result], steps: TrialTask[Result]) -> CallResult:
        outcome = CallResult()
        context = call.context.copy()
        ticket = object()
        call.started = started = time.monotonic()
        self._calling[ticket] = (threading.current_thread(), call, module, steps)
        try:
            outcome.value = context.run(call.function)
        except BaseException as error:
            outcome.error = error
        if not self._calling.pop(ticket, None):
            raise threads.Abandoned
        if outcome.error is None and inspect.isawaitable(outcome.value):
            try:
                outcome.value = self._await(outcome.value, call, context)
            except LoopBlocked as blocked:
                blames_this_call = blocked.by_this_call or call.blocks_loop
                call.blocks_loop = True
                if not blames_this_call:
                    return self._make(call, module, steps)
                outcome.error = OutOfTime()
            except BaseException as error:
                outcome.error = error
        outcome.seconds = time.monotonic() - started
        if outcome.seconds > call.timeout and outcome.error is None:
            outcome.error = OutOfTime()
        return outcome

    def _await(self, awaitable: Awaitable[Any], call: UserCall, context: Context) -> Any:
        with contextlib.ExitStack() as cleanup:
            if call.blocks_loop:
                host = LoopHost()
                cleanup.callback(host.close)
            elif self._host and not self._host.blocked and not isinstance(awaitable, OnOurLoop):
                host = self._host
            else:
                host = shared_host()
            awaited = host.submit(awaitable, context)
            self._awaiting.add(awaited)
            cleanup.callback(self._awaiting.discard, awaited)
            return awaited.result(max(0, call.started + call.timeout - time.monotonic()))

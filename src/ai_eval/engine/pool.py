"""Drives trials on a fixed number of threads.

A trial is a generator that yields each call of user code. A worker makes the call itself, which costs no
switch of threads. When a call outlives its limit, the worker is left behind, and a new one takes the
generator on from there. With `main_thread`, the worker hands each call to the thread that runs the pool.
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

from msgspec import Struct, field

from ai_eval.core.failures import Failure
from ai_eval.engine import threads
from ai_eval.engine.loops import LoopBlocked, LoopHost, OutOfTime, PendingAwaitable, shared_host
from ai_eval.engine.main_thread import MainThreadCalls
from ai_eval.patches.debugger import clock
from ai_eval.trial.plan import OnOurLoop

Result = TypeVar("Result")
_TICK_SECONDS = 0.02
_SECONDS_TO_GIVE_WAY = 0.002
_MAX_UNDELIVERED = 1000
"""With this many results, workers pause. Quick trials would keep the GIL from the thread that stores them."""
_WOKEN_PER_TICK = 4
"""How many paused workers go on after each tick. More would only fight over the GIL."""


class Stopwatch(Struct):
    """Measures a call's own time."""

    started: float = 0.0
    waited: float = 0.0
    """The seconds that the call has been made to wait for the rate limit, which are not its own."""

    def restart(self) -> None:
        self.started = clock()
        self.waited = 0.0


class UserCall(Struct):
    """A call of user code that a trial asks the pool to make."""

    function: Callable[[], Any]
    timeout: float
    context: Context
    blocks_loop: bool = False
    """Set once the call was caught on a blocked loop. From then on it gets a loop of its own."""
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    @property
    def seconds(self) -> float:
        """How much of its own time the call has used."""
        return max(0.0, clock() - self.stopwatch.started - self.stopwatch.waited)


class CallResult(Struct):
    """What a call returned or raised, and how long it took."""

    value: Any = None
    error: BaseException | None = None
    seconds: float = 0.0
    failure: Failure | None = None
    """Why the call failed, once the `Caller` has looked that up."""


def _run_on_the_clock(call: UserCall, context: Context) -> Any:
    call.stopwatch.restart()  # The time that the main thread spent storing trials is not the call's.
    return context.run(call.function)


TrialTask = Generator[UserCall | float, CallResult, Result]
"""Yields a call to make, or a number of seconds to wait."""


@dataclass(eq=False)
class _Module(Generic[Result]):
    """The trials of one eval module that are still to be made."""

    trials: Iterator[TrialTask[Result]]
    in_flight: int = 0
    exhausted: bool = False


@dataclass(slots=True)
class _ActiveCall(Generic[Result]):
    """A call that a worker is making, with what another worker would need to carry its trial on."""

    worker: threading.Thread
    call: UserCall
    module: _Module[Result]
    task: TrialTask[Result]


class Pool(Generic[Result]):
    """Runs one batch: at most `concurrency` trials at once, from at most `jobs` modules."""

    def __init__(
        self,
        modules: Sequence[Iterator[TrialTask[Result]]],
        concurrency: int,
        jobs: int,
        host: LoopHost | None,
        main_thread: MainThreadCalls | None = None,
    ) -> None:
        self._main_thread = main_thread
        self._open = deque(_Module(trials) for trials in modules[:jobs])
        self._waiting = deque(_Module(trials) for trials in modules[jobs:])
        self._concurrency = concurrency
        self._host = host
        self._condition = threading.Condition()
        self._ended = threading.Event()
        # Whoever pops a worker's entry owns the trial: the worker on return, or the watcher at the limit.
        self._active_calls: dict[object, _ActiveCall[Result]] = {}
        self._awaiting: set[PendingAwaitable] = set()
        self._finished: list[Result] = []
        self._own_error: BaseException | None = None

    def run(
        self, deliver: Callable[[list[Result]], None], stop: threading.Event, on_tick: Callable[[bool], None]
    ) -> None:
        """Delivers results as they come. Once `stop` is set, it delivers what has finished and returns.

        `on_tick` is called many times a second. Its argument is True if no trial finished in that tick.
        """
        try:
            for _ in range(self._concurrency):
                threads.start(self._work)
            while not self._wait_one_tick(deliver) and not stop.is_set():
                self._replace_overdue_workers()
                is_idle = not self._finished
                self._deliver_finished(deliver)
                with self._condition:
                    self._condition.notify(_WOKEN_PER_TICK)
                on_tick(is_idle)
        finally:
            self._shut_down()
        self._deliver_finished(deliver)
        if self._own_error:
            raise self._own_error

    def _wait_one_tick(self, deliver: Callable[[list[Result]], None]) -> bool:
        """Waits a moment, or makes a call that a worker hands over. Returns whether the batch has ended."""
        if self._main_thread is None:
            return self._ended.wait(_TICK_SECONDS)
        # Nothing can be delivered during the call, which may never return.
        self._main_thread.serve(_TICK_SECONDS, before_call=lambda: self._deliver_finished(deliver))
        return self._ended.is_set()

    def _deliver_finished(self, deliver: Callable[[list[Result]], None]) -> None:
        if results := self._finished.copy():
            deliver(results)
            del self._finished[: len(results)]

    def _replace_overdue_workers(self) -> None:
        for call_id, active in self._active_calls.copy().items():
            call = active.call
            if call.seconds > call.timeout and self._active_calls.pop(call_id, None) is not None:
                threads.interrupt(active.worker)
                overdue = (active.module, active.task, CallResult(error=OutOfTime(), seconds=call.timeout))
                threads.start(partial(self._work, overdue))

    def _shut_down(self) -> None:
        self._ended.set()
        with self._condition:
            self._condition.notify_all()
        for call_id in self._active_calls.copy():
            if active := self._active_calls.pop(call_id, None):
                threads.interrupt(active.worker)
        for awaited in self._awaiting.copy():
            awaited.cancel()

    def _work(self, overdue: tuple[_Module[Result], TrialTask[Result], CallResult] | None = None) -> None:
        """Makes trials until none is left. It first carries on an `overdue` one from another worker."""
        try:
            module = None
            if overdue:
                module, task, result = overdue
                self._drive(module, task, result)
            while job := self._next_trial(module):
                module, task = job
                self._drive(module, task, None)
        except threads.Abandoned:
            pass
        except BaseException as error:  # A bug of ours must not leave the run waiting for ever.
            self._own_error = error
            self._ended.set()

    def _next_trial(
        self, previous_module: _Module[Result] | None
    ) -> tuple[_Module[Result], TrialTask[Result]] | None:
        """Returns a trial from the open modules in turn, or None once the batch has ended."""
        # Poll for the lock. A worker that blocked on it would get it while still waiting for the GIL, so
        # the next worker would block too, and from then on every trial would cost a switch of threads.
        while not self._condition.acquire(blocking=False):
            time.sleep(_SECONDS_TO_GIVE_WAY)
        try:
            if previous_module:
                previous_module.in_flight -= 1
                self._close_if_done(previous_module)
            while not self._ended.is_set():
                if len(self._finished) >= _MAX_UNDELIVERED:
                    self._condition.wait()
                    continue
                for _ in range(len(self._open)):
                    module = self._open[0]
                    self._open.rotate(-1)
                    if not module.exhausted:
                        break
                else:
                    self._condition.wait()
                    continue
                if (task := next(module.trials, None)) is not None:
                    module.in_flight += 1
                    return module, task
                module.exhausted = True
                self._close_if_done(module)
            return None
        finally:
            self._condition.release()

    def _close_if_done(self, module: _Module[Result]) -> None:
        if module.exhausted and not module.in_flight:
            self._open.remove(module)
            if self._waiting:
                self._open.append(self._waiting.popleft())
            if not self._open:
                self._ended.set()
            self._condition.notify_all()

    def _drive(self, module: _Module[Result], task: TrialTask[Result], result: CallResult | None) -> None:
        """Runs a trial to its end. `result` is that of the call it is waiting for, if it has begun."""
        try:
            request = next(task) if result is None else task.send(result)
            while not self._ended.is_set():
                if isinstance(request, UserCall):
                    result = self._make_call(request, module, task)
                else:
                    self._ended.wait(request)
                    result = CallResult()
                if self._ended.is_set():
                    break  # We cut the call short, so its result says nothing about the subject.
                request = task.send(result)
        except StopIteration as done:
            self._finished.append(done.value)

    def _make_call(self, call: UserCall, module: _Module[Result], task: TrialTask[Result]) -> CallResult:
        result = CallResult()
        context = call.context.copy()
        call_id = object()
        call.stopwatch.restart()
        if self._main_thread:
            result.value, result.error = self._main_thread.call(
                partial(_run_on_the_clock, call, context), is_overdue=lambda: call.seconds > call.timeout
            )
        else:
            self._active_calls[call_id] = _ActiveCall(threading.current_thread(), call, module, task)
            try:
                result.value = context.run(call.function)
            except BaseException as error:
                result.error = error
            if not self._active_calls.pop(call_id, None):
                raise threads.Abandoned
        if result.error is None and inspect.isawaitable(result.value):
            try:
                result.value = self._await(result.value, call, context)
            except LoopBlocked as blocked:
                blames_this_call = blocked.by_this_call or call.blocks_loop
                call.blocks_loop = True
                if not blames_this_call:
                    return self._make_call(call, module, task)
                result.error = OutOfTime()
            except BaseException as error:
                result.error = error
        result.seconds = call.seconds
        if result.seconds > call.timeout and result.error is None:
            result.error = OutOfTime()
        return result

    def _await(self, awaitable: Awaitable[Any], call: UserCall, context: Context) -> Any:
        """Waits for an async call on the right event loop, for the time that the call has left."""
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
            while not awaited.is_done_within(call.timeout - call.seconds) and call.seconds < call.timeout:
                pass  # It has waited for the rate limit meanwhile, and so has time left.
            return awaited.result(0)

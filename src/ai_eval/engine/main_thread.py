"""Runs sync user code on the main thread, which loaded it, when trials are made one at a time.

Much ordinary code works nowhere else: a `sqlite3` connection or `threading.local` made at import, `signal`,
and `asyncio.get_event_loop()`. The main thread can't be left behind as a worker can, so a call that overruns
is interrupted, and the run waits until it has let go.
"""

import math
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

from ai_eval.engine import threads
from ai_eval.engine.loops import OutOfTime
from ai_eval.patches.signals import main_thread_interrupter

ADVICE = "This code works only on the thread that loaded it. Run with `-c 1`, which keeps sync code there."
_SIGNS_OF_THE_WRONG_THREAD = (
    "can only be used in that same thread",  # sqlite3
    "only works in main thread",  # signal
    "no current event loop in thread",
    "different event loop",
    "attached to a different loop",
    "_thread._local' object has no attribute",
    "switch to a different thread",  # greenlet, and so Playwright
)
_POLL_SECONDS = 0.02
_SECONDS_TO_CLEAN_UP = 1.0


def is_thread_error(error: BaseException) -> bool:
    """Returns whether the error, or one that led to it, comes from running on the wrong thread."""
    pending = [error]
    seen: set[int] = set()
    while pending:
        cause = pending.pop()
        if id(cause) in seen:
            continue
        seen.add(id(cause))
        texts = [argument for argument in cause.args if isinstance(argument, str)]
        if any(sign in text for sign in _SIGNS_OF_THE_WRONG_THREAD for text in texts):
            return True
        pending += filter(None, (cause.__cause__, cause.__context__))
        if isinstance(cause, BaseExceptionGroup):
            pending += cause.exceptions
    return False


def _is_main_thread_free() -> bool:
    """Returns whether this is the main thread, and runs no event loop that would refuse `asyncio.run`."""
    if threading.current_thread() is not threading.main_thread():
        return False
    if "asyncio" not in sys.modules:
        return True
    try:
        sys.modules["asyncio"].get_running_loop()
    except RuntimeError:
        return True
    return False


class MainThreadCalls:
    """The calls that a worker hands to the main thread. The worker watches the clock meanwhile."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._waiting: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._running: Future[Any] | None = None
        self._overdue: Future[Any] | None = None
        self._is_open = False
        self._interrupt: Callable[[], None]

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Lets the main thread be interrupted, for the length of a `with` block on that thread."""
        with main_thread_interrupter(self._abandon_overdue_call) as self._interrupt:
            self._is_open = True
            try:
                yield
            finally:
                self._is_open = False

    def _abandon_overdue_call(self) -> None:
        if self._running is not None and self._running is self._overdue:
            self._overdue = None
            raise threads.Abandoned

    def serve(self, timeout: float, before_call: Callable[[], None]) -> None:
        """Makes the next call, if one comes within `timeout` seconds. The main thread calls this."""
        try:
            function, future = self._waiting.get(timeout=timeout)
        except queue.Empty:
            return
        before_call()
        try:
            self._running = future
            value = function()
            self._running = None
        except BaseException as error:
            self._running = None
            if isinstance(error, KeyboardInterrupt):
                raise
            future.set_exception(error)
        else:
            future.set_result(value)

    def call(
        self, function: Callable[[], Any], is_overdue: Callable[[], bool]
    ) -> tuple[Any, BaseException | None]:
        """Has the main thread call the function, and returns its value and its error.

        Raises `Abandoned` if the run is stopped meanwhile.
        """
        future: Future[Any] = Future()
        self._waiting.put((function, future))
        interrupted_at = -math.inf
        while not wait([future], _POLL_SECONDS).done:
            if not self._is_open:
                raise threads.Abandoned
            must_end = self._running is future and (self._stop.is_set() or is_overdue())
            # It is interrupted again and again, as it may catch the exception and go on.
            if must_end and time.monotonic() - interrupted_at > _SECONDS_TO_CLEAN_UP:
                threads.calls_left_behind.set()
                self._overdue = future
                self._interrupt()
                interrupted_at = time.monotonic()
        if interrupted_at > -math.inf:
            if self._stop.is_set():
                raise threads.Abandoned
            return None, OutOfTime()
        error = future.exception()
        return (None, error) if error is not None else (future.result(), None)


@contextmanager
def main_thread_calls(concurrency: int, stop: threading.Event) -> Iterator[MainThreadCalls | None]:
    """Yields the way to the main thread, or None if the calls are to be made by workers."""
    if concurrency > 1 or not _is_main_thread_free():
        yield None
        return
    calls = MainThreadCalls(stop)
    with calls.opened():
        yield calls

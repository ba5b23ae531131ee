"""Runs async user code.

That code shares one event loop, as its clients and locks expect. If a call blocks that loop, the loop is
replaced, and the calls that were stuck behind it run again, each on a loop of its own.
"""

import contextlib
import inspect
import threading
from collections.abc import Awaitable
from concurrent.futures import Future, wait
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any

from ai_eval.engine import threads

if TYPE_CHECKING:
    import asyncio

_GRACE_SECONDS = 0.5


class LoopBlocked(Exception):
    """A call's time ran out on a loop that some call was blocking."""

    def __init__(self, by_this_call: bool) -> None:
        self.by_this_call = by_this_call


class OutOfTime(Exception):
    """A call did not answer within its time limit."""


class LoopHost:
    """An event loop that other threads hand work to: our own, or that of whoever awaits `arun`."""

    def __init__(self, loop: "asyncio.AbstractEventLoop | None" = None) -> None:
        import asyncio

        self.blocked = False
        self._closing = False
        self._loop = loop or asyncio.new_event_loop()
        self._thread = None if loop else threads.start(self._run_loop)

    def _run_loop(self) -> None:
        self._loop.set_default_executor(threads.ThreadPerCall())
        while not self._closing:
            # sys.exit() in a task escapes from the loop; the task has its result by then.
            with contextlib.suppress(BaseException):
                self._loop.run_forever()
        self._loop.close()

    def close(self) -> None:
        def stop() -> None:
            self._closing = True
            self._loop.stop()

        self._loop.call_soon_threadsafe(stop)

    def submit(self, awaitable: Awaitable[Any], context: Context) -> "PendingAwaitable":
        """Starts the awaitable on this loop, in the context."""
        return PendingAwaitable(self, self._loop, awaitable, context)

    def is_responsive(self) -> bool:
        """Returns whether the loop runs a callback soon, and so is not blocked."""
        responded = threading.Event()
        self._loop.call_soon_threadsafe(responded.set)
        # It also responds once another waiter has given up on it, and has stopped the call that held it.
        return not self.blocked and responded.wait(_GRACE_SECONDS) and not self.blocked

    def give_up(self) -> None:
        """Marks the loop as blocked, and interrupts the call that blocks it if the loop is our own."""
        was_blocked = self.blocked
        self.blocked = True
        if self._thread and not was_blocked:
            threads.interrupt(self._thread)


class PendingAwaitable:
    """One awaitable on a host, seen from the thread that waits for it."""

    def __init__(
        self, host: LoopHost, loop: "asyncio.AbstractEventLoop", awaitable: Awaitable[Any], context: Context
    ) -> None:
        self._host = host
        self._loop = loop
        self._future: Future[Any] = Future()
        self._task: asyncio.Task[None] | None = None
        self._cancelled = False
        loop.call_soon_threadsafe(self._start, awaitable, context)

    def _start(self, awaitable: Awaitable[Any], context: Context) -> None:
        if not self._cancelled:
            self._task = self._loop.create_task(self._await(awaitable), context=context)
        elif inspect.iscoroutine(awaitable):
            awaitable.close()

    async def _await(self, awaitable: Awaitable[Any]) -> None:
        try:
            self._future.set_result(await awaitable)
        except BaseException as error:
            self._future.set_exception(error)

    def cancel(self) -> None:
        self._cancelled = True
        threads.calls_left_behind.set()
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._cancel_task)

    def _cancel_task(self) -> None:
        if self._task:
            self._task.cancel()

    def is_done_within(self, seconds: float) -> bool:
        return bool(wait([self._future], max(0.0, seconds)).done)

    def result(self, timeout: float | None) -> Any:
        """Waits for the result. Raises `OutOfTime` or `LoopBlocked` if it does not come in time."""
        try:
            error = self._future.exception(timeout)
        except TimeoutError:
            import asyncio

            self.cancel()
            if self._host.is_responsive():
                raise OutOfTime from None
            holds_the_loop = self._task is not None and asyncio.current_task(self._loop) is self._task
            self._host.give_up()
            raise LoopBlocked(holds_the_loop) from None
        if isinstance(error, threads.Abandoned):
            raise LoopBlocked(by_this_call=False)
        return self._future.result()


_shared: LoopHost | None = None
_shared_lock = threading.Lock()


def shared_host() -> LoopHost:
    """Returns the process's one loop. LangChain keeps HTTP clients between runs, which are bound to it."""
    global _shared
    with _shared_lock:
        if _shared is None or _shared.blocked:
            _shared = LoopHost()
        return _shared


def await_if_needed(value: Any, host: LoopHost | None = None) -> Any:
    """Returns the value that a hook, a dataset or a factory gave, awaited if it needs to be."""
    if inspect.isawaitable(value):
        return (host or shared_host()).submit(value, copy_context()).result(None)
    return value

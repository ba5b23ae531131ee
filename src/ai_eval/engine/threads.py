"""Threads that can be left behind: user code may never return, and the process must still exit."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

calls_left_behind = threading.Event()
"""Set once a call has been given up on. Its own thread pools could keep Python from exiting."""


class Abandoned(BaseException):
    """Raised inside a call whose time is up."""


def start(target: Callable[[], object]) -> threading.Thread:
    """Starts a thread that does not keep the process alive, and that `interrupt` ends quietly."""

    def run() -> None:
        with contextlib.suppress(Abandoned):
            target()

    thread = threading.Thread(target=run, name="ai-eval", daemon=True)
    thread.start()
    return thread


def interrupt(thread: threading.Thread) -> None:
    """Stops a thread at its next line of Python, so that a spinning one does not slow the others."""
    import ctypes

    calls_left_behind.set()
    if thread.is_alive() and thread.ident is not None:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(Abandoned))


def settle(future: Future[Result], function: Callable[[], Result]) -> None:
    """Calls the function, and gives the future its result or its error."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)


class ThreadPerCall(ThreadPoolExecutor):
    """The executor for sync code under `ainvoke`. Python's own has only a few threads, and joins them."""

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future: Future[Result] = Future()
        start(lambda: settle(future, lambda: fn(*args, **kwargs)))
        return future

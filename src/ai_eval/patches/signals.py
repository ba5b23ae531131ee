"""Turns Ctrl-C and SIGTERM into a request to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def stop_on_signal() -> Iterator[threading.Event]:
    """Yields an event that Ctrl-C or SIGTERM sets, so that no run is cut off while it writes a trial.

    Python lets only the main thread handle signals, so these blocks can nest but never overlap.
    """
    stop = threading.Event()
    with ExitStack() as undo:
        for number in (signal.SIGINT, signal.SIGTERM):
            original = signal.signal(number, lambda *_: stop.set())
            undo.callback(signal.signal, number, original)
        yield stop

"""Turns Ctrl-C and SIGTERM into a request to stop, and interrupts the main thread."""

import _thread
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

# Programs have no use for SIGURG, and one that comes late is ignored. Windows lacks it.
_INTERRUPT_SIGNAL = getattr(signal, "SIGURG", signal.SIGABRT)


@contextmanager
def stop_on_signal(event: threading.Event | None = None) -> Iterator[threading.Event]:
    """Yields an event that Ctrl-C or SIGTERM sets, so that no run is cut off while it writes a trial.

    Python lets only the main thread handle signals, so these blocks can nest but never overlap.
    """
    stop = event or threading.Event()
    with ExitStack() as undo:
        for number in (signal.SIGINT, signal.SIGTERM):
            original = signal.signal(number, lambda *_: stop.set())
            undo.callback(signal.signal, number, original)
        yield stop


@contextmanager
def main_thread_interrupter(handler: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Yields a function by which another thread has the main thread run `handler` at once."""
    main_thread = threading.get_ident()

    def interrupt() -> None:
        if hasattr(signal, "pthread_kill"):  # Only a real signal ends a sleep, or a wait for a socket.
            signal.pthread_kill(main_thread, _INTERRUPT_SIGNAL)
        else:
            _thread.interrupt_main(_INTERRUPT_SIGNAL)

    original = signal.signal(_INTERRUPT_SIGNAL, lambda *_: handler())
    try:
        yield interrupt
    finally:
        signal.signal(_INTERRUPT_SIGNAL, original or signal.SIG_DFL)

"""Settings of a process that is ours alone. Only commands call these, and never the library."""

import gc
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager


@contextmanager
def command_process() -> Iterator[None]:
    """Sets the process up to run one command. The process is expected to end after the `with` block."""
    # A character that the terminal's encoding lacks is escaped. This stays, for what is printed at exit.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with ExitStack() as undo:
        # A run makes many objects and few cycles, so frequent collections only cost time.
        undo.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(50_000)
        # SIGTERM raises KeyboardInterrupt, as Ctrl-C does, so that cleanup code runs.
        original_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        undo.callback(signal.signal, signal.SIGTERM, original_handler)
        yield
        gc.freeze()  # Otherwise Python goes through every object once more on its way out.


@contextmanager
def environment_variables(values: Mapping[str, str]) -> Iterator[None]:
    """Sets the variables for the length of a `with` block, and for the processes that it starts."""
    with ExitStack() as undo:
        for name, value in values.items():
            if name in os.environ:
                undo.callback(os.environ.update, {name: os.environ[name]})
            else:
                undo.callback(os.environ.pop, name, None)
            os.environ[name] = value
        yield


def hide_variable(name: str) -> None:
    """Takes a secret out of the environment. It is never put back: project code may run until exit."""
    os.environ.pop(name, None)


def collect_garbage_rarely() -> None:
    """Tunes the dashboard's process for the rest of its life.

    Reading a large run makes many objects and no cycle, and collecting every 700 would stall its page.
    """
    gc.freeze()
    gc.set_threshold(100_000)

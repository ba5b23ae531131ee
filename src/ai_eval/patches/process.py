"""Settings of the whole process. The library only restores the working directory; commands do the rest."""

import atexit
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

_SECONDS_FOR_STRAY_THREADS = 2
_SECONDS_FOR_EXIT_HANDLERS = 10
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def command_process() -> Iterator[None]:
    """Sets the process up to run one command. The process is expected to end after the `with` block."""
    # A character that the terminal's encoding lacks is escaped. This stays, for what is printed at exit.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with ExitStack() as undo:
        # Making or reading a run creates many objects and few cycles, so frequent collections only cost time.
        undo.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        # SIGTERM raises KeyboardInterrupt, as Ctrl-C does, so that cleanup code runs.
        original_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        undo.callback(signal.signal, signal.SIGTERM, original_handler)
        yield
        gc.freeze()  # Otherwise Python goes through every object once more on its way out.


@contextmanager
def working_directory_restored() -> Iterator[None]:
    """Undoes a `chdir` of the project's code on leaving, so that relative paths mean what they did."""
    original = Path.cwd()
    try:
        yield
    finally:
        with suppress(OSError):  # The project has removed the folder.
            os.chdir(original)


def exit_now(code: int) -> NoReturn:
    """Ends the process without waiting for any thread."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(code)


def exit_despite_stray_threads(code: int) -> NoReturn:
    """Exits as usual, except that Python's wait for the project's non-daemon threads has an end."""

    def end_the_wait() -> None:
        time.sleep(_SECONDS_FOR_STRAY_THREADS)
        if _has_stray_threads():
            # Python would run these only after the wait. They may have traces or coverage to write.
            handlers = threading.Thread(target=atexit._run_exitfuncs, daemon=True)
            handlers.start()
            handlers.join(_SECONDS_FOR_EXIT_HANDLERS)
            exit_now(code)

    if _has_stray_threads():
        threading.Thread(target=end_the_wait, daemon=True).start()
    sys.exit(code)


def _has_stray_threads() -> bool:
    return any(not thread.daemon for thread in threading.enumerate() if thread is not threading.main_thread())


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
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)

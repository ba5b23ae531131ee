"""Makes `breakpoint()` work inside a trial, and opens the debugger at errors for `--pdb`.

The debugger talks to the real terminal, and to one trial at a time. While it is open, the clock of every
call stands still, since other calls may be waiting for the one that is stopped.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

from ai_eval.patches.scope import replace_attribute
from ai_eval.trial.state import TrialState, current_trial


class Debugger:
    """The terminal, as the trials of one command share it."""

    def __init__(
        self, terminal: TextIO, stop: threading.Event, on_open: Callable[[], None], stops_at_errors: bool
    ) -> None:
        self.terminal = terminal
        self.stop = stop
        self.stops_at_errors = stops_at_errors
        self._on_open = on_open
        self._is_free = threading.Condition()
        self._holder: TrialState | None = None
        self._holders_thread = 0
        # The seconds of earlier visits, and when this one began. They change as one, for other threads.
        self._visits: tuple[float, float | None] = (0.0, None)

    def clock(self) -> float:
        """Returns the time, without the seconds for which the debugger was open."""
        earlier_seconds, opened_at = self._visits
        return (time.monotonic() if opened_at is None else opened_at) - earlier_seconds

    def take(self, trial: TrialState) -> None:
        """Waits until the trial can have the terminal. Async trials share a thread, and so can't wait."""
        with self._is_free:
            while self._holder not in (None, trial) and self._holders_thread != threading.get_ident():
                self._is_free.wait(0.1)  # A wait without an end could not be interrupted.
            self._holder = trial
            self._holders_thread = threading.get_ident()
            earlier_seconds, opened_at = self._visits
            self._visits = (earlier_seconds, opened_at or time.monotonic())
        outside_trial = current_trial.set(None)
        self._on_open()
        current_trial.reset(outside_trial)

    def release(self, trial: TrialState) -> None:
        """Lets the clock run again, if this trial has the terminal."""
        with self._is_free:
            earlier_seconds, opened_at = self._visits
            if self._holder is trial and opened_at is not None:
                self._visits = (earlier_seconds + time.monotonic() - opened_at, None)
                self._holder = None
                self._is_free.notify()


_active: list[Debugger] = []


@contextmanager
def debugging(stop: threading.Event, on_open: Callable[[], None], stops_at_errors: bool) -> Iterator[None]:
    """Gives trials the debugger. Quitting it sets `stop`, and `on_open` is called before each prompt."""
    debugger = Debugger(sys.stdout, stop, on_open, stops_at_errors)

    def open_at_breakpoint(*arguments: Any, **options: Any) -> None:
        if (trial := current_trial.get()) is None:
            sys.__breakpointhook__(*arguments, **options)
        elif os.environ.get("PYTHONBREAKPOINT") != "0":
            from ai_eval.patches.trial_pdb import TrialPdb

            TrialPdb(debugger, trial, "breakpoint()").set_trace(sys._getframe(1))

    with ExitStack() as undo:
        _active.append(debugger)
        undo.callback(_active.pop)
        if sys.breakpointhook is sys.__breakpointhook__:  # An editor's debugger keeps its own hook.
            replace_attribute(undo, sys, "breakpointhook", open_at_breakpoint)
        yield


def clock() -> float:
    """Returns the time by which calls are timed, in seconds from no particular moment."""
    return _active[-1].clock() if _active else time.monotonic()


def stops_at_errors() -> bool:
    return bool(_active) and _active[-1].stops_at_errors


def open_at_error(trial: TrialState, error: BaseException, description: str) -> None:
    """Opens the debugger where the error was raised."""
    from ai_eval.patches.trial_pdb import TrialPdb

    TrialPdb(_active[-1], trial, description).inspect(error)


def release_debugger(trial: TrialState) -> None:
    """Frees the terminal after a call, which may have been stepped through to its end."""
    for debugger in _active:
        debugger.release(trial)

"""Gives the terminal to one debugged trial at a time, and stops the calls' clock meanwhile."""

import threading
import time
from collections.abc import Callable
from typing import TextIO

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
        if self._holder is not trial:  # Every call ends here, and the workers would contend for the lock.
            return
        with self._is_free:
            earlier_seconds, opened_at = self._visits
            if self._holder is trial and opened_at is not None:
                self._visits = (earlier_seconds + time.monotonic() - opened_at, None)
                self._holder = None
                self._is_free.notify()

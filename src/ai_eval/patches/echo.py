"""Shows what trials print as it comes, for `-s`. It is still kept in each trial's log."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ai_eval.trial.state import TrialState, current_trial


class _Echo:
    """Passes on whole lines, so that no secret is shown in pieces and no two trials share a line."""

    def __init__(self, show_line: Callable[[TrialState, str], None]) -> None:
        self._show_line = show_line
        self._lock = threading.RLock()
        self._held: dict[TrialState, str] = {}

    def write(self, trial: TrialState, text: str) -> None:
        with self._lock:
            held = self._held[trial] = self._held.get(trial, "") + text
            if "\n" not in text:
                return
            trial.mask.add_environment(os.environ)
            lines, _, rest = held.rpartition("\n")
            if not trial.mask.may_go_on_in_next_line(lines):
                self._held[trial] = rest
                self._show(trial, trial.mask(lines))

    def finish(self, trial: TrialState) -> None:
        with self._lock:
            if held := self._held.pop(trial, ""):
                trial.mask.add_environment(os.environ)
                self._show(trial, trial.mask(held).removesuffix("\n"))

    def _show(self, trial: TrialState, text: str) -> None:
        outside_trial = current_trial.set(None)  # Otherwise what is shown would be captured again.
        try:
            for line in text.split("\n"):
                self._show_line(trial, line.removesuffix("\r"))
        finally:
            current_trial.reset(outside_trial)


_active: list[_Echo] = []


@contextmanager
def echoed_output(show_line: Callable[[TrialState, str], None]) -> Iterator[None]:
    """Calls `show_line` with a trial and each line that it prints or logs, its secrets masked."""
    _active.append(_Echo(show_line))
    try:
        yield
    finally:
        _active.pop()


def log_and_echo(trial: TrialState, text: str) -> None:
    """Adds to the trial's log, and shows the text if `-s` is on."""
    trial.log(text)
    for echo in _active:
        echo.write(trial, text)


def finish_echo(trial: TrialState) -> None:
    """Shows the last line of a trial that has ended, if it had no line break."""
    for echo in _active:
        echo.finish(trial)

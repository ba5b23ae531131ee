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
from typing import Any

from ai_eval.patches.scope import replace_attribute
from ai_eval.patches.shared_terminal import Debugger
from ai_eval.trial.state import TrialState, current_trial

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

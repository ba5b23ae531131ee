"""Python's debugger, for a trial whose output is captured and whose calls have a time limit."""

import pdb
import sys
import threading
import time
from types import FrameType
from typing import Any

from ai_eval.core.errors import CallError
from ai_eval.fingerprint.libraries import is_library
from ai_eval.patches.output import uncaptured
from ai_eval.patches.shared_terminal import Debugger
from ai_eval.trial.state import TrialState, current_trial

_SECONDS_TO_BE_ENDED = 2


class TrialPdb(pdb.Pdb):
    """One visit to the debugger."""

    def __init__(self, debugger: Debugger, trial: TrialState, reason: str) -> None:
        super().__init__(stdout=debugger.terminal, nosigint=True, skip=["ai_eval.*"])
        # Line editing changes the terminal's mode, which a thread that is left behind would not put back.
        self.use_rawinput = (
            debugger.terminal.isatty() and threading.current_thread() is threading.main_thread()
        )
        self._debugger = debugger
        self._trial = trial
        case = f"{trial.case!r} of {trial.variant!r}" if trial.variant else repr(trial.case)
        self._heading = trial.mask(f"\nStopped in case {case}, attempt {trial.attempt}: {reason}")
        self._is_post_mortem = False

    def inspect(self, error: BaseException) -> None:
        """Opens the prompt in the project's last frame before the error."""
        self._is_post_mortem = True
        self.reset()
        try:
            self.interaction(None, error.__traceback__)
        finally:
            self._debugger.release(self._trial)

    def get_stack(self, f: FrameType | None, t: Any) -> tuple[list[tuple[FrameType, int]], int]:
        stack, index = super().get_stack(f, t)
        if self._is_post_mortem:
            files = [frame.f_code.co_filename for frame, _ in stack]
            index = max((depth for depth, file in enumerate(files) if not is_library(file)), default=index)
        return stack, index

    def stop_here(self, frame: FrameType) -> bool:
        if not super().stop_here(frame):
            return False
        if current_trial.get() is not self._trial:  # A step has gone past the end of the trial's code.
            self.set_continue()
            return False
        return True

    def interaction(self, frame: FrameType | None, traceback: Any) -> None:
        self._debugger.take(self._trial)
        if self._heading:
            self.message(f"{self._heading}\n`c` goes on, and `q` ends the run.")
            self._heading = ""
        with uncaptured():  # Otherwise `interact`, and a function that `p` calls, would print nothing.
            super().interaction(frame, traceback)

    def set_continue(self) -> None:
        super().set_continue()
        self._debugger.release(self._trial)

    def do_quit(self, arg: str) -> bool:
        """Ends the run. Its finished trials are kept for --resume."""
        self._debugger.stop.set()
        # The run ends this call meanwhile, so that it is not stored as an error.
        deadline = time.monotonic() + _SECONDS_TO_BE_ENDED
        while time.monotonic() < deadline:
            time.sleep(0.02)
        self.set_quit()
        return True

    do_q = do_exit = do_quit

    def do_EOF(self, arg: str) -> bool:
        """Ends the run, as `q` does. With no terminal, a forgotten `breakpoint()` is an error instead."""
        self.message("")
        if sys.stdin.isatty():
            return self.do_quit(arg)
        self.set_continue()
        if not self._is_post_mortem:
            raise CallError("it reached a `breakpoint()`, and there is no terminal to debug in")
        return True

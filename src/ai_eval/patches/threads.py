"""Carries the current trial into the threads that its code starts.

Python starts a thread with an empty context, where a trial's model calls and output would go unseen.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import Context, copy_context
from functools import partial
from typing import Any

from ai_eval.patches.scope import replace_attribute
from ai_eval.trial.state import current_trial


def carry_trial_into_threads(undo: ExitStack) -> None:
    """Wraps `Thread.start` and `ThreadPoolExecutor.submit` until `undo` is closed."""
    start = threading.Thread.start
    submit = ThreadPoolExecutor.submit

    def start_in_trial(thread: threading.Thread) -> None:
        if current_trial.get():
            vars(thread)["run"] = partial(copy_context().run, thread.run)
        start(thread)

    def submit_in_trial(
        pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        if not current_trial.get():
            return submit(pool, job, *args, **kwargs)
        # The job belongs to this trial, but a worker that the pool starts for it does not.
        return Context().run(submit, pool, partial(copy_context().run, job, *args, **kwargs))

    replace_attribute(undo, threading.Thread, "start", start_in_trial)
    replace_attribute(undo, ThreadPoolExecutor, "submit", submit_in_trial)

"""Python starts a thread with an empty context, where a trial's model calls and output would go unseen."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, copy_context
from functools import partial
from typing import Any

from ai_eval.trial.state import current_trial


@contextmanager
def threads_inherit_the_trial() -> Iterator[None]:
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_in_trial(thread: threading.Thread) -> None:
        if current_trial.get():
            vars(thread)["run"] = partial(copy_context().run, thread.run)
        start(thread)

    def submit_in_trial(
        pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        if not current_trial.get():
            return submit(pool, job, *args, **kwargs)
        # The job belongs to this trial, and a worker that the pool starts for it does not.
        return Context().run(submit, pool, partial(copy_context().run, job, *args, **kwargs))

    seams = [
        (threading.Thread, "start", start, start_in_trial),
        (ThreadPoolExecutor, "submit", submit, submit_in_trial),
    ]
    for owner, name, _, ours in seams:
        setattr(owner, name, ours)
    try:
        yield
    finally:
        for owner, name, original, ours in seams:
            if getattr(owner, name) is ours:  # else a tracer has wrapped ours meanwhile, and ours is harmless
                setattr(owner, name, original)

"""Carries the current trial into the threads that its code starts.

Python starts a thread with an empty context, where a trial's model calls and output would go unseen. A
thread that reads a queue which another trial has written to is a shared worker, and leaves its trial.
"""

import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import Context, copy_context
from functools import partial
from typing import Any

from ai_eval.patches.scope import replace_attribute
from ai_eval.trial.state import current_trial
from ai_eval.trial.unseen import leave_trial, started_thread

_FIRST_SENDER = "_ai_eval_first_sender"
_IS_SHARED = "_ai_eval_is_shared"


def carry_trial_into_threads(undo: ExitStack) -> None:
    """Wraps `Thread.start`, `ThreadPoolExecutor.submit` and the ends of `Queue` until `undo` is closed."""
    start = threading.Thread.start
    submit = ThreadPoolExecutor.submit

    def start_in_trial(thread: threading.Thread) -> None:
        if current_trial.get():
            vars(thread)["run"] = partial(_context_for(thread).run, thread.run)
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
    _watch_queues(undo)


def _context_for(thread: threading.Thread) -> Context:
    context = copy_context()
    context.run(started_thread.set, thread)
    return context


def _watch_queues(undo: ExitStack) -> None:
    # These two run under the queue's lock. `LifoQueue`, which holds urllib3's connections, has its own.
    put = queue.Queue._put
    get = queue.Queue._get

    def put_from_trial(jobs: Any, item: Any) -> None:
        trial = current_trial.get()
        if trial and vars(jobs).setdefault(_FIRST_SENDER, weakref.ref(trial))() is not trial:
            vars(jobs)[_IS_SHARED] = True
        put(jobs, item)

    def get_in_trial(jobs: Any) -> Any:
        first_sender = vars(jobs).get(_FIRST_SENDER)
        is_anothers = first_sender and (_IS_SHARED in vars(jobs) or first_sender() is not current_trial.get())
        if is_anothers and started_thread.get():
            leave_trial()
        return get(jobs)

    replace_attribute(undo, queue.Queue, "_put", put_from_trial)
    replace_attribute(undo, queue.Queue, "_get", get_in_trial)

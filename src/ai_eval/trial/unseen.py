"""Notes the model calls that a trial may have made unseen, so that it is not reported as making none.

A thread or task inherits the trial that started it. That is right until it works for another trial, as a
long-lived worker does. From then on its calls belong to no trial. Such a call has "escaped", and every
subject that is running at the time is a "suspect": the call may have been made for it.
"""

import threading
from contextvars import ContextVar
from dataclasses import dataclass

from msgspec import Struct, field

from ai_eval.core.unseen import Escape
from ai_eval.trial.spans import Span, Try
from ai_eval.trial.state import TrialState, current_trial

_THREAD_END_SECONDS = 0.2
"""How long a subject's thread gets to end after the subject, before it counts as a long-lived worker."""


@dataclass(slots=True, eq=False)
class EscapeSpan(Span):
    """A mark in a trial's trace, which says that a model call may be missing from it."""

    where: Escape


class _SubjectCall(Struct, eq=False):
    """One try at a subject that is the project's own code."""

    trial: TrialState
    current_try: Try
    has_returned: bool = False
    suspects_by_thread: dict[threading.Thread, set["_SubjectCall"]] = field(default_factory=dict)
    """For each thread that it started and that called a model, the subjects running at the time."""

    def note_escape(self, where: Escape) -> None:
        self.trial.spans.append(EscapeSpan(self.current_try, where))

    def end(self, timed_out: bool) -> None:
        """Ends the try, and marks every suspect of a thread that outlives it."""
        _running.discard(self)
        self.has_returned = not timed_out  # What a call does after its time limit is still its own.
        for thread, suspects in self.suspects_by_thread.copy().items():
            if len(suspects) > 1 and not timed_out:
                thread.join(_THREAD_END_SECONDS)
                if thread.is_alive():  # It is a worker, so its calls may have been any suspect's.
                    for suspect in suspects.copy():
                        suspect.note_escape(Escape.THREAD)


_running: set[_SubjectCall] = set()
_subject_call: ContextVar[_SubjectCall | None] = ContextVar("ai_eval_subject_call", default=None)
started_thread: ContextVar[threading.Thread | None] = ContextVar("ai_eval_started_thread", default=None)
"""The thread that a trial started, for the code that runs in it."""


def watch_for_escapes() -> None:
    """Makes the current try a suspect for every model call that belongs to no trial, until it ends."""
    if trial := current_trial.get():
        call = _SubjectCall(trial, trial.current_try)
        _subject_call.set(call)
        _running.add(call)
        call.current_try.on_end.append(call.end)


def forget_subjects() -> None:
    """Forgets the tries that never ended, as their run was cut off."""
    _running.clear()


def leave_trial() -> None:
    """Takes the running thread or task out of the trial that started it, for good."""
    current_trial.set(None)
    _subject_call.set(None)


def calling_trial() -> TrialState | None:
    """Returns the trial that a model call made here would belong to, if any.

    A thread or task whose subject has already returned leaves its trial here.
    """
    call = _subject_call.get()
    if call and call.has_returned:
        leave_trial()
    return current_trial.get()


def is_any_subject_running() -> bool:
    return bool(_running)


def may_concern_a_trial() -> bool:
    """Returns whether a request made here is a trial's, or could have escaped from one."""
    return current_trial.get() is not None or is_any_subject_running()


def note_model_call() -> None:
    """Notes that a model call is made here, in a trial or outside any trial."""
    if current_trial.get() is None:
        for suspect in _running.copy():
            suspect.note_escape(Escape.THREAD)
    elif (call := _subject_call.get()) and (thread := started_thread.get()):
        call.suspects_by_thread.setdefault(thread, set()).update(_running.copy())


def note_child_process() -> None:
    """Notes that the current subject has handed work to another process."""
    if call := _subject_call.get():
        call.note_escape(Escape.PROCESS)

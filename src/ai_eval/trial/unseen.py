"""Notes the model calls that a trial may have made without our seeing them, so that none is taken for zero.

A thread or task inherits the trial that started it. That is right until it works for another trial, as a
long-lived worker does. From then on its calls are nobody's, and each subject that is running may own them.
"""

import threading
from contextvars import ContextVar
from dataclasses import dataclass, field

from ai_eval.core.unseen import Escape
from ai_eval.trial.spans import Span, Try
from ai_eval.trial.state import TrialState, current_trial

_SECONDS_TO_END = 0.2


@dataclass(slots=True, eq=False)
class EscapeSpan(Span):
    """A sign that a model call may have been made which has no span."""

    where: Escape


@dataclass(eq=False)
class _SubjectCall:
    """One try at a subject that is the project's own code."""

    trial: TrialState
    during: Try
    has_returned: bool = False
    busy_threads: dict[threading.Thread, set["_SubjectCall"]] = field(default_factory=dict)
    """Its threads that called a model, each with the subjects that were running at the time."""

    def note(self, where: Escape) -> None:
        self.trial.spans.append(EscapeSpan(self.during, where))

    def end(self, timed_out: bool) -> None:
        _running.discard(self)
        self.has_returned = not timed_out  # What a call does after its time limit is still its own.
        for thread, suspects in self.busy_threads.copy().items():
            if len(suspects) > 1 and not timed_out:
                thread.join(_SECONDS_TO_END)
                if thread.is_alive():  # It is a worker, so its calls may have been any suspect's.
                    for suspect in suspects.copy():
                        suspect.note(Escape.THREAD)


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
        call.during.on_end.append(call.end)


def forget_subjects() -> None:
    """Forgets the tries that never ended, as their run was cut off."""
    _running.clear()


def leave_trial() -> None:
    """Takes the running thread or task out of the trial that started it, for good."""
    current_trial.set(None)
    _subject_call.set(None)


def calling_trial() -> TrialState | None:
    """Returns the trial that a model call made here would belong to, if any."""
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
    """Notes that a model call is made here, in a trial or outside all."""
    if current_trial.get() is None:
        for suspect in _running.copy():
            suspect.note(Escape.THREAD)
    elif (call := _subject_call.get()) and (thread := started_thread.get()):
        call.busy_threads.setdefault(thread, set()).update(_running.copy())


def note_child_process() -> None:
    """Notes that the current subject has handed work to another process."""
    if call := _subject_call.get():
        call.note(Escape.PROCESS)

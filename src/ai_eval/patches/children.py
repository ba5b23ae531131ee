"""Notes when a subject hands work to a child process, where we would see no model call."""

import functools
import os
import sys
from contextlib import ExitStack
from typing import Any

from ai_eval.fingerprint.libraries import is_library
from ai_eval.patches.imports import Patch, patch_when_imported
from ai_eval.patches.scope import replace_attribute
from ai_eval.trial.state import current_trial
from ai_eval.trial.unseen import note_child_process

# For each module: a class, and its method that starts a process or gives one work.
_WAYS_TO_A_CHILD = {
    "subprocess": ("Popen", "__init__"),
    "multiprocessing.process": ("BaseProcess", "start"),
    "multiprocessing.pool": ("Pool", "_check_running"),  # Each method that takes work calls this.
    "concurrent.futures.process": ("ProcessPoolExecutor", "submit"),
}
_PLUMBING = ("subprocess", "asyncio", "multiprocessing", "concurrent", "os")


def watch_for_children(undo: ExitStack) -> None:
    """Wraps the ways to a child process until `undo` is closed."""
    _wrap(undo, os, "system")
    patch_when_imported(undo, {module: _patch_for(*way) for module, way in _WAYS_TO_A_CHILD.items()})


def _patch_for(class_name: str, method: str) -> Patch:
    return lambda undo, module: _wrap(undo, getattr(module, class_name), method)


def _wrap(undo: ExitStack, owner: Any, name: str) -> None:
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def wrapper(*positional: Any, **named: Any) -> Any:
        is_thread_pool = bool(positional) and type(positional[0]).__name__ == "ThreadPool"
        if current_trial.get() and not is_thread_pool and _is_called_by_the_project():
            note_child_process()
        return original(*positional, **named)

    replace_attribute(undo, owner, name, wrapper)


def _is_called_by_the_project() -> bool:
    """Returns False for a library's chores: OpenAI's SDK runs `uname`, and Google's runs `gcloud`."""
    frame = sys._getframe(2)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in _PLUMBING:
        frame = frame.f_back
    return not is_library(frame.f_code.co_filename)

"""The patches that are in place while trials run. A new source of spans is added to `_apply`."""

import importlib
import sys
import threading
from contextlib import AbstractContextManager, ExitStack

from ai_eval.patches.children import watch_for_children
from ai_eval.patches.output import capture_output
from ai_eval.patches.scope import SharedPatch
from ai_eval.patches.threads import carry_trial_into_threads
from ai_eval.trial.unseen import forget_subjects


def trial_patches() -> AbstractContextManager[None]:
    """Lets trials see their own output, threads and model calls, for the length of a `with` block."""
    return _patch


def _apply(undo: ExitStack) -> None:
    from ai_eval.patches.wire.seams import watch_the_wire  # `--check` has no need of it.

    capture_output(undo)
    carry_trial_into_threads(undo)
    watch_for_children(undo)
    undo.callback(forget_subjects)
    watch_the_wire(undo)
    undo.enter_context(langchain_patch)


class _LangChainPatch:
    """Patches LangChain once the project has imported it, which may be in the middle of a run."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._undo: ExitStack | None = None
        self._is_applied = False

    def __enter__(self) -> None:
        self._undo = ExitStack()
        self.apply_if_imported()

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            assert self._undo
            self._undo.close()
            self._undo = None
            self._is_applied = False

    def import_now(self) -> None:
        """Imports LangChain, for a run that must see a call even if the project imports it only then."""
        importlib.import_module("ai_eval.patches.langchain")

    def apply_if_imported(self) -> None:
        if self._is_applied or "langchain_core" not in sys.modules:
            return
        from ai_eval.patches.langchain import patch_langchain

        with self._lock:
            if self._undo is not None and not self._is_applied:
                patch_langchain(self._undo)
                self._is_applied = True


langchain_patch = _LangChainPatch()
_patch = SharedPatch(_apply)

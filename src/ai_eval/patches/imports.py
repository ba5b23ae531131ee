"""Applies a patch to a library only once the project has imported it, which may be within a trial."""

import importlib
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Patch = Callable[[ExitStack, Any], None]
"""Changes the module that it is given, and puts what undoes that on the stack."""


def patch_when_imported(undo: ExitStack, patches: Mapping[str, Patch]) -> None:
    """Patches each named module now if it is imported, or else at the end of its import."""
    finder = _PatchingFinder(patches)
    sys.meta_path.insert(0, finder)
    undo.callback(finder.close)
    for name in patches:
        if sys.modules.get(name):
            finder.apply(name, importlib.import_module(name))  # It waits for another thread's import.


class _PatchingFinder:
    """Finds a module as Python would, and has it patched before its importer gets it."""

    def __init__(self, patches: Mapping[str, Patch]) -> None:
        self._waiting = dict(patches)
        self._undo = ExitStack()
        self._lock = threading.Lock()
        self._searching = threading.local()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Tracing libraries have finders like this one, which ask all the others in turn.
        if name not in self._waiting or getattr(self._searching, "name", None) == name:
            return None
        self._searching.name = name
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._searching.name = None
        if spec and spec.loader:
            loader: Any = _PatchingLoader(spec, self)
            spec.loader = loader
        return spec

    def apply(self, name: str, module: ModuleType) -> None:
        with self._lock:
            if patch := self._waiting.pop(name, None):
                patch(self._undo, module)

    def close(self) -> None:
        with self._lock:
            self._waiting.clear()
            self._undo.close()
        if self in sys.meta_path:
            sys.meta_path.remove(self)


class _PatchingLoader:
    """Stands in for a module's loader until the module is run."""

    def __init__(self, spec: ModuleSpec, finder: _PatchingFinder) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._finder = finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._finder.apply(self._spec.name, module)

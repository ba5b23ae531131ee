"""Changes to `sys.path` and `sys.modules` that let a project's code be imported.

Make them inside `project_imports()`, and stay there while that code runs: it may import more at any time.
"""

import sys
from collections.abc import Collection
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from types import ModuleType

from ai_eval.patches.scope import SharedPatch

_added_folders: set[str] = set()
_registered_modules: set[str] = set()


def project_imports() -> AbstractContextManager[None]:
    """Takes away, on leaving, the folders and modules that this file's functions added.

    What the project's code imported for itself stays imported, as many libraries can't be loaded twice.
    """
    return _patch


def add_to_path(folder: Path) -> None:
    """Puts the folder first on `sys.path`."""
    entry = str(folder)
    if entry in sys.path:
        sys.path.remove(entry)
    else:
        _added_folders.add(entry)
    sys.path.insert(0, entry)


def project_may_hide(names: Collection[str]) -> bool:
    """Returns whether a folder that `add_to_path` added may hold a module with one of these names."""
    entries = (entry for folder in list(_added_folders) for entry in Path(folder).glob("*"))
    return any(entry.stem in names for entry in entries)


def register_module(module: ModuleType) -> None:
    """Lists a module that we built in `sys.modules`, where dataclasses and pickle look it up by name."""
    sys.modules[module.__name__] = module
    _registered_modules.add(module.__name__)


class Siblings:
    """Lets a module import the files beside it, also when another module's folder has one of that name."""

    def __init__(self) -> None:
        self._folders: list[Path] = []

    def enter(self, folder: Path) -> None:
        """Makes this folder's files the ones that `import` finds from now on."""
        other_folders = [known for known in self._folders if known != folder]
        if other_folders:
            for entry in folder.iterdir():
                if entry.suffix == ".py" or (entry / "__init__.py").exists():
                    _forget_if_imported_from(entry.stem, other_folders)
        self._folders = [*other_folders, folder]
        add_to_path(folder)


def _forget_if_imported_from(name: str, folders: list[Path]) -> None:
    file = getattr(sys.modules.get(name), "__file__", None)
    if not file:
        return
    if any(Path(file) in (folder / f"{name}.py", folder / name / "__init__.py") for folder in folders):
        for loaded in list(sys.modules):
            if loaded.partition(".")[0] == name:
                del sys.modules[loaded]


def _undo_on_leaving(undo: ExitStack) -> None:
    undo.callback(_remove_additions, list(sys.path))


def _remove_additions(original_path: list[str]) -> None:
    # Entries that the project's own code added stay, and those that `add_to_path` moved go back in order.
    kept = [entry for entry in sys.path if entry in original_path or entry not in _added_folders]
    added_by_project = [entry for entry in kept if entry not in original_path]
    sys.path[:] = added_by_project + [entry for entry in original_path if entry in kept]
    for name in _registered_modules:
        sys.modules.pop(name, None)
    _added_folders.clear()
    _registered_modules.clear()


_patch = SharedPatch(_undo_on_leaving)

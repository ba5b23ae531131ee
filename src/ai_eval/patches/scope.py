"""The two tools that patches are built with: a scope that runs share, and an attribute that is put back."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

_ABSENT = object()


class SharedPatch:
    """A context manager for a patch that runs may need at the same time, in one process.

    The first run to enter applies the patch, and the last one to leave undoes it. `apply` makes the
    changes, and puts what undoes each on the stack that it is given.
    """

    def __init__(self, apply: Callable[[ExitStack], None]) -> None:
        self._apply = apply
        self._lock = threading.RLock()  # A generator that holds a patch may be collected at any moment.
        self._undo = ExitStack()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                with ExitStack() as undo:  # A patch that fails halfway is undone at once.
                    self._apply(undo)
                    self._undo = undo.pop_all()
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._undo.close()


def replace_attribute(undo: ExitStack, owner: Any, name: str, replacement: Any) -> None:
    """Sets an attribute of a class or module until `undo` is closed.

    If another library has wrapped the replacement by then, both stay. So a replacement must do nothing of
    its own outside a trial.
    """
    original = vars(owner).get(name, _ABSENT)

    def restore() -> None:
        if vars(owner).get(name) is not replacement:
            return
        if original is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, original)

    setattr(owner, name, replacement)
    undo.callback(restore)

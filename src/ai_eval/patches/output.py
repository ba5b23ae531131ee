"""Sends what a trial prints or logs to that trial, and lets everything else through."""

import io
import logging
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

from ai_eval.patches.threads import threads_inherit_the_trial
from ai_eval.trial.state import current_trial

_FORMAT = logging.Formatter("%(levelname)s %(name)s: %(message)s")
_HTTP_LOGGERS = ("httpx", "httpcore")  # they log every request of a provider's SDK


class _Stream:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str | bytes) -> int:
        if (trial := current_trial.get()) is None:
            return int(self._stream.write(text) or 0)
        trial.log(text if isinstance(text, str) else bytes(text).decode(errors="replace"))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        if current_trial.get() is None:
            self._stream.flush()

    def isatty(self) -> bool:
        return current_trial.get() is None and bool(self._stream.isatty())

    @property
    def buffer(self) -> "_Stream":
        return _Stream(self._stream.buffer)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _divert(record: logging.LogRecord) -> bool:
    """A filter for console handlers: a trial's record goes to its log, once."""
    if (trial := current_trial.get()) is None:
        return True
    is_chatter = record.levelno < logging.WARNING and record.name.startswith(_HTTP_LOGGERS)
    if not is_chatter and not hasattr(record, "kept_by_ai_eval"):
        record.kept_by_ai_eval = True
        try:
            trial.log(_FORMAT.format(record) + "\n")
        except (TypeError, ValueError):  # a bad format string, which logging never lets fail its caller
            trial.log(f"{record.levelname} {record.name}: {record.msg} {record.args}\n")
    return False


def _console_handlers() -> Iterator[logging.Handler]:
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):
            if isinstance(handler, logging.StreamHandler) and not isinstance(handler, logging.FileHandler):
                yield handler


def _install(undo: ExitStack) -> None:
    root = logging.root
    # Having a handler turns off Python's last resort, so ours stands in for it.
    ours: logging.StreamHandler[TextIO] = logging.StreamHandler(
        io.StringIO() if root.handlers else sys.stderr
    )
    root.addHandler(ours)
    undo.callback(root.removeHandler, ours)
    for handler in _console_handlers():
        handler.addFilter(_divert)
        undo.callback(handler.removeFilter, _divert)
    ours.addFilter(lambda record: record.levelno >= logging.WARNING)
    if root.level > logging.INFO:
        undo.callback(root.setLevel, root.level)
        root.setLevel(logging.INFO)
    undo.enter_context(threads_inherit_the_trial())
    for name in ("stdout", "stderr"):
        undo.callback(setattr, sys, name, getattr(sys, name))
        setattr(sys, name, _Stream(getattr(sys, name)))


_lock = threading.Lock()
_undo = ExitStack()
_users = 0


@contextmanager
def captured() -> Iterator[None]:
    """Runs may overlap in one process, so the first one in installs and the last one out restores."""
    global _users
    with _lock:
        if _users == 0:
            _install(_undo)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _undo.close()

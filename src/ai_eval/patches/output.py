"""Sends what a trial prints or logs to that trial, and lets everything else through."""

import io
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

from ai_eval.patches.echo import log_and_echo
from ai_eval.trial.state import TrialState, current_trial

_FORMAT = logging.Formatter("%(levelname)s %(name)s: %(message)s")
_HTTP_LOGGERS = ("httpx", "httpcore")  # They log every request of a provider's SDK.
_is_uncaptured = ContextVar("is_uncaptured", default=False)


@contextmanager
def uncaptured() -> Iterator[None]:
    """Lets through what the current trial prints, while other trials are still captured."""
    token = _is_uncaptured.set(True)
    try:
        yield
    finally:
        _is_uncaptured.reset(token)


def _capturing_trial() -> TrialState | None:
    return None if _is_uncaptured.get() else current_trial.get()


class _TrialStream:
    """Stands in for stdout or stderr. What a trial writes to it goes to that trial's log."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str | bytes) -> int:
        if (trial := _capturing_trial()) is None:
            return int(self._stream.write(text) or 0)
        log_and_echo(trial, text if isinstance(text, str) else bytes(text).decode(errors="replace"))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        if _capturing_trial() is None:
            self._stream.flush()

    def isatty(self) -> bool:
        return _capturing_trial() is None and bool(self._stream.isatty())

    @property
    def buffer(self) -> "_TrialStream":
        return _TrialStream(self._stream.buffer)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _divert_to_trial(record: logging.LogRecord) -> bool:
    """Filters a console handler. A trial's record goes to the trial's log, once, and not to the console."""
    if (trial := current_trial.get()) is None:
        return True
    is_http_noise = record.levelno < logging.WARNING and record.name.startswith(_HTTP_LOGGERS)
    if not is_http_noise and not hasattr(record, "kept_by_ai_eval"):
        record.kept_by_ai_eval = True
        try:
            log_and_echo(trial, _FORMAT.format(record) + "\n")
        except (TypeError, ValueError):  # Logging never lets a bad format string fail its caller.
            log_and_echo(trial, f"{record.levelname} {record.name}: {record.msg} {record.args}\n")
    return False


def _console_handlers() -> Iterator[logging.Handler]:
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):
            if isinstance(handler, logging.StreamHandler) and not isinstance(handler, logging.FileHandler):
                yield handler


def capture_output(undo: ExitStack) -> None:
    """Diverts stdout, stderr and the console's log handlers until `undo` is closed."""
    root = logging.root
    # Having a handler turns off Python's last resort, so this one stands in for it.
    fallback: logging.StreamHandler[TextIO] = logging.StreamHandler(
        io.StringIO() if root.handlers else sys.stderr
    )
    root.addHandler(fallback)
    undo.callback(root.removeHandler, fallback)
    for handler in _console_handlers():
        handler.addFilter(_divert_to_trial)
        undo.callback(handler.removeFilter, _divert_to_trial)
    fallback.addFilter(lambda record: record.levelno >= logging.WARNING)
    if root.level > logging.INFO:
        undo.callback(root.setLevel, root.level)
        root.setLevel(logging.INFO)
    for name in ("stdout", "stderr"):
        undo.callback(setattr, sys, name, getattr(sys, name))
        setattr(sys, name, _TrialStream(getattr(sys, name)))

"""Writes what the GitHub Actions runner reads: workflow commands, step outputs and the job summary."""

import os
import re
import secrets
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from ai_eval.util.errors import EvalError, Problem

# The runner discards the whole summary if it is over 1 MiB.
SUMMARY_LIMIT = 1_000_000
_MAX_ANNOTATIONS_PER_LEVEL = 10
_MESSAGE_LIMIT = 2000

Level = Literal["error", "warning", "notice"]


@dataclass(frozen=True)
class Annotation:
    """A message that GitHub shows on the workflow run's page, and on a line of a file if it names one."""

    level: Level
    message: str
    file: str | None = None
    line: int | None = None

    def command(self) -> str:
        """Returns the workflow command that creates this annotation."""
        properties = []
        if self.file:
            properties.append(f"file={_escape_property(self.file)}")
            if self.line:
                properties.append(f"line={self.line}")
        properties.append("title=AI eval")
        message = _escape_message(self.message[:_MESSAGE_LIMIT])
        return f"::{self.level} {','.join(properties)}::{message}"


def _escape_message(text: str) -> str:
    """Escapes text so that it can neither end its workflow command nor start another, such as `##[error]`."""
    text = text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A").replace("##[", "## [")
    return re.sub("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", " ", text)


def _escape_property(text: str) -> str:
    return _escape_message(text).replace(":", "%3A").replace(",", "%2C")


@contextmanager
def commands_stopped() -> Iterator[list[Annotation]]:
    """Makes the runner ignore workflow commands in the log, where a model's output could forge them.

    Yields a list for annotations, which are sent after the block. Unless the block raises, they are the last
    thing that this process prints.
    """
    token = secrets.token_hex(16)
    annotations: list[Annotation] = []
    # Write to a copy of standard output, because project code may replace sys.stdout.
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as log:
        print(f"::stop-commands::{token}", file=log, flush=True)
        try:
            yield annotations
            _silence_standard_streams()
        finally:
            # The empty first line ends any line that the block left unfinished.
            lines = ["", f"::{token}::"]
            for level in get_args(Level):
                at_level = [annotation for annotation in annotations if annotation.level == level]
                lines += [annotation.command() for annotation in at_level[:_MAX_ANNOTATIONS_PER_LEVEL]]
            print("\n".join(lines), file=log)


def _silence_standard_streams() -> None:
    """Discards all later output, since an exit handler or a timed-out call could still print a command."""
    null_device = os.open(os.devnull, os.O_WRONLY)
    for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
        stream.flush()
        os.dup2(null_device, descriptor)


def set_outputs(file: Path | None, outputs: Mapping[str, str]) -> None:
    """Appends the step's outputs to the runner's file. A value can't guess the delimiter that ends it."""
    delimiter = secrets.token_hex(16)
    _append(file, "".join(f"{name}<<{delimiter}\n{value}\n{delimiter}\n" for name, value in outputs.items()))


def write_summary(file: Path | None, markdown: str) -> None:
    _append(file, markdown + "\n")


def _append(file: Path | None, text: str) -> None:
    if file is None:
        return
    try:
        with file.open("ab") as stream:
            stream.write(text.encode(errors="replace"))
    except OSError as error:
        raise EvalError(Problem(f"can't be written: {error.strerror}", str(file))) from None

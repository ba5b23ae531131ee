"""Speaking to the runner: workflow commands, outputs and the job summary."""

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

# The runner drops a summary of over 1 MiB whole.
SUMMARY_LIMIT = 1_000_000
_SHOWN_OF_EACH_LEVEL = 10
_MESSAGE_LIMIT = 2000

Level = Literal["error", "warning", "notice"]


@dataclass(frozen=True)
class Annotation:
    level: Level
    message: str
    file: str | None = None
    line: int | None = None

    def command(self) -> str:
        place = {"file": self.file, "line": self.line} if self.file else {}
        properties = {**place, "title": "AI eval"}
        listed = ",".join(f"{key}={_property(str(value))}" for key, value in properties.items() if value)
        return f"::{self.level} {listed}::{_data(self.message[:_MESSAGE_LIMIT])}"


def _data(text: str) -> str:
    text = text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A").replace("##[", "## [")
    return re.sub("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", " ", text)


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


@contextmanager
def commands_stopped() -> Iterator[list[Annotation]]:
    """Inside, the runner obeys nothing in the log. The annotations gathered are sent afterwards.

    Unless the block raises, they are the last that this process prints.
    """
    token = secrets.token_hex(16)
    annotations: list[Annotation] = []
    # A copy, because project code may replace sys.stdout.
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as log:
        print(f"::stop-commands::{token}", file=log, flush=True)
        try:
            yield annotations
            _silence_standard_streams()
        finally:
            # The first line end closes whatever line was left open.
            lines = ["", f"::{token}::"]
            for level in get_args(Level):
                of_level = [each for each in annotations if each.level == level]
                lines += [each.command() for each in of_level[:_SHOWN_OF_EACH_LEVEL]]
            print("\n".join(lines), file=log)


def _silence_standard_streams() -> None:
    """An exit handler, or a call that timed out, could still print a model's words for the runner to obey."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
        stream.flush()
        os.dup2(nowhere, descriptor)


def set_outputs(file: Path | None, outputs: Mapping[str, str]) -> None:
    end = secrets.token_hex(16)
    _append(file, "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items()))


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

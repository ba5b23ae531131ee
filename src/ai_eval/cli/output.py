"""Standard output and error. A reader that goes away, as `head` does, never changes the verdict."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ai_eval.core.run import Run
from ai_eval.report.words import for_log
from ai_eval.util.errors import Problem
from ai_eval.util.secrets import Masker
from ai_eval.util.values import pluralize

if TYPE_CHECKING:
    from ai_eval.report.panels import Panel


@contextmanager
def writing() -> Iterator[None]:
    """Flushes standard output on leaving, and discards all further output if its reader has gone."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say(text: str) -> None:
    with writing():
        print(for_log(text))


def warn(text: str) -> None:
    """Prints to standard error, with secrets masked."""
    with writing():
        print(for_log(Masker(os.environ)(text)), file=sys.stderr)


def print_problems(problems: Sequence[Problem]) -> None:
    for problem in problems:
        warn(f"error: {problem}")
    if len(problems) > 1:
        warn(f"{pluralize(len(problems), 'problem')}.")


def print_run(run: Run) -> None:
    from ai_eval.report.terminal import console_on, print_report

    console = console_on(sys.stdout)
    with console.capture() as report:
        print_report(run, console)
    with writing():
        sys.stdout.write(report.get())


def print_panels(panels: Iterable["Panel"]) -> None:
    from ai_eval.report import terminal

    console = terminal.console_on(sys.stdout)
    with console.capture() as text:
        terminal.print_panels(panels, console)
    with writing():
        sys.stdout.write(text.get())

"""The files that a run can be written as. Each is a flag of `run` and a format of `export`.

A format's module is imported when it is first used, since every command reads this table as it starts.
"""

from collections.abc import Callable, Iterable
from itertools import chain

from ai_eval.core.run import Run, run_pieces


def _markdown(run: Run) -> Iterable[bytes]:
    from ai_eval.report.markdown import render_markdown

    return [render_markdown(run).encode()]


def _html(run: Run) -> Iterable[bytes]:
    from ai_eval.report.page import html_pieces

    return map(str.encode, html_pieces(run))


def _junit(run: Run) -> Iterable[bytes]:
    from ai_eval.report.junit import render_junit

    return [render_junit(run)]


def _csv(run: Run) -> Iterable[bytes]:
    from ai_eval.report.spreadsheet import csv_pieces

    return csv_pieces(run)


FORMATS: dict[str, tuple[str, Callable[[Run], Iterable[bytes]]]] = {
    "json": ("the run document", lambda run: chain(run_pieces(run), [b"\n"])),
    "markdown": ("the report as it is posted on a PR", _markdown),
    "html": ("one page with the report, a chart and every case", _html),
    "junit": ("JUnit XML, for a CI system's list of tests", _junit),
    "csv": ("every grade of every trial, for a spreadsheet", _csv),
}
"""Each format's description, and the function that gives a run in it, in pieces."""

"""The files that a run can be written as. Each is a flag of `run` and a format of `export`.

A format's module is imported when it is first used, since every command reads this table as it starts.
"""

from collections.abc import Callable

from ai_eval.core.run import Run, encode_run


def _markdown(run: Run) -> bytes:
    from ai_eval.report.markdown import render_markdown

    return render_markdown(run).encode()


def _html(run: Run) -> bytes:
    from ai_eval.report.page import render_html

    return render_html(run).encode()


def _junit(run: Run) -> bytes:
    from ai_eval.report.junit import render_junit

    return render_junit(run)


def _csv(run: Run) -> bytes:
    from ai_eval.report.spreadsheet import render_csv

    return render_csv(run)


FORMATS: dict[str, tuple[str, Callable[[Run], bytes]]] = {
    "json": ("the run document", lambda run: encode_run(run) + b"\n"),
    "markdown": ("the report as it is posted on a PR", _markdown),
    "html": ("one page with the report, a chart and every case", _html),
    "junit": ("JUnit XML, for a CI system's list of tests", _junit),
    "csv": ("every grade of every trial, for a spreadsheet", _csv),
}
"""Each format's description, and the function that writes a run in it."""

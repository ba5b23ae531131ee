"""The files that a run can be written as. Each is a flag of `run` and a format of `export`."""

from collections.abc import Callable

from ai_eval.core.run import Run, encode_run


def _markdown(run: Run) -> bytes:
    from ai_eval.report.markdown import render_markdown

    return render_markdown(run).encode()


FORMATS: dict[str, tuple[str, Callable[[Run], bytes]]] = {
    "json": ("the run document", lambda run: encode_run(run) + b"\n"),
    "markdown": ("the report as it is posted on a PR", _markdown),
}

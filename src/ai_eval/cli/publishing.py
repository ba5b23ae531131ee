"""Sends a run to the terminal, the files that were asked for, and Braintrust."""

import os
from pathlib import Path

from ai_eval.cli.options import RunOptions
from ai_eval.cli.output import print_run, warn
from ai_eval.core.run import Run
from ai_eval.loading.env_file import read_env_file
from ai_eval.loading.project import open_project
from ai_eval.report.formats import FORMATS
from ai_eval.util.errors import EvalError
from ai_eval.util.files import write_file


def publish(run: Run, options: RunOptions, *, is_new: bool = True) -> None:
    """Prints and writes the run. The config's Braintrust project gets only new, whole runs."""
    print_run(run)
    for name, file in options.files.items():
        write_file(file, FORMATS[name][1](run))
    is_whole = run.finished and not run.selection.shard and not run.controls
    if options.braintrust or (is_new and is_whole):
        send_to_braintrust(run, options.braintrust)


def send_to_braintrust(run: Run, project: str | None) -> bool:
    """Sends the run to `project`, or to the config's if it has one. A failure warns, and returns False."""
    try:
        local_project = open_project(Path.cwd(), os.environ)
        environ = {**read_env_file(local_project), **os.environ}
    except EvalError as error:
        warn(f"warning: Braintrust: its settings can't be read: {error}")
        return False
    settings = local_project.settings.braintrust
    project = project or settings.project
    if not project:
        return True
    from ai_eval.exports.braintrust import send

    outcome = send(run, project, settings, environ)
    for warning in outcome.warnings:
        warn(f"warning: Braintrust: {warning}")
    if outcome.url:
        warn(f"Braintrust: {outcome.url}")
    return not outcome.warnings

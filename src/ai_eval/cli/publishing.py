"""Where a finished run goes: the terminal, the files that were asked for, and Braintrust."""

import os
from pathlib import Path

from ai_eval.cli.options import RunOptions
from ai_eval.cli.output import print_run, warn
from ai_eval.core.run import Run
from ai_eval.loading.project import open_project
from ai_eval.report.formats import FORMATS
from ai_eval.util.errors import EvalError
from ai_eval.util.files import write_file


def publish(run: Run, options: RunOptions, *, is_new: bool = True) -> None:
    """The config's Braintrust project gets only new runs, and only whole ones."""
    print_run(run)
    for name, file in options.files.items():
        write_file(file, FORMATS[name][1](run))
    if options.braintrust or (is_new and run.finished and not run.selection.shard and not run.controls):
        send_to_braintrust(run, options.braintrust)


def send_to_braintrust(run: Run, project: str | None) -> bool:
    """To `project`, else to the config's if it names one. What goes wrong is a warning, and gives False."""
    try:
        settings = open_project(Path.cwd(), os.environ).settings.braintrust
    except EvalError as error:
        warn(f"warning: Braintrust: its settings can't be read: {error}")
        return False
    if not (project := project or settings.project):
        return True
    from ai_eval.exports.braintrust import send

    outcome = send(run, project, settings, os.environ)
    for warning in outcome.warnings:
        warn(f"warning: Braintrust: {warning}")
    if outcome.url:
        warn(f"Braintrust: {outcome.url}")
    return not outcome.warnings

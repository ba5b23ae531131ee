"""Where a finished run goes: the terminal, and the files that were asked for."""

from ai_eval.cli.options import RunOptions
from ai_eval.cli.output import print_run
from ai_eval.core.run import Run, write_file
from ai_eval.report.formats import FORMATS


def publish(run: Run, options: RunOptions) -> None:
    print_run(run)
    for name, file in options.files.items():
        write_file(file, FORMATS[name][1](run))

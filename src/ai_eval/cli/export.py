"""`ai-eval export` writes a run in another format."""

import os
import sys
from pathlib import Path

from ai_eval.cli.best_files import write_best_files
from ai_eval.cli.history import find_run
from ai_eval.cli.options import RUN_HELP, Parser
from ai_eval.cli.output import writing
from ai_eval.cli.publishing import send_to_braintrust
from ai_eval.core.run import Run
from ai_eval.loading.project import open_project
from ai_eval.report.formats import FORMATS
from ai_eval.report.paths import best_steps
from ai_eval.store.folder import archive_folder, data_folder
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.files import write_file
from ai_eval.workdirs.archive import WorkdirArchive

_BEST_STEPS = "best-steps"


def main(argv: list[str]) -> int:
    parser = Parser("export", "Write a run to standard output or to a file, or send it to Braintrust.")
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument(
        "--format", choices=[*FORMATS, _BEST_STEPS], help=f"default: json; {_BEST_STEPS} is JSON Lines"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE")
    parser.add_argument(
        "--braintrust", metavar="PROJECT", help="send it to this project; exit 1 if that fails"
    )
    parser.add_argument(
        "--best-files", type=Path, metavar="FOLDER", help="write the files of each case's best step"
    )
    parser.add_argument("--metric", metavar="KEY", help="the metric by which --best-files picks the step")
    arguments = parser.parse_args(argv)
    if arguments.best_files and (arguments.format or arguments.output or arguments.braintrust):
        parser.error("--best-files takes no other option but --metric")
    if arguments.metric and not arguments.best_files:
        parser.error("--metric needs --best-files")
    run = find_run(arguments.run)
    if arguments.best_files:
        archive = WorkdirArchive(archive_folder(data_folder(open_project(Path.cwd(), os.environ).root)))
        return 0 if write_best_files(run, arguments.best_files, arguments.metric, archive) else 1
    render = _best_steps if arguments.format == _BEST_STEPS else FORMATS[arguments.format or "json"][1]
    if arguments.output:
        write_file(arguments.output, render(run))
    elif arguments.format or not arguments.braintrust:
        with writing():
            sys.stdout.buffer.writelines(render(run))
    if arguments.braintrust and not send_to_braintrust(run, arguments.braintrust):
        return 1
    return 0


def _best_steps(run: Run) -> list[bytes]:
    if run.private or not (lines := best_steps(run)):
        fix = "It needs a subject that reports steps, and an evaluator with `each_step: true`."
        raise EvalError(Problem(f"run {run.id} holds no graded step", fix=fix))
    return [lines]

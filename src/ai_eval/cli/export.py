"""`ai-eval export` writes a run in another format."""

import sys
from pathlib import Path

from ai_eval.cli.history import find_run
from ai_eval.cli.options import RUN_HELP, Parser
from ai_eval.cli.output import writing
from ai_eval.cli.publishing import send_to_braintrust
from ai_eval.core.run import Run
from ai_eval.report.formats import FORMATS
from ai_eval.report.paths import best_steps
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.files import write_file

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
    arguments = parser.parse_args(argv)
    run = find_run(arguments.run)
    render = _best_steps if arguments.format == _BEST_STEPS else FORMATS[arguments.format or "json"][1]
    if arguments.output:
        write_file(arguments.output, render(run))
    elif arguments.format or not arguments.braintrust:
        with writing():
            sys.stdout.buffer.write(render(run))
    if arguments.braintrust and not send_to_braintrust(run, arguments.braintrust):
        return 1
    return 0


def _best_steps(run: Run) -> bytes:
    if run.private or not (lines := best_steps(run)):
        fix = "It needs a subject that reports steps, and an evaluator with `each_step: true`."
        raise EvalError(Problem(f"run {run.id} holds no graded step", fix=fix))
    return lines

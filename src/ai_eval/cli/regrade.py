"""`ai-eval regrade` grades a stored run's outputs again."""

from ai_eval.cli.history import find_run
from ai_eval.cli.options import RUN_HELP, Parser, RunOptions, add_pace_arguments, add_verdict_arguments
from ai_eval.cli.run import run_command


def main(argv: list[str]) -> int:
    parser = Parser(
        "regrade", "Grade a run's outputs with today's evaluators, as a new run. No subject is called."
    )
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument(
        "--resume",
        dest="resume_latest",
        action="store_true",
        help="finish an interrupted regrade of that run",
    )
    add_pace_arguments(parser.add_argument_group("how to run it"))
    add_verdict_arguments(parser)
    arguments = parser.parse_args(argv)
    source = find_run(arguments.run)
    if (
        arguments.resume_latest and source.source and not source.finished
    ):  # `latest` is now the regrade itself
        source = find_run(source.source)
    return run_command(RunOptions.from_arguments(arguments, regrade=source))

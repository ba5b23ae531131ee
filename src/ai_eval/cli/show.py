"""`ai-eval show` prints a run's report."""

from ai_eval.cli.history import find_run
from ai_eval.cli.options import RUN_HELP, Parser
from ai_eval.cli.output import print_run


def main(argv: list[str]) -> int:
    parser = Parser("show", "Print the report of a run.")
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument("--exit-code", action="store_true", help="exit 1 unless its verdict is a pass")
    arguments = parser.parse_args(argv)
    run = find_run(arguments.run)
    print_run(run)
    return int(arguments.exit_code and run.verdict != "pass")

"""`ai-eval show` prints a run's report, or one of its cases."""

from ai_eval.cli.history import find_run
from ai_eval.cli.options import RUN_HELP, Parser
from ai_eval.cli.output import print_panels, print_run
from ai_eval.core.run import Run
from ai_eval.report.whole_case import case_panels
from ai_eval.util.errors import EvalError, Problem, did_you_mean


def main(argv: list[str]) -> int:
    parser = Parser("show", "Print the report of a run.")
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument("--case", metavar="ID", help="print this case whole, with its requests and steps")
    parser.add_argument("--exit-code", action="store_true", help="exit 1 unless its verdict is a pass")
    arguments = parser.parse_args(argv)
    run = find_run(arguments.run)
    if arguments.case is None:
        print_run(run)
    else:
        _print_case(run, arguments.case)
    return int(arguments.exit_code and run.verdict != "pass")


def _print_case(run: Run, wanted: str) -> None:
    """Prints the case with this id or label, in each suite that has one."""
    found = [(suite, case) for suite in run.suites for case in suite.cases if wanted in (case.id, case.label)]
    if not found:
        ids = dict.fromkeys(case.id for suite in run.suites for case in suite.cases)
        fix = (
            did_you_mean(wanted, list(ids))
            or "Give the id that follows `--case` in the run's report, or the case's label."
        )
        raise EvalError(Problem(f"run {run.id} has no case '{wanted}'", fix=fix))
    print_panels(panel for suite, case in found for panel in case_panels(run, suite, case))

"""`ai-eval merge` joins the shards of a run."""

from ai_eval.cli.history import find_run
from ai_eval.cli.options import Parser, RunOptions, add_execution_arguments, add_verdict_arguments
from ai_eval.cli.run import run_command


def main(argv: list[str]) -> int:
    parser = Parser("merge", "Join the shards of a run and give its verdict. Only rechecks need the modules.")
    parser.add_argument("parts", nargs="+", metavar="FILE", help="what each shard wrote with --json")
    add_execution_arguments(parser)
    add_verdict_arguments(parser)
    arguments = parser.parse_intermixed_args(argv)
    shards = [find_run(name) for name in arguments.parts]
    return run_command(RunOptions.from_arguments(arguments, merge=shards))

"""`ai-eval runs` lists the stored runs."""

from datetime import datetime

from ai_eval.cli.history import open_store
from ai_eval.cli.options import Parser, bounded
from ai_eval.cli.output import say
from ai_eval.report.words import name


def main(argv: list[str]) -> int:
    parser = Parser("runs", "List the stored runs, the newest first.")
    parser.add_argument("--limit", type=bounded(int, 1, 10**9), default=20, metavar="N", help="default: 20")
    arguments = parser.parse_args(argv)
    with open_store() as store:
        runs = store.listing(arguments.limit)
    say(f"{'Run':24}{'Started':18}{'Verdict':12}{'Trials':>7}  Suites" if runs else "No run is stored yet.")
    for run in runs:
        started = f"{datetime.fromisoformat(run.started).astimezone():%Y-%m-%d %H:%M}"
        suites = name(", ".join(run.suites), limit=60).text
        say(f"{run.id:24}{started:18}{run.state:12}{run.trials:7,}  {suites}")
    return 0

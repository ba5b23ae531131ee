"""Picks the command, and turns what goes wrong into a message and an exit code."""

import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

from ai_eval.cli.output import print_problems, warn
from ai_eval.engine.threads import calls_left_behind
from ai_eval.patches.exit import exit_code_of
from ai_eval.patches.process import command_process, exit_despite_stray_threads, exit_now
from ai_eval.runner.exit_codes import CANT_START, INTERRUPTED
from ai_eval.util.errors import EvalError

COMMANDS = {
    "run": "run evals (the default)",
    "init": "set up a repository: an example, the config, the workflow and the hook",
    "runs": "list the stored runs",
    "show": "print a run's report",
    "export": "write a run in another format",
    "compare": "compare two runs, without running anything",
    "regrade": "grade a run's outputs with today's evaluators",
    "prune": "say how much space the stored runs take, and remove old ones",
    "merge": "join the shards of a run, and give its verdict",
    "cassette": "show a cassette's calls, or how two differ",
    "verify": "check that a run or a result record has not been altered",
    "import": "turn a promptfoo config into a module, or traces into cases",
    "serve": "start the dashboard (needs the [server] extra)",
    "suite": "import and list the dashboard's stored suites",
    "endpoint": "add, list and remove stored endpoints",
    "github": "run as the GitHub Action does",
}


def main(argv: Sequence[str]) -> int:
    """Runs the command that the arguments name, and returns its exit code."""
    command, *rest = argv if argv and argv[0] in COMMANDS else ["run", *argv]
    try:
        module = "importing" if command == "import" else command
        return int(importlib.import_module(f"ai_eval.cli.{module}").main(rest))
    except EvalError as error:
        print_problems(error.problems)
        return CANT_START
    except KeyboardInterrupt:
        warn("Interrupted.")
        return INTERRUPTED


def entry() -> NoReturn:
    """The `ai-eval` program. It sets up the process, which `main` leaves alone."""
    with command_process():
        code = exit_code_of(lambda: main(sys.argv[1:]), early_exit_code=CANT_START)
    if calls_left_behind.is_set():
        exit_now(code)  # Python would wait for the thread pools of a call that never returns.
    exit_despite_stray_threads(code)

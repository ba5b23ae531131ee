"""The exit codes of a command that makes a run."""

from ai_eval.core.run import Run

CANT_START = 2
INTERRUPTED = 130


def verdict_exit_code(run: Run, *, no_fail: bool) -> int:
    """Returns 1 for a verdict other than a pass, unless the config or `no_fail` says never to fail."""
    return int(run.verdict in ("fail", "error") and run.fail and not no_fail)


def was_interrupted(run: Run) -> bool:
    """Says whether the user cut the run off. A run that we stopped, as at `max_cost`, names its reason."""
    return not run.finished and not run.stopped

"""The folders that trials work in, and the programs that run there.

This module imports little, so that a run with no workdir does not pay for the rest of the package.
"""

from typing import TYPE_CHECKING, cast

from ai_eval.core.errors import CallError
from ai_eval.trial.state import current_trial

if TYPE_CHECKING:
    from ai_eval.workdirs.manager import TrialWorkdir


def current_workdir() -> "TrialWorkdir":
    """Returns the workdir of the trial in progress, or raises `CallError` if its suite has none."""
    trial = current_trial.get()
    if trial is None or trial.folders is None:
        raise CallError(
            "the suite has no workdir: its subject is no command, nor a task that names `workdir`"
        )
    return cast("TrialWorkdir", trial.folders)

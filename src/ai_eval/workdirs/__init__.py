"""The folders that trials work in, and the programs that run there. A run that has neither imports little."""

from typing import TYPE_CHECKING, cast

from ai_eval.core.errors import CallError
from ai_eval.trial.state import current_trial

if TYPE_CHECKING:
    from ai_eval.workdirs.manager import TrialWorkdir


def current_workdir() -> "TrialWorkdir":
    """Returns the workdir of the trial that the running code belongs to."""
    trial = current_trial.get()
    if trial is None or trial.folders is None:
        raise CallError(
            "the suite has no workdir: its subject is no command, nor a task that names `workdir`"
        )
    return cast("TrialWorkdir", trial.folders)

"""The folders that trials work in, and the programs that run there. A run that has neither imports little."""

from typing import TYPE_CHECKING

from ai_eval.core.errors import CallError
from ai_eval.trial.state import current_trial

if TYPE_CHECKING:
    from ai_eval.workdirs.manager import TrialWorkdir


def current_workdir() -> "TrialWorkdir":
    trial = current_trial.get()
    if trial is None or trial.bench is None:
        raise CallError(
            "the suite has no workdir: its subject is no command, nor a task that names `workdir`"
        )
    bench: TrialWorkdir = trial.bench
    return bench

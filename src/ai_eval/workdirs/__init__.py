"""The folders that trials work in, and the programs that run there. A run that has neither imports little."""

from typing import TYPE_CHECKING

from ai_eval.core.context import current_trial
from ai_eval.core.errors import CallError

if TYPE_CHECKING:
    from ai_eval.workdirs.bench import Bench


def current_bench() -> "Bench":
    trial = current_trial.get()
    if trial is None or trial.bench is None:
        raise CallError(
            "the suite has no workdir: its subject is no command, nor a task that names `workdir`"
        )
    bench: Bench = trial.bench
    return bench

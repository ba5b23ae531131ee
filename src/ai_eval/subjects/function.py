"""A plain function: it gets the input, then whichever of its params, `trial` and `workdir` it names."""

from collections.abc import Callable
from typing import Any

from ai_eval.trial.plan import PlannedCase
from ai_eval.trial.state import TrialContext
from ai_eval.util.signatures import Signature
from ai_eval.util.values import copied_containers, safe_copy
from ai_eval.workdirs import current_workdir


class FunctionSubject:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = Signature.of(function, after_input=True)
        self._names_workdir = "workdir" in self._signature.names

    def check(self, case: PlannedCase) -> None:
        if self._signature.required:
            self._signature.require([*case.params, "trial", "workdir"], "task")

    def __call__(self, case: PlannedCase, trial: TrialContext) -> Any:
        arguments = copied_containers(self._signature.pick(case.params)) if case.params else {}
        if "trial" in self._signature.names:
            arguments["trial"] = trial
        if self._names_workdir and "workdir" not in arguments:
            arguments["workdir"] = current_workdir().folder
        return self._signature.call(safe_copy(case.case.input), **arguments)

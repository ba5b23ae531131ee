"""A plain function: it gets the input, then whichever of its params and `trial` it names."""

from collections.abc import Callable
from typing import Any

from ai_eval.core.context import TrialContext
from ai_eval.core.plan import PlannedCase
from ai_eval.core.signatures import Signature
from ai_eval.core.values import copied_containers, isolated


class FunctionSubject:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = Signature.of(function, after_input=True)

    def check(self, case: PlannedCase) -> None:
        if self._signature.required:
            self._signature.require([*case.params, "trial"], "task")

    def __call__(self, case: PlannedCase, trial: TrialContext) -> Any:
        arguments = copied_containers(self._signature.pick(case.params)) if case.params else {}
        if "trial" in self._signature.names:
            arguments["trial"] = trial
        return self._signature.call(isolated(case.case.input), **arguments)

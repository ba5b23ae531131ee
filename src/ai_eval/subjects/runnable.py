"""A LangChain Runnable."""

from typing import Any

from ai_eval.core.suite import Runnable
from ai_eval.trial.plan import OnOurLoop, PlannedCase
from ai_eval.trial.state import TrialContext
from ai_eval.util.values import safe_copy


def is_runnable(value: object) -> bool:
    return hasattr(value, "ainvoke") and not isinstance(value, type)


class RunnableSubject:
    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        self._runnable = runnable

    def check(self, case: PlannedCase) -> None:
        """A Runnable takes any input."""

    def __call__(self, case: PlannedCase, trial: TrialContext) -> Any:
        # Every Runnable has `ainvoke`, while one with an async step refuses `invoke`.
        return OnOurLoop(self._runnable.ainvoke(safe_copy(case.case.input)))

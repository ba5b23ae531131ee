"""A LangChain Runnable as a subject. A suite gives the Runnable itself, or a factory that makes one."""

from typing import Any

import msgspec

from ai_eval.core.settings import Reference
from ai_eval.core.suite import Runnable
from ai_eval.patches.keys import retrying_with_placeholders
from ai_eval.subjects.kind import SubjectKind, SubjectResources
from ai_eval.subjects.runnable_turns import RunnableInConversation
from ai_eval.trial.plan import OnOurLoop, PlannedCase, Subject
from ai_eval.trial.state import TrialContext
from ai_eval.trial.unseen import watch_for_escapes
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.json_schema import Schema, described
from ai_eval.util.signatures import Signature, name_of
from ai_eval.util.values import copied_containers, quote_briefly, safe_copy


def is_runnable(value: object) -> bool:
    """Returns whether the value is a Runnable, without importing LangChain."""
    return hasattr(value, "ainvoke") and not isinstance(value, type)


class RunnableSubject:
    """Invokes a Runnable with a copy of the case's input."""

    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        self._runnable = runnable

    def check(self, case: PlannedCase) -> None:
        """A Runnable takes any input."""

    def __call__(self, case: PlannedCase, trial: TrialContext) -> Any:
        watch_for_escapes()
        # Every Runnable has `ainvoke`, while one with an async step refuses `invoke`.
        return OnOurLoop(self._runnable.ainvoke(safe_copy(case.case.input)))


class RunnableKind(SubjectKind[Any]):
    """The subject that `runnable` gives. It is the only kind that a `Suite` does not hold in `task`."""

    key = "runnable"
    is_reference = True
    can_be_matrix_axis = True
    can_retrieve = True

    def matches(self, task: object) -> bool:
        return task is None

    def schema(self) -> dict[str, Schema]:
        description = "A LangChain Runnable or a factory of one, in place of `model`."
        return {"runnable": described(description, msgspec.json.schema(Reference))}

    def build(self, spec: Any, resources: SubjectResources) -> Subject:
        return RunnableSubject(spec if is_runnable(spec) else _call_factory(spec, resources))

    def build_for_conversation(self, spec: Any, resources: SubjectResources) -> Subject:
        return RunnableInConversation(spec if is_runnable(spec) else _call_factory(spec, resources))

    def definition(self, spec: Any) -> Any:
        # A Runnable object has no stable fingerprint. The digest of its module's text covers it.
        return spec if callable(spec) else None


def _call_factory(factory: Any, resources: SubjectResources) -> Any:
    """Returns the Runnable that the factory makes from the params that it names."""
    if not callable(factory):
        raise EvalError(
            f"`runnable` is {quote_briefly(factory)}, which is neither a Runnable nor a factory of one"
        )
    signature = Signature.of(factory)
    for name in signature.required:
        if name not in resources.params:
            message = f"the factory '{name_of(factory)}' asks for '{name}', which is not one of the params"
            fix = "Add it to `params`. A function of the input goes in `task`."
            raise EvalError(Problem(message, fix=fix))
    arguments = copied_containers(signature.pick(resources.params))
    built = retrying_with_placeholders(lambda: resources.await_if_needed(signature.call(**arguments)))
    if not is_runnable(built):
        raise EvalError(f"the factory '{name_of(factory)}' returned a {type(built).__name__}, not a Runnable")
    return built

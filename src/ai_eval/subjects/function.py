"""A plain function as a subject. It gets the input, and any params, `trial` or `workdir` that it names."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from ai_eval.core.settings import Reference
from ai_eval.core.suite import Evaluator
from ai_eval.subjects.kind import SubjectKind, SubjectResources
from ai_eval.subjects.runnable import is_runnable
from ai_eval.trial.plan import PlannedCase, Subject
from ai_eval.trial.state import TrialContext, current_conversation
from ai_eval.trial.unseen import watch_for_escapes
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.json_schema import Schema, described
from ai_eval.util.signatures import Signature
from ai_eval.util.values import copied_containers, quote_briefly, safe_copy
from ai_eval.workdirs import current_workdir


class FunctionSubject:
    """Calls the user's function with copies of the case's values, so that it can't change the case."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = Signature.of(function, after_input=True)
        self._names_workdir = "workdir" in self._signature.names

    def check(self, case: PlannedCase) -> None:
        if self._signature.required:
            self._signature.require([*case.params, "trial", "workdir"], "task")

    def __call__(self, case: PlannedCase, trial: TrialContext) -> Any:
        return self._call(safe_copy(case.case.input), {}, case, trial)

    def _call(self, input: Any, arguments: dict[str, Any], case: PlannedCase, trial: TrialContext) -> Any:
        if case.params:
            arguments |= copied_containers(self._signature.pick(case.params))
        if "trial" in self._signature.names:
            arguments["trial"] = trial
        if self._names_workdir and "workdir" not in arguments:
            arguments["workdir"] = current_workdir().folder
        watch_for_escapes()
        return self._signature.call(input, **arguments)


class FunctionInConversation(FunctionSubject):
    """Calls the user's function for each turn.

    One that names `history` or `thread_id` gets the new message as its input. Any other gets all the
    messages so far, so that no function is left without the history.
    """

    def check(self, case: PlannedCase) -> None:
        self._signature.require([*case.params, "trial", "workdir", "history", "thread_id"], "task")

    def __call__(self, case: PlannedCase, trial: TrialContext) -> Any:
        conversation = current_conversation()
        messages = conversation.messages
        offered = {"history": messages[:-1], "thread_id": conversation.thread_id}
        named = [name for name in offered if name in self._signature.names and name not in case.params]
        input = messages[-1]["content"] if named else messages
        return self._call(input, {name: offered[name] for name in named}, case, trial)


class FunctionKind(SubjectKind[Any]):
    """The subject that `task: package.module:name` or `task=function` gives."""

    key = "task"
    is_reference = True
    can_be_matrix_axis = True
    can_retrieve = True

    def matches(self, task: object) -> bool:
        return callable(task) and not is_runnable(task)

    def schema(self) -> dict[str, Schema]:
        reference = msgspec.json.schema(Reference)
        return {"task": described("A function of the input, in place of `model`.", reference)}

    def build(self, spec: Any, resources: SubjectResources) -> Subject:
        self._check_is_function(spec)
        return FunctionSubject(spec)

    def build_for_conversation(self, spec: Any, resources: SubjectResources) -> Subject:
        self._check_is_function(spec)
        return FunctionInConversation(spec)

    def _check_is_function(self, spec: Any) -> None:
        if is_runnable(spec):
            raise EvalError(Problem("the task is a Runnable", fix="Give it as `runnable`."))
        if isinstance(spec, Evaluator):
            fix = "For a program as the subject, import `command` from ai_eval, not from ai_eval.evaluators."
            raise EvalError(Problem(f"the task is the evaluator '{spec.method}'", fix=fix))
        if not callable(spec):
            message = f"the task is {quote_briefly(spec)}, not a function"
            raise EvalError(Problem(message, fix="Give the function itself."))

    def uses_workdir(self, spec: Any, params: Mapping[str, Any]) -> bool:
        if "workdir" in params:  # The function then gets that param, and not a folder.
            return False
        return self.matches(spec) and "workdir" in Signature.of(spec).names

"""The user's own function as the evaluator."""

from collections.abc import Callable, Mapping
from typing import Any

from ai_eval.core.suite import Evaluator
from ai_eval.evaluators.method import refuse
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.errors import choose_from
from ai_eval.util.signatures import Signature, name_of
from ai_eval.util.values import copied_containers, safe_copy
from ai_eval.workdirs import current_workdir

_GIVEN: dict[str, Callable[[EvaluatorContext], Any]] = {
    "input": lambda graded: safe_copy(graded.case.input),
    "output": lambda graded: safe_copy(graded.output),
    "expected": lambda graded: safe_copy(graded.case.expected),
    "label": lambda graded: graded.case.label,
    "index": lambda graded: graded.index,
    "metadata": lambda graded: safe_copy(dict(graded.case.metadata or {})),
    "params": lambda graded: copied_containers(dict(graded.params)),
    "trial": lambda graded: graded.trial,
    "steps": lambda graded: graded.trial.steps,
    "workdir": lambda graded: current_workdir().folder,
    "diff": lambda graded: current_workdir().changes.diff,
    "changed_files": lambda graded: list(current_workdir().changes.files),
}
_OPENEVALS = {"inputs": _GIVEN["input"], "outputs": _GIVEN["output"], "reference_outputs": _GIVEN["expected"]}
_GIVEN |= _OPENEVALS


def scorer(
    key: str,
    function: Callable[..., Any],
    *,
    threshold: float | None = None,
    gate: bool = True,
    weight: float = 1,
    negate: bool = False,
    each_step: bool = False,
) -> Evaluator:
    """A metric that `function` grades. It gets what it names: `output`, `expected`, `input`, and so on."""
    options = {"key": key, "threshold": threshold, "gate": gate, "weight": weight, "negate": negate}
    return Evaluator("python", {"function": function, **options, "each_step": each_step or None})


def bind(function: Callable[..., Any], options: Mapping[str, Any]) -> Callable[..., Any]:
    """Raises `EvalError` if the function names what it can't be given, or does not take an option."""
    signature = Signature.of(function)
    for name in () if signature.takes_any else options:
        if name not in signature.names:
            own = [each for each in signature.names if each not in _GIVEN]
            raise refuse(f"'{name_of(function)}' has no option '{name}'", choose_from(name, own))
    signature.require([*_GIVEN, *options], "evaluator")
    names = [*signature.names, *(_OPENEVALS if signature.takes_any else ())]
    if getattr(function, "__module__", None) == "openevals.json.match" and "inputs" not in signature.names:
        names = list(signature.names)  # it takes **kwargs, but fails when `inputs` is among them
    getters = {name: _GIVEN[name] for name in names if name in _GIVEN and name not in options}

    def grade(graded: EvaluatorContext, **value: Any) -> Any:
        given = {name: get(graded) for name, get in getters.items()}
        return signature.call(**given, **(copied_containers(dict(options)) | value if options else {}))

    return grade

"""Makes an evaluator of a function that the user wrote."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ai_eval.core.suite import Evaluator
from ai_eval.evaluators.method import refusal
from ai_eval.evaluators.retrieval import context_for_judge, retrieved_documents
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.trial.state import current_conversation, current_trial
from ai_eval.util.errors import choose_from
from ai_eval.util.signatures import Signature, name_of
from ai_eval.util.template import placeholders
from ai_eval.util.values import copied_containers, safe_copy
from ai_eval.workdirs import current_workdir

_ARGUMENTS: dict[str, Callable[[EvaluatorContext], Any]] = {
    "input": lambda context: safe_copy(context.case.input),
    "output": lambda context: safe_copy(context.output),
    "expected": lambda context: safe_copy(context.case.expected),
    "label": lambda context: context.case.label,
    "index": lambda context: context.index,
    "metadata": lambda context: safe_copy(dict(context.case.metadata or {})),
    "tags": lambda context: list(context.case.tags or ()),
    "params": lambda context: copied_containers(dict(context.params)),
    "trial": lambda context: context.trial,
    "steps": lambda context: context.trial.steps,
    "retrieved": lambda context: retrieved_documents(),
    "conversation": lambda context: current_conversation().messages,
    "workdir": lambda context: current_workdir().folder,
    "diff": lambda context: current_workdir().changes.diff,
    "changed_files": lambda context: list(current_workdir().changes.files),
}
"""What a user's function may name as a parameter, and how each is taken from the context."""
_OPENEVALS_ALIASES = {"inputs": "input", "outputs": "output", "reference_outputs": "expected"}
_ARGUMENTS |= {alias: _ARGUMENTS[name] for alias, name in _OPENEVALS_ALIASES.items()}


def scorer(
    key: str,
    function: Callable[..., Any],
    *,
    threshold: float | None = None,
    gate: bool = True,
    weight: float = 1,
    negate: bool = False,
    each_step: bool = False,
    extract: str | None = None,
    extract_value: str | None = None,
) -> Evaluator:
    """Returns a metric that `function` grades. It gets what it names: `output`, `expected`, and so on."""
    options = {"key": key, "threshold": threshold, "gate": gate, "weight": weight, "negate": negate}
    patterns = {"extract": extract, "extract_value": extract_value}
    options |= {name: pattern for name, pattern in patterns.items() if pattern is not None}
    return Evaluator("python", {"function": function, **options, "each_step": each_step or None})


def bind(function: Callable[..., Any], options: Mapping[str, Any]) -> Callable[..., Any]:
    """Returns a function of the context, which calls the user's with the arguments that it names.

    Raises `EvalError` if the function names what it can't be given, or does not take one of the options.
    """
    signature = Signature.of(function)
    for name in options:
        if name not in signature.names and not signature.takes_any:
            own_options = [parameter for parameter in signature.names if parameter not in _ARGUMENTS]
            raise refusal(f"'{name_of(function)}' has no option '{name}'", choose_from(name, own_options))
    signature.require([*_ARGUMENTS, *options], "evaluator")
    # A `tags` with a default is the function's own, as in a check for HTML tags.
    names = [name for name in signature.names if name != "tags" or name in signature.required]
    # This one of openevals' evaluators takes **kwargs, but fails when `inputs` is among them.
    rejects_inputs = getattr(function, "__module__", None) == "openevals.json.match" and "inputs" not in names
    if signature.takes_any and not rejects_inputs:
        names += _OPENEVALS_ALIASES
    getters = {name: _ARGUMENTS[name] for name in names if name in _ARGUMENTS and name not in options}
    if "retrieved" not in signature.required:
        getters.pop("retrieved", None)
    if _is_openevals_judge_of_context(function) and "context" not in options:
        getters["context"] = context_for_judge
    # Outside a conversation, a parameter of that name keeps its default.
    optional_getter = None if "conversation" in signature.required else getters.pop("conversation", None)

    def grade(context: EvaluatorContext, **overrides: Any) -> Any:
        arguments = {name: get(context) for name, get in getters.items()}
        if optional_getter and (trial := current_trial.get()) and trial.conversation:
            arguments["conversation"] = optional_getter(context)
        if options:
            arguments |= copied_containers(dict(options)) | overrides
        return signature.call(**arguments)

    return grade


def _is_openevals_judge_of_context(function: Callable[..., Any]) -> bool:
    """Returns whether the function is a judge that openevals made from a prompt with {context} in it."""
    if not inspect.isfunction(function) or function.__module__ != "openevals.llm":
        return False
    prompt = inspect.getclosurevars(function).nonlocals.get("prompt")
    return isinstance(prompt, str) and "context" in placeholders(prompt)

"""Binds what a suite lists under `evaluators` and `scoring`."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ai_eval.core.errors import EvalError, Problem
from ai_eval.core.plan import Graded, Grader
from ai_eval.core.signatures import name_of
from ai_eval.core.suite import Case, Evaluator, EvaluatorLike
from ai_eval.core.values import brief, isolated
from ai_eval.evaluators import function as own_function
from ai_eval.evaluators.method import Method
from ai_eval.evaluators.registry import METHODS
from ai_eval.loading.code import resolve
from ai_eval.models.catalog import Models
from ai_eval.planning.fingerprint import fingerprint

_COMMON_OPTIONS = ("key", "threshold", "weight", "gate", "negate")


@dataclass(frozen=True)
class Bound:
    grader: Grader
    # Set when the method takes its value from each case's `expected`.
    check_case: Callable[[Case[Any, Any]], None] | None = None


def bind(entry: EvaluatorLike, models: Models, own_methods: Mapping[str, str]) -> Bound:
    """Raises `EvalError` if the entry could not grade."""
    if isinstance(entry, Method):
        entry = entry()
    if isinstance(entry, Mapping):
        entry = Evaluator(entry["method"], {name: value for name, value in entry.items() if name != "method"})
    if not isinstance(entry, Evaluator):
        grade = own_function.bind(entry, {})
        return Bound(Grader(_name_of_bare(entry), grade, fingerprint(entry), bare=True))

    options = {name: value for name, value in entry.options.items() if value is not None}
    common = {name: options.pop(name) for name in _COMMON_OPTIONS if name in options}
    if entry.method in own_methods or entry.method == "python":
        bound = _bind_function(entry.method, options, own_methods)
    else:
        bound = _bind_method(METHODS[entry.method], options, models)
    if common.get("negate"):
        common |= {"digest": fingerprint(["not", bound.grader.digest]), "default_threshold": None}
    return replace(bound, grader=replace(bound.grader, **common))


def _name_of_bare(function: Callable[..., Any]) -> str:
    # The judges of openevals all have one name, but each knows its key.
    is_openevals = inspect.isfunction(function) and function.__module__.startswith("openevals.")
    key = is_openevals and inspect.getclosurevars(function).nonlocals.get("feedback_key")
    return str(key or name_of(function))


def _bind_function(method: str, options: dict[str, Any], own_methods: Mapping[str, str]) -> Bound:
    target = own_methods[method] if method in own_methods else options.pop("function")
    function = resolve(target) if isinstance(target, str) else target
    if not callable(function):
        raise EvalError(f"{brief(target)} is not a function")
    arguments = options if method in own_methods else options.get("options", {})
    key = method if method in own_methods else name_of(function)
    return Bound(Grader(key, own_function.bind(function, arguments), fingerprint([function, arguments])))


def _bind_method(method: Method, options: dict[str, Any], models: Models) -> Bound:
    defining = {
        name: value
        for name, value in options.items()
        if name != "endpoint" and value != method.parameters[name].default
    }
    if "models" in method.parameters:
        options["models"] = models
    uses_expected = "value" in method.parameters and "value" not in options

    def grade(graded: Graded) -> Any:
        value = {"value": isolated(graded.case.expected)} if uses_expected else {}
        return method.grade(graded, **options, **value)

    def check_case(case: Case[Any, Any]) -> None:
        if case.expected is None or callable(case.expected):
            fix = "Give the method a `value`, or the case an `expected`."
            raise EvalError(Problem("there is nothing to compare the output with", fix=fix))
        if method.check:
            method.check(**options, value=case.expected)

    if method.check and not uses_expected:
        method.check(**options)
    digest = fingerprint([method.name, defining])
    grader = Grader(method.name, grade, digest, default_threshold=method.default_threshold)
    return Bound(grader, check_case if uses_expected else None)


def predicate() -> Bound:
    """For a case whose `expected` is a function."""

    def grade(graded: Graded) -> Any:
        return graded.case.expected(isolated(graded.output))  # type: ignore[misc]

    return Bound(Grader("expected", grade, "predicate"))

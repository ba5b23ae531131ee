"""Binds what a suite lists under `evaluators` and `scoring`."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ai_eval.core.suite import Case, Evaluator, EvaluatorLike
from ai_eval.evaluators import function as own_function
from ai_eval.evaluators.method import Method, without_addresses
from ai_eval.evaluators.registry import METHODS
from ai_eval.fingerprint.code import fingerprint
from ai_eval.loading.code import resolve
from ai_eval.trial.plan import EvaluatorContext, Grader
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.signatures import Signature, name_of
from ai_eval.util.values import quote_briefly, safe_copy

_COMMON_OPTIONS = ("key", "threshold", "weight", "gate", "negate", "each_step")


@dataclass(frozen=True)
class Bound:
    grader: Grader
    # Raises `EvalError` for a case that lacks what the method takes from it.
    check_case: Callable[[Case[Any, Any]], None] | None = None


def bind(entry: EvaluatorLike, given: Mapping[str, Any], own_methods: Mapping[str, str]) -> Bound:
    """`given` has what methods may name besides options. Raises `EvalError` if the entry could not grade."""
    if isinstance(entry, Method):
        entry = entry()
    if isinstance(entry, Mapping):
        fields = {"function" if name == "python" else name: value for name, value in entry.items()}
        entry = Evaluator(fields.pop("method", "python"), fields)
    if not isinstance(entry, Evaluator):
        grade = own_function.bind(entry, {})
        return Bound(Grader(_name_of_bare(entry), grade, fingerprint(entry), bare=True))

    method = None if entry.method in own_methods else METHODS.get(entry.method)
    nullable = "value" if method and method.null_is_a_value else None
    options = {name: value for name, value in entry.options.items() if value is not None or name == nullable}
    common = {name: options.pop(name) for name in _COMMON_OPTIONS if name in options}
    negate = common.get("negate")
    if method:
        if common.get("each_step") and (not method.reads_output or options.get("of", "output") != "output"):
            message = f"`each_step` grades each step's output, which this `{method.name}` does not read"
            raise EvalError(Problem(message, fix="Remove it."))
        if negate and "negate" in method.parameters:
            options["negate"] = common.pop("negate")
        bound = _bind_method(method, options, given)
    elif entry.method in own_methods:
        bound = _bind_own_method(entry.method, _function(own_methods[entry.method]), options)
    else:
        function = _function(options["function"])
        bound = Bound(_grader_of(name_of(function), function, options.get("options", {})))
    if negate:
        common |= {"digest": fingerprint(["not", bound.grader.digest]), "default_threshold": None}
    return replace(bound, grader=replace(bound.grader, **common))


def _name_of_bare(function: Callable[..., Any]) -> str:
    # The judges of openevals all have one name, but each knows its key.
    is_openevals = inspect.isfunction(function) and function.__module__.startswith("openevals.")
    key = is_openevals and inspect.getclosurevars(function).nonlocals.get("feedback_key")
    return str(key or name_of(function))


def _function(target: Any) -> Callable[..., Any]:
    function: Callable[..., Any] = resolve(target) if isinstance(target, str) else target
    if isinstance(function, Method | Evaluator) or not callable(function):
        raise EvalError(f"{quote_briefly(target)} is not a function")
    return function


def _grader_of(key: str, function: Callable[..., Any], options: Mapping[str, Any]) -> Grader:
    digest = fingerprint([function, without_addresses(options)])
    return Grader(key, own_function.bind(function, options), digest)


def _bind_own_method(name: str, function: Callable[..., Any], options: dict[str, Any]) -> Bound:
    if "value" in options or "value" not in Signature.of(function).required:
        return Bound(_grader_of(name, function, options))
    grader = _grader_of(name, function, {**options, "value": None})
    return Bound(replace(grader, grade=_with_expected(grader.grade)), _require_expected)


def _bind_method(method: Method, options: dict[str, Any], given: Mapping[str, Any]) -> Bound:
    parameters = method.parameters
    defining = {
        name: each for name, each in options.items() if each is None or each != parameters[name].default
    }
    digest = fingerprint([method.name, without_addresses(defining)])
    options |= {name: each for name, each in given.items() if name in parameters}
    if method.check:
        method.check(**options)
    if method.also_defined_by:
        digest = fingerprint([digest, method.also_defined_by(**options)])
    if method.check_value and "value" in options:
        method.check_value(options["value"])
    uses_expected = "value" in parameters and "value" not in options

    def check_case(case: Case[Any, Any]) -> None:
        if uses_expected:
            _require_expected(case)
            if method.check_value:
                method.check_value(case.expected)
        if method.check_case:
            method.check_case(case, **options)

    grade: Callable[..., Any] = partial(method.grade, **options)
    grade = _with_expected(grade) if uses_expected else grade
    grader = Grader(method.name, grade, digest, default_threshold=method.default_threshold)
    return Bound(replace(grader, may_write=method.may_write), check_case)


def _with_expected(grade: Callable[..., Any]) -> Callable[[EvaluatorContext], Any]:
    return lambda graded: grade(graded, value=safe_copy(graded.case.expected))


def _require_expected(case: Case[Any, Any]) -> None:
    if case.expected is None or callable(case.expected):
        fix = "Give the method a `value`, or the case an `expected`."
        raise EvalError(Problem("there is nothing to compare the output with", fix=fix))


def predicate() -> Bound:
    """For a case whose `expected` is a function."""

    def grade(graded: EvaluatorContext) -> Any:
        return graded.case.expected(safe_copy(graded.output))  # type: ignore[misc]

    return Bound(Grader("expected", grade, "predicate"))

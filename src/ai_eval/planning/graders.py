"""Turns each entry of a suite's `evaluators` or `scoring` into a grader, with its options filled in."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ai_eval.core.suite import Case, Evaluator, EvaluatorLike
from ai_eval.evaluators import function as user_function
from ai_eval.evaluators.answers import EXTRACT_OPTIONS, AnswerPicker
from ai_eval.evaluators.images import image_similarity, reference_digest
from ai_eval.evaluators.method import Method, without_addresses
from ai_eval.evaluators.registry import METHODS
from ai_eval.fingerprint.code import fingerprint
from ai_eval.loading.code import resolve
from ai_eval.trial.plan import EvaluatorContext, Grader
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.missing import is_missing
from ai_eval.util.signatures import Signature, name_of
from ai_eval.util.values import quote_briefly, safe_copy

_COMMON_OPTIONS = ("key", "threshold", "weight", "gate", "negate", "each_step")
_FILE_METHODS = ("command", "changes_nothing", "file_contains", "only_changed", "max_lines_changed")
_FILE_ARGUMENTS = frozenset(("workdir", "diff", "changed_files"))


class BoundEvaluator(Struct, frozen=True):
    """A grader, with the check that planning makes of each case that it will grade."""

    grader: Grader
    check_case: Callable[[Case[Any, Any]], None] | None = None
    """Raises `EvalError` for a case that lacks what the method takes from it."""


def bind_evaluator(
    entry: EvaluatorLike, services: Mapping[str, Any], project_methods: Mapping[str, str]
) -> BoundEvaluator:
    """Returns the entry as a grader. Raises `EvalError` if it could not grade.

    `services` are the objects that a built-in method may name as parameters, such as `models`.
    `project_methods` maps the methods that the config registers to references to their functions.
    """
    if isinstance(entry, Method):
        entry = entry()
    if isinstance(entry, Mapping):
        # `python: name` is short for `method: python` with `function: name`.
        fields = {"function" if name == "python" else name: value for name, value in entry.items()}
        entry = Evaluator(fields.pop("method", "python"), fields)
    if not isinstance(entry, Evaluator):
        grade = user_function.bind(entry, {})
        return BoundEvaluator(Grader(_key_of_bare_function(entry), grade, fingerprint(entry), bare=True))

    method = None if entry.method in project_methods else METHODS.get(entry.method)
    # An option that is null counts as left out, unless null is a value that the method can compare with.
    nullable_option = "value" if method and method.null_is_a_value else None
    options = {
        name: value for name, value in entry.options.items() if value is not None or name == nullable_option
    }
    common = {name: options.pop(name) for name in _COMMON_OPTIONS if name in options}
    negate = common.get("negate")
    if method and negate and "negate" in method.parameters:  # Such a method negates its own result.
        options["negate"] = common.pop("negate")
    function = None if method else _as_function(project_methods.get(entry.method) or options["function"])
    patterns = _take_patterns(options, function if entry.method in project_methods else None)
    picker = AnswerPicker(
        method.name if method else "",
        options,
        *patterns,
        negate=bool(common.get("negate")),
        timeout=services["models"].timeout,
    )
    if method and is_missing(options.get("value")):
        raise EvalError(Problem("the `value` is an empty cell", fix="Give a value, or leave the option out."))
    if "value" in options:
        options["value"] = picker.value_of(options["value"])
    if method:
        _check_common_options(method, options, picker, bool(common.get("each_step")))
        bound = _bind_built_in_method(method, options, services)
    elif entry.method in project_methods:
        bound = _bind_project_method(entry.method, _as_function(function), options)
    else:
        bound = BoundEvaluator(
            _grader_of(name_of(function), _as_function(function), options.get("options", {}))
        )
    bound = _with_picker(bound, picker)
    if negate:
        common |= {"digest": fingerprint(["not", bound.grader.digest]), "default_threshold": None}
    return replace(bound, grader=replace(bound.grader, **common))


def _take_patterns(options: dict[str, Any], project_method: Callable[..., Any] | None) -> tuple[Any, Any]:
    """Removes and returns `extract` and `extract_value`, unless they are a project's method's own options."""

    def take(name: str) -> Any:
        if project_method and name in options:
            signature = Signature.of(project_method)
            if signature.takes_any or name in signature.names:
                return None
        return options.pop(name, None)

    extract, extract_value = map(take, EXTRACT_OPTIONS)
    return extract, extract_value


def _check_common_options(
    method: Method, options: Mapping[str, Any], picker: AnswerPicker, each_step: bool
) -> None:
    """Refuses an option of every method where it would do nothing."""
    reads_output = method.reads_output and options.get("of", "output") == "output"
    reads_expected = "value" in method.parameters or method.name in ("llm-judge", "command")
    if each_step and not reads_output and not _reads_files(method, options):
        message = f"`each_step` grades each step's output, which this `{method.name}` does not read"
    elif picker.extract is not None and (not reads_output or method.name.startswith("max_")):
        message = f"`extract` picks from the output, which this `{method.name}` does not read"
    elif picker.extract_value is not None and not reads_expected:
        message = f"`extract_value` picks from the expected value, which `{method.name}` does not read"
    else:
        return
    raise EvalError(Problem(message, fix="Remove it."))


def _reads_files(method: Method, options: Mapping[str, Any]) -> bool:
    return method.name in _FILE_METHODS or options.get("of") == "diff"


def _with_picker(bound: BoundEvaluator, picker: AnswerPicker) -> BoundEvaluator:
    """Returns the evaluator as one that grades and checks the answers that `picker` picks."""
    grade = picker.around(bound.grader.grade)
    grader = replace(bound.grader, grade=grade, needs_only_the_answer=picker.needs_only_the_answer)
    if any(picker.patterns):
        grader = replace(grader, digest=fingerprint([grader.digest, picker.patterns]))

    def check_case(case: Case[Any, Any]) -> None:
        case = picker.case_of(case)
        if bound.check_case:
            bound.check_case(case)

    return BoundEvaluator(grader, check_case)


def _key_of_bare_function(function: Callable[..., Any]) -> str:
    """Returns the key of a function that is listed as it is, with no method or options."""
    # The judges of openevals all have one name, but each knows its key.
    is_openevals = inspect.isfunction(function) and function.__module__.startswith("openevals.")
    if is_openevals and (key := inspect.getclosurevars(function).nonlocals.get("feedback_key")):
        return str(key)
    return name_of(function)


def _as_function(target: Any) -> Callable[..., Any]:
    """Returns the function that is given, or that a `package.module:name` refers to."""
    function: Callable[..., Any] = resolve(target) if isinstance(target, str) else target
    if isinstance(function, Method | Evaluator) or not callable(function):
        raise EvalError(f"{quote_briefly(target)} is not a function")
    return function


def _grader_of(key: str, function: Callable[..., Any], options: Mapping[str, Any]) -> Grader:
    digest = fingerprint([function, without_addresses(options)])
    reads_files = not _FILE_ARGUMENTS.isdisjoint(Signature.of(function).names)
    return Grader(key, user_function.bind(function, options), digest, reads_files=reads_files)


def _bind_project_method(name: str, function: Callable[..., Any], options: dict[str, Any]) -> BoundEvaluator:
    """Binds a method that the config registers. Its `value` defaults to the case's `expected`."""
    if "value" in options or "value" not in Signature.of(function).required:
        return BoundEvaluator(_grader_of(name, function, options))
    grader = _grader_of(name, function, {**options, "value": None})
    return BoundEvaluator(replace(grader, grade=_with_expected(grader.grade)), _require_expected)


def _bind_built_in_method(
    method: Method, options: dict[str, Any], services: Mapping[str, Any]
) -> BoundEvaluator:
    parameters = method.parameters
    # An option that is set to its default leaves the digest as it is.
    defining_options = {
        name: value for name, value in options.items() if value is None or value != parameters[name].default
    }
    digest = fingerprint([method.name, without_addresses(defining_options)])
    options |= {name: service for name, service in services.items() if name in parameters}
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
    if uses_expected:
        grade = _with_expected(grade)
    grader = Grader(
        method.name,
        grade,
        digest,
        default_threshold=method.default_threshold,
        may_write=method.may_write,
        reads_output=method.reads_output and options.get("of") != "diff",
        reads_files=_reads_files(method, options),
    )
    if uses_expected and method is image_similarity:
        grader = replace(grader, reference_digest=partial(reference_digest, options["programs"]))
    return BoundEvaluator(grader, check_case)


def _with_expected(grade: Callable[..., Any]) -> Callable[[EvaluatorContext], Any]:
    """Returns a grading function that passes the case's `expected` as the `value`."""
    return lambda context: grade(context, value=safe_copy(context.case.expected))


def _require_expected(case: Case[Any, Any]) -> None:
    if case.expected is None or callable(case.expected):
        fix = "Give the method a `value`, or the case an `expected`."
        raise EvalError(Problem("there is nothing to compare the output with", fix=fix))


def bind_predicate() -> BoundEvaluator:
    """Returns the grader of a case whose `expected` is a function of the output."""

    def grade(context: EvaluatorContext) -> Any:
        return context.case.expected(safe_copy(context.output))  # type: ignore[misc]

    return BoundEvaluator(Grader("expected", grade, "predicate"))

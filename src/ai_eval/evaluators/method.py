"""What the built-in methods are made with.

A method is one function. Its signature gives its options, in Python, in data modules and in the schema. The
names of a method and of its options go into digests that baselines store, so they must not change.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from msgspec import Meta, Struct

from ai_eval.core.findings import is_below
from ai_eval.core.suite import Evaluator, Score
from ai_eval.util.errors import EvalError, Problem

NonEmpty = Annotated[str, Meta(min_length=1)]
GIVEN = ("models", "snapshots", "programs", "subject")
"""The parameters that are no options: each gets the suite's object of that name."""


class SubjectTraits(Struct, frozen=True):
    """What a suite's subject can give its evaluators, besides an output."""

    can_retrieve: bool
    holds_conversation: bool


@dataclass(frozen=True)
class Method:
    """A built-in way to grade an output, such as `contains`. Calling it gives an evaluator with options.

    The three checks run before any trial, and raise `EvalError` if the evaluator could not grade.
    """

    name: str
    grade: Callable[..., Any]
    """Takes an `EvaluatorContext`, then the options. Its docstring describes the method in the schema.

    An option named `value` falls back on the case's `expected`. A parameter named in `GIVEN` is no option.
    A function that has a `negate` parameter does its own negating.
    """
    check: Callable[..., object] | None = None
    """Checks the options."""
    check_value: Callable[[Any], object] | None = None
    """Checks the value, whether that is the option or a case's `expected`."""
    check_case: Callable[..., object] | None = None
    """Checks one case, and takes the options after it."""
    also_defined_by: Callable[..., object] | None = None
    """Takes the options, and returns what else goes into the evaluator's digest, such as a script's text."""
    reads_output: bool = True
    """Whether it grades the output. Only then can it grade `each_step`."""
    default_threshold: float | None = None
    null_is_a_value: bool = False
    """Whether `value: null` means JSON's null, and not that no value was given."""
    may_write: bool = False
    """Whether it may change the files of the workdir."""

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The parameters of `grade` that follow the context, by name."""
        return dict(list(inspect.signature(self.grade).parameters.items())[1:])

    def __call__(self, first: Any = None, /, **options: Any) -> Evaluator:
        """Returns an evaluator with these options. Those that every method takes, like `key`, go here too."""
        if first is not None:
            options[next(iter(self.parameters))] = first
        return Evaluator(self.name, options)


def method(name: str | None = None, **traits: Any) -> Callable[[Callable[..., Any]], Method]:
    """Returns a decorator that makes a function a `Method`. `traits` are that class's other fields."""
    return lambda grade: Method(name or grade.__name__, grade, **traits)


def without_addresses(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options without endpoints, since the same model at another address grades alike."""
    kept = {name: value for name, value in options.items() if name != "endpoint"}
    if isinstance(panel := kept.get("panel"), list | tuple):
        kept["panel"] = [judge.get("model") if isinstance(judge, Mapping) else judge for judge in panel]
    return kept


def pass_or_fail(passed: bool, if_failed: str, if_passed: str) -> Score:
    """Returns a pass or a fail with its reason. A pass needs a reason too, for when it is negated."""
    return Score("", passed, if_passed if passed else if_failed, passed=passed)


def failure(reason: str) -> Score:
    """Returns a fail with its reason."""
    return Score("", False, reason, passed=False)


def similarity_score(share: float, passes_at: float, comment: str) -> Score:
    """Returns a score whose grade is the share. `passes_at` decides only whether it is marked as passed."""
    return Score("", share, comment, passed=not is_below(share, passes_at))


def join_first(items: list[str], separator: str = ", ", most: int = 5) -> str:
    """Joins the first few items, and counts the rest."""
    shown = items[:most]
    if len(items) > most:
        shown.append(f"and {len(items) - most:,} more")
    return separator.join(shown)


def refusal(message: str, fix: str | None = None) -> EvalError:
    """Returns the error for a check to raise when an evaluator is set up wrongly."""
    return EvalError(Problem(message, fix=fix))

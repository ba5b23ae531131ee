"""A method is one function. Its signature gives its options, in Python, in data modules and in the schema."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from msgspec import Meta

from ai_eval.core.results import is_below
from ai_eval.core.suite import Evaluator, Score
from ai_eval.util.errors import EvalError, Problem

NonEmpty = Annotated[str, Meta(min_length=1)]
GIVEN = ("models", "snapshots", "programs")


@dataclass(frozen=True)
class Method:
    """`grade` takes a `Graded`, then its options.

    An option named `value` falls back on the case's `expected`. A parameter named in `GIVEN` is no option:
    it gets the suite's object of that name. A method that names `negate` does its own negating.

    The checks raise `EvalError` before the run. `check` takes the options, `check_value` the value from
    either source, and `check_case` a case and then the options. `also_defined_by` takes the options too, and
    gives what else must stay the same for it to be the same evaluator.
    """

    name: str
    grade: Callable[..., Any]
    check: Callable[..., object] | None = None
    check_value: Callable[[Any], object] | None = None
    check_case: Callable[..., object] | None = None
    also_defined_by: Callable[..., object] | None = None
    reads_output: bool = True
    default_threshold: float | None = None
    null_is_a_value: bool = False
    may_write: bool = False

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(list(inspect.signature(self.grade).parameters.items())[1:])

    def __call__(self, first: Any = None, /, **options: Any) -> Evaluator:
        """The evaluator with these options, and any of those that every method takes, such as `key`."""
        if first is not None:
            options[next(iter(self.parameters))] = first
        return Evaluator(self.name, options)


def method(name: str | None = None, **traits: Any) -> Callable[[Callable[..., Any]], Method]:
    return lambda grade: Method(name or grade.__name__, grade, **traits)


def without_addresses(options: Mapping[str, Any]) -> dict[str, Any]:
    """What defines an evaluator: the same model at another address grades alike."""
    kept = {name: value for name, value in options.items() if name != "endpoint"}
    if isinstance(panel := kept.get("panel"), list | tuple):
        kept["panel"] = [each.get("model") if isinstance(each, Mapping) else each for each in panel]
    return kept


def verdict(passed: bool, if_failed: str, if_passed: str) -> Score:
    """A pass or a fail that explains itself. A pass needs its reason too, for when it is negated."""
    return Score("", passed, if_passed if passed else if_failed, passed=passed)


def failure(reason: str) -> Score:
    return Score("", False, reason, passed=False)


def likeness(share: float, bar: float, comment: str) -> Score:
    """The grade stays the share; the bar only sets `passed`."""
    return Score("", share, comment, passed=not is_below(share, bar))


def listed(items: list[str], separator: str = ", ", most: int = 5) -> str:
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return separator.join(items[:most] + more)


def refuse(message: str, fix: str | None = None) -> EvalError:
    return EvalError(Problem(message, fix=fix))

"""A method is one function. Its signature gives its options, in Python, in data modules and in the schema."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ai_eval.core.errors import EvalError, Problem
from ai_eval.core.suite import Evaluator, Score


@dataclass(frozen=True)
class Method:
    """`grade` takes a `Graded`, then its options.

    An option named `value` falls back on the case's `expected`. A parameter named `models` is no option:
    it gets the suite's `Models`. `check` takes the same options, and raises `EvalError` before the run.
    """

    name: str
    grade: Callable[..., Any]
    check: Callable[..., object] | None = None
    default_threshold: float | None = None

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(list(inspect.signature(self.grade).parameters.items())[1:])

    def __call__(self, first: Any = None, /, **options: Any) -> Evaluator:
        """The evaluator with these options, and any of `key`, `threshold`, `weight`, `gate` and `negate`."""
        if first is not None:
            options[next((name for name in self.parameters if name != "models"), "value")] = first
        return Evaluator(self.name, options)


def method(
    name: str | None = None,
    *,
    check: Callable[..., object] | None = None,
    default_threshold: float | None = None,
) -> Callable[[Callable[..., Any]], Method]:
    return lambda grade: Method(name or grade.__name__, grade, check, default_threshold)


def verdict(passed: bool, if_failed: str, if_passed: str) -> Score:
    """A pass or a fail that explains itself. A pass needs its reason too, for when it is negated."""
    return Score("", passed, if_passed if passed else if_failed, passed=passed)


def refuse(message: str, fix: str | None = None) -> EvalError:
    return EvalError(Problem(message, fix=fix))

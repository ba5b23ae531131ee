"""Inspects a user's function, so that it can be called with only the arguments that it names."""

import inspect
from collections.abc import Callable, Collection, Mapping
from inspect import Parameter
from typing import Any

from msgspec import Struct

from ai_eval.util.errors import EvalError, Problem, choose_from


def name_of(function: Any) -> str:
    """Returns the name of a function, a partial or a callable object."""
    function = getattr(function, "func", function)  # a partial
    return str(getattr(function, "__name__", None) or type(function).__name__).strip("<>")


class Signature(Struct, frozen=True):
    """A function with the names of its parameters."""

    function: Callable[..., Any]
    names: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    """The parameters that have no default."""
    positional: tuple[str, ...] = ()
    """The parameters that can only be passed by position."""
    takes_any: bool = False
    """Whether the function has `**kwargs`."""

    @classmethod
    def of(cls, function: Callable[..., Any], *, after_input: bool = False) -> "Signature":
        """Returns a function's signature. `after_input` leaves out the first parameter, a task's input."""
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # some built-ins, such as int, have no signature
            return cls(function)
        if after_input:
            if not parameters or parameters[0].kind >= Parameter.KEYWORD_ONLY:
                fix = "A task gets the case's input as its first argument."
                raise EvalError(Problem(f"the task '{name_of(function)}' takes no input", fix=fix))
            del parameters[0]
        variadic = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        named = [parameter for parameter in parameters if parameter.kind not in variadic]
        return cls(
            function,
            names=tuple(parameter.name for parameter in named),
            required=tuple(parameter.name for parameter in named if parameter.default is Parameter.empty),
            positional=tuple(
                parameter.name for parameter in named if parameter.kind is Parameter.POSITIONAL_ONLY
            ),
            takes_any=any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters),
        )

    def require(self, available: Collection[str], role: str) -> None:
        """Raises `EvalError` if a required parameter is not available. `role` is "task", for example."""
        problems = []
        for name in self.required:
            if name in available:
                continue
            message = f"the {role} '{name_of(self.function)}' asks for '{name}', which it can't be given"
            fix = choose_from(name, available) if available else "Add it to `params`, or give it a default."
            problems.append(Problem(message, fix=fix))
        if problems:
            raise EvalError(*problems)

    def call(self, /, *first: Any, **arguments: Any) -> Any:
        """Calls the function, passing by position the arguments that it only takes that way."""
        leading = [arguments.pop(name) for name in self.positional if name in arguments]
        return self.function(*first, *leading, **arguments)

    def pick(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Returns those of the values that the function accepts."""
        return {name: value for name, value in values.items() if self.takes_any or name in self.names}

"""Functions get what they name. This finds out what that is."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ai_eval.util.errors import EvalError, Problem, choose_from


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)  # a partial
    return str(getattr(function, "__name__", None) or type(function).__name__).strip("<>")


@dataclass(frozen=True)
class Signature:
    function: Callable[..., Any]
    names: tuple[str, ...]
    required: tuple[str, ...]
    positional: tuple[str, ...]
    takes_any: bool

    @classmethod
    def of(cls, function: Callable[..., Any], *, after_input: bool = False) -> "Signature":
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # some built-ins, such as int, do not say
            return cls(function, (), (), (), False)
        if after_input:
            if not parameters or parameters[0].kind >= inspect.Parameter.KEYWORD_ONLY:
                fix = "A task gets the case's input as its first argument."
                raise EvalError(Problem(f"the task '{name_of(function)}' takes no input", fix=fix))
            del parameters[0]
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        return cls(
            function,
            tuple(each.name for each in named),
            tuple(each.name for each in named if each.default is each.empty),
            tuple(each.name for each in named if each.kind is each.POSITIONAL_ONLY),
            any(each.kind is each.VAR_KEYWORD for each in parameters),
        )

    def require(self, available: Collection[str], role: str) -> None:
        problems = [
            Problem(
                f"the {role} '{name_of(self.function)}' asks for '{name}', which it can't be given",
                fix=choose_from(name, available)
                if available
                else "Add it to `params`, or give it a default.",
            )
            for name in self.required
            if name not in available
        ]
        if problems:
            raise EvalError(*problems)

    def call(self, /, *first: Any, **arguments: Any) -> Any:
        leading = [arguments.pop(name) for name in self.positional if name in arguments]
        return self.function(*first, *leading, **arguments)

    def pick(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if self.takes_any or name in self.names}

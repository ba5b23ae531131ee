"""The objects behind a run's JSON values, kept by the library so that `Run.save` can take a serializer."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ai_eval.core.run import Run
from ai_eval.integrity.sealing import seal
from ai_eval.util.values import Serializer, simplify_object, to_json

Part = TypeVar("Part", bound=Struct)


class Originals:
    """The inputs and outputs of a run as Python objects, before they became JSON values."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._values: dict[int, dict[str, Any]] = {}

    def keep(self, part: Struct, **values: Any) -> None:
        """Keeps the objects behind a case's or trial's fields. `part` is found again by its identity."""
        objects = {
            name: value
            for name, value in values.items()
            if not isinstance(value, str | None) and not callable(value)
        }
        if objects:
            self._values[id(part)] = objects

    def serialized(self, run: Run, serializer: Serializer) -> Run:
        """Returns a copy of the run, in which the serializer has converted the objects."""

        def serialize(value: Any) -> Any:
            try:
                converted = serializer(value)
            except TypeError:  # As with `json.dumps`, this means that it does not know the type.
                converted = value
            return simplify_object(value) if converted is value else converted

        def with_new_values(part: Part) -> Part:
            values = self._values.get(id(part), {})
            return replace(
                part, **{name: to_json(value, self._mask, serialize) for name, value in values.items()}
            )

        suites = [
            replace(
                suite,
                cases=list(map(with_new_values, suite.cases)),
                trials=list(map(with_new_values, suite.trials)),
            )
            for suite in run.suites
        ]
        copy = replace(run, suites=suites)
        seal(copy)
        return copy

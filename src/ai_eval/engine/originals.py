"""The objects behind a run's JSON values, kept by the library so that `Run.save` can take a serializer."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ai_eval.core.run import Run
from ai_eval.integrity.sealing import seal
from ai_eval.util.values import Serializer, simpler, to_json

Part = TypeVar("Part", bound=Struct)


class Originals:
    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._values: dict[int, dict[str, Any]] = {}

    def keep(self, part: Struct, **values: Any) -> None:
        """`part` must stay in the run, since it is found again by its identity."""
        objects = {
            name: each
            for name, each in values.items()
            if not isinstance(each, str | None) and not callable(each)
        }
        if objects:
            self._values[id(part)] = objects

    def serialized(self, run: Run, serializer: Serializer) -> Run:
        def theirs_else_ours(value: Any) -> Any:
            try:
                converted = serializer(value)
            except TypeError:  # as with json.dumps: it does not know the type
                converted = value
            return simpler(value) if converted is value else converted

        def redone(part: Part) -> Part:
            values = self._values.get(id(part), {})
            return replace(
                part, **{name: to_json(each, self._mask, theirs_else_ours) for name, each in values.items()}
            )

        suites = [
            replace(suite, cases=list(map(redone, suite.cases)), trials=list(map(redone, suite.trials)))
            for suite in run.suites
        ]
        seal(copy := replace(run, suites=suites))
        return copy

"""What the declaration of a stored field says about it, beyond its type.

A field of the run document is private unless its type is wrapped in `Public[...]`. The run's records
cover it unless its type is wrapped in `Unsealed[...]`.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from ai_eval.core.first_release import FIRST_RELEASE_FIELDS

_Type = TypeVar("_Type")

Public = Annotated[_Type, "public"]
"""Marks a field that a private run keeps. It must never hold text of a case, a model or an evaluator.

If the field holds structs, each of their fields is again private unless it is marked.
"""

Unsealed = Annotated[_Type, "unsealed"]
"""Marks a field that no record covers, such as a time, so that the same results keep the same digest."""

Count = Annotated[int, Meta(ge=0, le=2**53)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]


class PublicPart(NamedTuple):
    """Marks, inside `Annotated`, a field of which a private run keeps only what `extract` returns."""

    extract: Callable[[Any], Any]


class StoredField(NamedTuple):
    """One field of a struct in the run document."""

    name: str
    default: Any
    """None if the field has no default. It is shared, so it must not be changed."""
    is_public: bool
    public_part: PublicPart | None
    is_sealed: bool
    is_later: bool
    """Whether the field was added after the first release, so that stored runs may lack it."""
    structs: tuple[type[Struct], ...]
    """The struct types that the field can hold, directly or in a list, tuple or dict."""


@cache
def stored_fields(struct: type[Struct]) -> tuple[StoredField, ...]:
    """Returns the fields of a struct, with what their declarations say."""
    first_fields = FIRST_RELEASE_FIELDS.get(struct.__name__, "").split()
    fields = []
    for field in msgspec.structs.fields(struct):
        marks = get_args(field.type)[1:] if get_origin(field.type) is Annotated else ()
        fields.append(
            StoredField(
                name=field.name,
                default=_default_of(field),
                is_public="public" in marks,
                public_part=next((mark for mark in marks if isinstance(mark, PublicPart)), None),
                is_sealed="unsealed" not in marks,
                is_later=field.name not in first_fields,
                structs=tuple(_structs_in(field.type)),
            )
        )
    return tuple(fields)


def fields_within(struct: type[Struct]) -> Iterator[StoredField]:
    """Yields the fields of a struct and of every struct that it can hold, at any depth."""
    found = [struct]
    for holder in found:
        for field in stored_fields(holder):
            yield field
            found.extend(inner for inner in field.structs if inner not in found)


def _default_of(field: msgspec.structs.FieldInfo) -> Any:
    if field.default_factory is not msgspec.NODEFAULT:
        return field.default_factory()
    return None if field.required else field.default


def _structs_in(annotation: Any) -> Iterator[type[Struct]]:
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        yield annotation
    for argument in get_args(annotation):
        yield from _structs_in(argument)

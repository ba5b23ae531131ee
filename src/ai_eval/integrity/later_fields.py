"""Finds the fields that were added after the first release and are set, so that records can cover them."""

import math
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

from msgspec import Struct, field, to_builtins
from msgspec.structs import replace

from ai_eval.core.fields import StoredField, fields_within, stored_fields
from ai_eval.integrity.privacy import public_value

_Path = tuple[str | int, ...]


class LaterFields(Struct):
    """The path and value of each later field that is set. Both lists are empty for a first-release run."""

    public: list[tuple[_Path, Any]] = field(default_factory=list)
    """The values as a private run keeps them."""
    private: list[tuple[_Path, Any]] = field(default_factory=list)
    """The full values of the fields that a private run drops, wholly or in part."""


def find_later_fields(struct: Struct, *, skip: Collection[str] = ()) -> LaterFields:
    """Returns the later fields that are set in a struct, at any depth, except under the fields in `skip`."""
    found = LaterFields()
    for stored in _fields_to_visit(type(struct)):
        if stored.name not in skip:
            _visit(found, stored, getattr(struct, stored.name), (stored.name,), is_reachable=True)
    for rows in (found.public, found.private):
        rows.sort(key=lambda row: row[0])  # so that the order in which fields are declared does not count
    return found


def without_later_fields(value: Any) -> Any:
    """Returns a struct, or a list of structs, as the first release would hold it."""
    if isinstance(value, list | tuple):
        return [without_later_fields(item) for item in value]
    if not isinstance(value, Struct):
        return value
    changes = {}
    for stored in stored_fields(type(value)):
        if stored.is_later:
            changes[stored.name] = stored.default
        elif stored.structs:
            changes[stored.name] = without_later_fields(getattr(value, stored.name))
    return replace(value, **changes) if changes else value


def _visit(found: LaterFields, stored: StoredField, value: Any, path: _Path, is_reachable: bool) -> None:
    """Adds one field to `found`. `is_reachable` is false inside a field that a private run drops."""
    is_left_empty = isinstance(value, list | dict) and not value and value == stored.default
    if value is stored.default or (is_left_empty and not stored.public_part):
        return
    if not stored.is_later:
        is_inside_reachable = is_reachable and stored.is_public
        for inner_path, struct in _structs_with_paths(value, path):
            for inner in _fields_to_visit(type(struct)):
                inner_value = getattr(struct, inner.name)
                if inner_value is not inner.default:  # Most are unset, and a call for each is slow.
                    _visit(found, inner, inner_value, (*inner_path, inner.name), is_inside_reachable)
        return
    default = _comparable(stored.default)
    public = _comparable(public_value(stored, value)) if is_reachable else default
    full = _comparable(value)
    if public != default:
        found.public.append((path, public))
    if full != public:
        found.private.append((path, full))


def _structs_with_paths(value: Any, path: _Path) -> Iterator[tuple[_Path, Struct]]:
    if isinstance(value, Struct):
        yield path, value
    elif value:
        for index, struct in enumerate(value):
            yield (*path, index), struct


@cache
def _fields_to_visit(struct: type[Struct]) -> list[StoredField]:
    """Returns the sealed fields that are later ones, or that can hold a struct with a later one."""
    return [
        stored
        for stored in stored_fields(struct)
        if stored.is_sealed and (stored.is_later or any(map(_has_later_field, stored.structs)))
    ]


def _has_later_field(struct: type[Struct]) -> bool:
    return any(stored.is_later and stored.is_sealed for stored in fields_within(struct))


def _comparable(value: Any) -> Any:
    """Returns a value as JSON that is the same before it is stored and after it is read again."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        return int(value) if value.is_integer() else value  # a float field reads 1 back as 1.0
    if isinstance(value, Struct):
        return _comparable_struct(value)
    if isinstance(value, dict):
        return {str(key): _comparable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_comparable, value), key=repr)
    return to_builtins(value)


def _comparable_struct(struct: Struct) -> dict[str, Any]:
    """Leaves out the fields at their defaults, so that adding yet another field changes no digest."""
    values: dict[str, Any] = {}
    config = struct.__struct_config__
    if config.tag_field:
        values[config.tag_field] = config.tag
    for stored in stored_fields(type(struct)):
        value = getattr(struct, stored.name)
        if stored.is_sealed and value is not stored.default:
            value = _comparable(value)
            if value != _comparable(stored.default):
                values[stored.name] = value
    return values

"""Reads JSON that someone else made. A value of the wrong type counts as missing, so that nothing raises."""

import json
from typing import Any

import msgspec

Json = dict[str, Any]

_MAX_COUNT = 10**12


def parse_json(source: str | bytes) -> Any:
    """Returns the value in a JSON text, or None if it is not one."""
    try:
        return msgspec.json.decode(source)
    except (msgspec.DecodeError, ValueError, RecursionError):
        pass  # `json` is slower, but it takes NaN, lone surrogates and a byte order mark.
    try:
        return json.loads(source)
    except (ValueError, RecursionError):
        return None


def as_object(value: Any) -> Json:
    """Returns the value if it is an object, and an empty one otherwise."""
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Json]:
    """Returns the objects in a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: Any) -> str:
    """Returns the value if it is a string, and an empty one otherwise."""
    return value if isinstance(value, str) else ""


def as_count(value: Any) -> int:
    """Returns the value if it is a plausible count, and 0 otherwise."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return int(value) if is_number and 0 <= value < _MAX_COUNT else 0


def dig(value: Any, *keys: str) -> Any:
    """Returns what lies under the keys in nested objects, or None."""
    for key in keys:
        value = as_object(value).get(key)
    return value


def without(body: Json, *keys: str) -> Json:
    """Returns the object without these keys, and without those whose value is null."""
    return {key: value for key, value in body.items() if key not in keys and value is not None}


def parse_arguments(arguments: Any) -> Any:
    """Returns a tool's arguments as a value. Text that is not JSON, as in a call cut short, stays text."""
    parsed = parse_json(arguments) if isinstance(arguments, str) else None
    return arguments if parsed is None else parsed

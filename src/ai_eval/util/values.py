"""Turns any Python value into text, JSON, a digest, or a copy that is safe to give to a user's code."""

import copy
import dataclasses
import datetime
import enum
import hashlib
import json
import math
import re
from collections.abc import Callable, Mapping, Set
from typing import Any, Self

MAX_DEPTH = 100
_IMMUTABLE = (str, int, float, bool, bytes, type(None))
_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_encode_sorted = json.JSONEncoder(sort_keys=True).encode

Serializer = Callable[[Any], Any]


class TypedFloat(float):
    """A number from a file that remembers its spelling, so that `1.10` is still "1.10" as text."""

    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = str(spelling)
        return number


def is_message(value: object) -> bool:
    """Returns whether the value is a LangChain message, without importing LangChain."""
    return hasattr(value, "content") and hasattr(value, "additional_kwargs")


def text_of(value: Any) -> str:
    """Returns the value as text: a string as it is, a message's text, and JSON for anything else."""
    if isinstance(value, enum.Enum):
        return text_of(value.value)
    if isinstance(value, str):
        return value
    if isinstance(value, TypedFloat):
        return value.spelling
    if is_message(value):
        return str(value.text)
    plain = to_json(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def valid_text(text: str) -> str:
    """Returns the text with any lone surrogate written as an escape, so that it can be encoded."""
    if text.isascii():
        return text
    valid = text.encode("utf-8", "backslashreplace").decode()
    is_unchanged = type(text) is str and len(valid) == len(text)
    return text if is_unchanged else valid  # so that a long text is not held twice


def to_json(
    value: Any, clean: Callable[[str], str] = valid_text, serializer: Serializer | None = None
) -> Any:
    """Returns any value as plain JSON values, with `clean` applied to every string.

    `serializer` converts the objects that are not JSON, in place of `simplify_object`.
    """
    return _convert(value, clean, serializer, [])


def _convert(
    value: Any, clean: Callable[[str], str], serializer: Serializer | None, parents: list[int]
) -> Any:
    """Does the work of `to_json`. `parents` holds the ids of the values that contain this one."""
    if type(value) is str:
        return clean(value)
    if value is None or value is True or value is False:
        return value
    if isinstance(value, enum.Enum):
        return _convert(value.value, clean, serializer, parents)
    if isinstance(value, str):
        return clean(str.__str__(value))
    if isinstance(value, int):
        # Python refuses to write a very long integer in decimal.
        return int(value) if value.bit_length() < 4000 else hex(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))
    if id(value) in parents:
        return "<cycle>"
    if len(parents) >= MAX_DEPTH:
        return "<nested too deeply>"
    with_self = [*parents, id(value)]
    if isinstance(value, Mapping):
        return {
            clean(text_of(key)): _convert(item, clean, serializer, with_self) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_convert(item, clean, serializer, with_self) for item in value]
    if serializer:
        return _convert(serializer(value), clean, serializer, with_self)
    try:
        return _convert(simplify_object(value), clean, None, with_self)
    except Exception:  # the object's own code failed; that must not lose the trial
        return f"<{type(value).__name__}>"


def simplify_object(value: Any) -> Any:
    """Returns an object in a form that is one step nearer to JSON. Its parts may still be objects."""
    if is_message(value):
        calls = [{"name": call["name"], "args": call["args"]} for call in getattr(value, "tool_calls", ())]
        return {"content": value.content, "tool_calls": calls} if calls else value.content
    if isinstance(value, type):
        return value.__qualname__
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Set):
        return sorted(value, key=text_of)
    if isinstance(value, bytes | bytearray):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    if getattr(value, "__dict__", None) and repr(value) == object.__repr__(value):
        return vars(value)
    return _MEMORY_ADDRESS.sub("", str(value))  # an address would change a case's digest on every run


def strings_in(value: Any) -> list[str]:
    """Returns the keys and the strings in plain JSON values. It is much faster than `to_json`."""
    strings = []
    waiting = [value]
    for item in waiting:
        if type(item) is str:
            strings.append(item)
        elif type(item) is dict:
            strings += item
            waiting += item.values()
        elif type(item) is list:
            waiting += item
    return strings


def is_nested_deeper(value: Any, limit: int) -> bool:
    """Returns whether JSON values have more levels than this. It does not recurse, so any depth is safe."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        if not level:
            break
        contents = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in contents for item in items if isinstance(item, dict | list)]
    return bool(level)


def digest(value: Any) -> str:
    """Returns a short digest of a value, whatever the order of its keys. Stored runs depend on it."""
    return hashlib.sha256(_encode_sorted(to_json(value)).encode()).hexdigest()[:12]


def safe_copy(value: Any) -> Any:
    """Returns a copy that a user's code may change. Parts that can't be copied are shared."""
    if type(value) in _IMMUTABLE:
        return value
    try:
        return copy.deepcopy(value)
    except Exception:
        return copied_containers(value)


def copied_containers(value: Any, depth: int = 0) -> Any:
    """Copies dicts and lists, but shares the objects in them, since params may hold clients and models."""
    if depth < MAX_DEPTH and type(value) is dict:
        return {key: copied_containers(item, depth + 1) for key, item in value.items()}
    if depth < MAX_DEPTH and type(value) is list:
        return [copied_containers(item, depth + 1) for item in value]
    return value


def quote_briefly(value: Any, limit: int = 80) -> str:
    """Returns a value as JSON for a message, cut to `limit` characters."""
    text = json.dumps(to_json(value), ensure_ascii=False)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def pluralize(number: int, noun: str, plural: str = "") -> str:
    """Returns a number with its noun, such as "1 case" or "2,000 cases"."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def is_plain(value: Any, depth: int = 0) -> bool:
    """Returns whether the value is made of nothing but text, numbers and the built-in containers."""
    if type(value) in (list, tuple, set, frozenset, dict) and depth < MAX_DEPTH:
        items = value.values() if type(value) is dict else value
        return all(is_plain(item, depth + 1) for item in items)
    return isinstance(value, _IMMUTABLE)

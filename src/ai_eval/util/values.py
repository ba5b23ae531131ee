"""Any Python value as text, as JSON, as a digest, or as a copy that is safe to hand out."""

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
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")

Serializer = Callable[[Any], Any]


class TypedFloat(float):
    """A number from a file that remembers its spelling, so that `1.10` is still "1.10" as text."""

    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = str(spelling)
        return number


def is_message(value: object) -> bool:
    """Whether it is a LangChain message, asked without importing LangChain."""
    return hasattr(value, "content") and hasattr(value, "additional_kwargs")


def text_of(value: Any) -> str:
    """What a text method reads: a message's text, or JSON for what is not text."""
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
    """The text, with lone surrogates written as escapes."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def to_json(
    value: Any, clean: Callable[[str], str] = valid_text, serializer: Serializer | None = None
) -> Any:
    """Plain JSON values for anything at all, with `clean` applied to every string."""
    if type(value) is str:
        return clean(value)
    return _convert(value, clean, serializer, [])


def _convert(value: Any, clean: Callable[[str], str], serializer: Serializer | None, above: list[int]) -> Any:
    if value is None or value is True or value is False:
        return value
    if isinstance(value, enum.Enum):
        return _convert(value.value, clean, serializer, above)
    if isinstance(value, str):
        return clean(str.__str__(value))
    if isinstance(value, int):
        return int(value) if value.bit_length() < 4000 else hex(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))
    if id(value) in above:
        return "<cycle>"
    if len(above) >= MAX_DEPTH:
        return "<nested too deeply>"
    inside = [*above, id(value)]
    if isinstance(value, Mapping):
        return {clean(text_of(key)): _convert(item, clean, serializer, inside) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert(item, clean, serializer, inside) for item in value]
    if serializer:
        return _convert(serializer(value), clean, serializer, inside)
    try:
        return _convert(simpler(value), clean, None, inside)
    except Exception:  # the object's own code failed; that must not lose the trial
        return f"<{type(value).__name__}>"


def simpler(value: Any) -> Any:
    """One step from an object toward JSON."""
    if is_message(value):
        calls = [{"name": call["name"], "args": call["args"]} for call in getattr(value, "tool_calls", ())]
        return {"content": value.content, "tool_calls": calls} if calls else value.content
    if isinstance(value, type):
        return value.__qualname__
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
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
    return _ADDRESS.sub("", str(value))  # an address would change a case's digest on every run


def digest(value: Any) -> str:
    """A short identity for a value, whatever the order of its keys. Stored runs depend on it."""
    return hashlib.sha256(json.dumps(to_json(value), sort_keys=True).encode()).hexdigest()[:12]


def safe_copy(value: Any) -> Any:
    """A copy for user code that may change it. What can't be copied is shared."""
    if type(value) in _IMMUTABLE:
        return value
    try:
        return copy.deepcopy(value)
    except Exception:
        return copied_containers(value)


def copied_containers(value: Any, depth: int = 0) -> Any:
    """Copy dicts and lists but share what is in them: params may hold clients and models."""
    if depth < MAX_DEPTH and type(value) is dict:
        return {key: copied_containers(item, depth + 1) for key, item in value.items()}
    if depth < MAX_DEPTH and type(value) is list:
        return [copied_containers(item, depth + 1) for item in value]
    return value


def quote_briefly(value: Any, limit: int = 80) -> str:
    """A value as it is quoted in a message."""
    text = json.dumps(to_json(value), ensure_ascii=False)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def pluralize(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def is_plain(value: Any, depth: int = 0) -> bool:
    """Whether it is made of nothing but text, numbers and the built-in containers."""
    if type(value) in (list, tuple, set, frozenset, dict) and depth < MAX_DEPTH:
        return all(is_plain(each, depth + 1) for each in (value.values() if type(value) is dict else value))
    return isinstance(value, _IMMUTABLE)

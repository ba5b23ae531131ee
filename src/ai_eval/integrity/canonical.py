"""JSON of any depth: its RFC 8785 form, a copy, and a reader. The libraries for these all recurse."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import rfc8785

_SPACE = re.compile(r"[ \t\n\r]*")
_scalar_at = json.JSONDecoder().raw_decode


def canonical(value: Any) -> bytes:
    """Raises `ValueError`, with the place, for what JSON can't hold."""
    pieces: list[bytes] = []
    # By id, in order of depth: the containers that are being written. Holding them keeps their ids in use.
    above: dict[int, tuple[Any, Iterator[tuple[bytes, str | int, Any]], bytes]] = {}
    stack: list[int] = []
    path: list[str | int] = []
    try:
        while True:
            if not isinstance(value, list | tuple | Mapping):
                pieces.append(_scalar(value))
            elif id(value) in above:
                raise ValueError("it contains itself")
            else:
                is_object = isinstance(value, Mapping)
                above[id(value)] = (value, _members(value), b"}" if is_object else b"]")
                pieces.append(b"{" if is_object else b"[")
                stack.append(id(value))
                path.append("")
            while stack and not (member := next(above[stack[-1]][1], None)):
                pieces.append(above.pop(stack.pop())[2])
                path.pop()
            if not stack or not member:
                return b"".join(pieces)
            lead, path[-1], value = member
            pieces.append(lead)
    except ValueError as error:
        place = ("…" if len(path) > 10 else "") + ".".join(str(step)[:40] for step in path[-10:])
        raise ValueError(f"{place}: {error}" if place else str(error)) from None


def _members(container: Any) -> Iterator[tuple[bytes, str | int, Any]]:
    """Each with the bytes that go before it."""
    if not isinstance(container, Mapping):
        return ((b"," if index else b"", index, item) for index, item in enumerate(container))
    if not all(isinstance(key, str) for key in container):
        raise ValueError("its keys must be strings")
    keys = sorted(container, key=lambda key: key.encode("utf-16-be"))
    return (
        (b"%b%b:" % (b"," if index else b"", rfc8785.dumps(key)), key, container[key])
        for index, key in enumerate(keys)
    )


def _scalar(value: Any) -> bytes:
    # A large float is written without an exponent, so Python reads it back as an integer.
    is_large = isinstance(value, int) and 2**53 <= abs(value) < 10**21
    if is_large and (digits := rfc8785.dumps(float(value))) == b"%d" % value:
        return digits
    return rfc8785.dumps(value)


def copied(value: Any) -> Any:
    """In plain dicts and lists. The value must have no cycle."""
    root = [value]
    waiting: list[tuple[Any, Any]] = [(root, 0)]
    while waiting:
        parent, key = waiting.pop()
        if isinstance(parent[key], Mapping):
            parent[key] = copy = dict(parent[key])
            waiting += ((copy, each) for each in copy)
        elif isinstance(parent[key], list | tuple):
            parent[key] = items = list(parent[key])
            waiting += ((items, index) for index in range(len(items)))
    return root[0]


def parse(text: str) -> Any:
    """Raises `JSONDecodeError`, also for a repeated key: readers disagree on which of the two counts."""
    root: list[Any] = []
    stack: list[Any] = [root]
    at = 0

    def take(token: str) -> bool:
        nonlocal at
        at = _SPACE.match(text, at).end()  # type: ignore[union-attr]
        found = text.startswith(token, at)
        at += len(token) * found
        return found

    def need(holds: bool, message: str) -> None:
        if not holds:
            raise json.JSONDecodeError(message, text, at)

    while len(stack) > 1 or not root:
        inside = stack[-1]
        is_object = isinstance(inside, dict)
        if inside is not root and take("}" if is_object else "]"):
            stack.pop()
            continue
        need(not inside or take(","), "Expecting ','")
        if is_object:
            need(take('"'), "Expecting a key")
            key, at = _scalar_at(text, at - 1)
            need(key not in inside, "A key is repeated")
            need(take(":"), "Expecting ':'")
        value: Any = {} if take("{") else [] if take("[") else None
        if value is None:
            value, at = _scalar_at(text, at)
        else:
            stack.append(value)
        if is_object:
            inside[key] = value
        else:
            inside.append(value)
    need(not text[at:].strip(" \t\n\r"), "Extra data")
    return root[0]

"""Writes, copies and reads JSON of any depth. The libraries for these jobs recurse, and so have a limit."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import rfc8785

_SPACE = re.compile(r"[ \t\n\r]*")
_scalar_at = json.JSONDecoder().raw_decode

_Member = tuple[bytes, str | int, Any]
"""One member of an object or array: the bytes that go before it, its key or index, and its value."""


def canonical_json(value: Any) -> bytes:
    """Returns the value as RFC 8785 JSON. Raises `ValueError`, with the place, for what JSON can't hold."""
    pieces: list[bytes] = []
    # The containers that are being written, outermost first, with the members that each has left.
    stack: list[tuple[Any, Iterator[_Member]]] = []
    ids_on_stack: set[int] = set()
    path: list[str | int] = []
    try:
        while True:
            if not isinstance(value, list | tuple | Mapping):
                pieces.append(_scalar_json(value))
            elif id(value) in ids_on_stack:
                raise ValueError("it contains itself")
            else:
                stack.append((value, _members(value)))
                ids_on_stack.add(id(value))
                path.append("")
                pieces.append(b"{" if isinstance(value, Mapping) else b"[")
            # Close each container that has no member left, and go on with the first member that remains.
            member = None
            while stack and (member := next(stack[-1][1], None)) is None:
                container, _ = stack.pop()
                ids_on_stack.remove(id(container))
                path.pop()
                pieces.append(b"}" if isinstance(container, Mapping) else b"]")
            if member is None:
                return b"".join(pieces)
            prefix, key, value = member
            path[-1] = key
            pieces.append(prefix)
    except ValueError as error:
        place = ".".join(str(step)[:40] for step in path[-10:])
        if len(path) > 10:
            place = f"…{place}"
        raise ValueError(f"{place}: {error}" if place else str(error)) from None


def _members(container: Any) -> Iterator[_Member]:
    """Returns the members of an object or array, in the order in which RFC 8785 writes them."""
    if not isinstance(container, Mapping):
        return ((b"," if index else b"", index, item) for index, item in enumerate(container))
    if not all(isinstance(key, str) for key in container):
        raise ValueError("its keys must be strings")
    keys = sorted(container, key=lambda key: key.encode("utf-16-be"))
    return (
        (b"%b%b:" % (b"," if index else b"", rfc8785.dumps(key)), key, container[key])
        for index, key in enumerate(keys)
    )


def _scalar_json(value: Any) -> bytes:
    # A large float is written without an exponent, so Python reads it back as an integer, which the library
    # refuses. Such an integer is accepted if writing it as a float gives the same digits.
    is_large = isinstance(value, int) and 2**53 <= abs(value) < 10**21
    if is_large and (digits := rfc8785.dumps(float(value))) == b"%d" % value:
        return digits
    return rfc8785.dumps(value)


def plain_copy(value: Any) -> Any:
    """Returns a deep copy made of plain dicts and lists. The value must not contain itself."""
    root = [value]
    pending: list[tuple[Any, Any]] = [(root, 0)]
    while pending:
        parent, key = pending.pop()
        child = parent[key]
        if isinstance(child, Mapping):
            parent[key] = dict(child)
            pending.extend((parent[key], name) for name in parent[key])
        elif isinstance(child, list | tuple):
            parent[key] = list(child)
            pending.extend((parent[key], index) for index in range(len(child)))
    return root[0]


class _Cursor:
    """A position in JSON text that is being read."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0

    def accept(self, token: str) -> bool:
        """Skips white space, then moves past the token if it comes next. Returns whether it did."""
        self.position = _SPACE.match(self.text, self.position).end()  # type: ignore[union-attr]
        if not self.text.startswith(token, self.position):
            return False
        self.position += len(token)
        return True

    def require(self, condition: bool, message: str) -> None:
        if not condition:
            raise json.JSONDecodeError(message, self.text, self.position)

    def read_key(self, earlier_keys: Mapping[str, Any]) -> str:
        self.require(self.accept('"'), "Expecting a key")
        key, self.position = _scalar_at(self.text, self.position - 1)
        self.require(key not in earlier_keys, "A key is repeated")
        self.require(self.accept(":"), "Expecting ':'")
        return str(key)

    def read_value_start(self) -> Any:
        """Returns the next scalar, or an empty container for the caller to fill."""
        if self.accept("{"):
            return {}
        if self.accept("["):
            return []
        value, self.position = _scalar_at(self.text, self.position)
        return value


def parse_json(text: str) -> Any:
    """Returns the value in JSON text, or raises `JSONDecodeError`.

    A repeated key is an error, because JSON readers disagree on which of the two values counts.
    """
    cursor = _Cursor(text)
    root = cursor.read_value_start()
    unclosed = [root] if isinstance(root, dict | list) else []
    while unclosed:
        container = unclosed[-1]
        if cursor.accept("}" if isinstance(container, dict) else "]"):
            unclosed.pop()
            continue
        if container:
            cursor.require(cursor.accept(","), "Expecting ','")
        if isinstance(container, dict):
            key = cursor.read_key(container)
            value = cursor.read_value_start()
            container[key] = value
        else:
            value = cursor.read_value_start()
            container.append(value)
        if isinstance(value, dict | list):
            unclosed.append(value)
    cursor.require(not text[cursor.position :].strip(" \t\n\r"), "Extra data")
    return root

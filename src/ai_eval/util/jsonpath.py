"""Paths into JSON values, such as `items[0].name`."""

import re
from typing import Any

KeyPath = tuple[str | int, ...]

# One step of a path: [0], ["key"], ['key'] or .key. Only the first group is an index.
_STEP = re.compile(r"""\[(-?\d{1,9})\]|\["([^"]*)"\]|\['([^']*)'\]|(?:^|\.)([^.\[\]]+)""")


def parse_path(path: str) -> KeyPath:
    """Returns a path's keys and indexes, or raises `ValueError`. A leading `$` means the whole value."""
    rest = re.sub(r"^\$(?=[.\[]|$)", "", path)
    steps: list[str | int] = []
    position = 0
    while position < len(rest):
        if not (step := _STEP.match(rest, position)):
            raise ValueError(f"'{path}' is not a path")
        steps.append(int(step[1]) if step[1] else step[step.lastindex or 0])
        position = step.end()
    return tuple(steps)


def show_path(path: KeyPath) -> str:
    """Returns a path as a user would write it."""
    text = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return text.lstrip(".") or "$"


def follow(value: Any, path: KeyPath) -> Any:
    """Returns what is at a path. Raises `LookupError` with the path up to the step that is missing."""
    for depth, step in enumerate(path, 1):
        try:
            if not isinstance(value, list | dict):
                raise KeyError
            value = value[int(step)] if isinstance(value, list) else value[str(step)]
        except (LookupError, ValueError):
            raise LookupError(show_path(path[:depth])) from None
    return value

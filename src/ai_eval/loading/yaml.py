"""YAML as it was typed: `NO`, `01234`, `12:30` and dates stay text, and a repeated key is refused.

Values are built from the parser's events, which gives their lines, and bounds nesting and aliases on the way.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import yaml

from ai_eval.core.errors import EvalError, Problem
from ai_eval.core.suite import KeyPath
from ai_eval.core.values import MAX_DEPTH, TypedFloat

MAX_ALIAS_GROWTH = 10_000_000
"""Characters that aliases may add to a file; each value counts for 10 besides its text."""

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FLOAT = re.compile(r"-?((0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?|[1-9][eE]-[0-9]+)")
_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
# Under these keys `True` and `NULL` are more likely an answer than a constant.
_TEXT_KEYS = ("input", "expected", "value", "id", "name", "label")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _scalar(event: yaml.ScalarEvent, key: str | None) -> Any:
    text = event.value
    if event.style or event.tag == "tag:yaml.org,2002:str":
        return text
    if (word := text if key in _TEXT_KEYS else text.lower()) in _CONSTANTS:
        return _CONSTANTS[word]
    if _INTEGER.fullmatch(text):
        return int(text)
    return TypedFloat(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else text


@dataclass
class _Node:
    value: Any
    line: int
    anchor: str | None = None
    size: int = 10
    depth: int = 0
    key: str | None = None
    merged: list[Any] = field(default_factory=list)


class _Builder:
    def __init__(self, shown: str) -> None:
        self.root = _Node([], 1)
        self.lines: dict[tuple[int, str | int], int] = {}
        self._shown = shown
        self._open = [self.root]
        self._anchors: dict[str, _Node] = {}
        self._growth = 0

    def _refuse(self, message: str, line: int, fix: str | None = None) -> EvalError:
        return EvalError(Problem(message, self._shown, line, fix))

    def take(self, event: Any) -> None:
        line = event.start_mark.line + 1
        parent = self._open[-1]
        wants_key = isinstance(parent.value, dict) and parent.key is None
        if getattr(event, "tag", None) and not event.tag.endswith((":str", ":int", ":float", ":bool")):
            raise self._refuse(f"the tag '{event.tag}' is not supported", line, "Quote the text.")
        if isinstance(event, yaml.CollectionEndEvent):
            self._close(self._open.pop())
        elif isinstance(event, yaml.ScalarEvent) and wants_key:
            self._take_key(parent, event.value, line)
        elif wants_key:
            raise self._refuse("a key must be plain text", line, "Quote a value that starts with '{'.")
        elif isinstance(event, yaml.ScalarEvent):
            self._add(_Node(_scalar(event, parent.key), line, event.anchor, 10 + len(event.value)))
        elif isinstance(event, yaml.CollectionStartEvent):
            self._check_depth(1, line)
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            self._open.append(_Node(empty, line, event.anchor, depth=1))
        elif isinstance(event, yaml.AliasEvent):
            self._take_alias(str(event.anchor), line)

    def _check_depth(self, depth: int, line: int) -> None:
        if len(self._open) - 1 + depth > MAX_DEPTH:
            raise self._refuse(f"it is nested deeper than the limit of {MAX_DEPTH} levels", line)

    def _take_key(self, mapping: _Node, key: str, line: int) -> None:
        if key in mapping.value:
            first = self.lines[id(mapping.value), key]
            raise self._refuse(
                f"the key '{key}' is repeated", line, f"Keep this one or that of line {first}."
            )
        mapping.key = key
        mapping.size += len(key)
        self.lines[id(mapping.value), key] = line

    def _take_alias(self, name: str, line: int) -> None:
        if not (node := self._anchors.get(name)):
            fix = "An alias can't be used before its anchor ends. Quote a value that starts with '*'."
            raise self._refuse(f"there is no anchor '{name}' here", line, fix)
        self._growth += node.size
        if self._growth > MAX_ALIAS_GROWTH:
            raise self._refuse("aliases expand the file past the limit of 10 MB", line, "Use fewer of them.")
        self._check_depth(node.depth, line)
        self._add(_Node(node.value, line, None, node.size, node.depth))

    def _close(self, node: _Node) -> None:
        for source in node.merged:
            if not isinstance(source, dict):
                raise self._refuse("only mappings can be merged with '<<'", node.line)
            node.value.update({key: value for key, value in source.items() if key not in node.value})
        self._add(node)

    def _add(self, node: _Node) -> None:
        parent = self._open[-1]
        parent.size += node.size
        parent.depth = max(parent.depth, node.depth + 1)
        if node.anchor:
            self._anchors[node.anchor] = node
        if isinstance(parent.value, list):
            self.lines[id(parent.value), len(parent.value)] = node.line
            parent.value.append(node.value)
        elif parent.key == "<<":
            parent.merged += node.value if isinstance(node.value, list) else [node.value]
        else:
            parent.value[parent.key] = node.value
        parent.key = None


def read_yaml(text: str, shown: str) -> tuple[Any, Callable[[KeyPath], int | None]]:
    builder = _Builder(shown)
    try:
        for event in yaml.parse(text, Loader=_LOADER):
            builder.take(event)
    except yaml.YAMLError as error:
        raise EvalError(_syntax_problem(error, text, shown)) from None
    documents = [each for each in builder.root.value if each is not None]
    if len(documents) > 1:
        line = builder.lines[id(builder.root.value), 1]
        raise EvalError(
            Problem("the file holds several YAML documents", shown, line, "Use one file for each.")
        )
    root = documents[0] if documents else None

    def line_of(path: KeyPath) -> int | None:
        value: Any = root
        line = builder.lines.get((id(builder.root.value), 0), 1)
        for step in path:
            if (id(value), step) not in builder.lines or step == "<<":
                break
            line, value = builder.lines[id(value), step], value[step]
        return line

    return root, line_of


def _syntax_problem(error: yaml.YAMLError, text: str, shown: str) -> Problem:
    mark = getattr(error, "problem_mark", None)
    cause = getattr(error, "problem", None) or getattr(error, "reason", "it can't be parsed")
    line = mark.line + 1 if mark else text.encode().count(b"\n", 0, getattr(error, "position", 0)) + 1
    fix = "Check the indentation, and quote text that holds ': ' or starts with a symbol."
    if "\t" in "".join(text.split("\n")[line - 1 : line]):
        fix = "Indent with spaces, not tabs."
    elif "escape" in cause:
        fix = "Put text with backslashes in single quotes."
    return Problem(f"not valid YAML: {cause}", shown, line, fix)

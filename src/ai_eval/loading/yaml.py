"""YAML as it was typed: `NO`, `01234`, `12:30` and dates stay text, and a repeated key is refused.

Values are built from the parser's events, which gives their lines, and bounds nesting and aliases on the way.
"""

import math
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import yaml

from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.values import MAX_DEPTH, TypedFloat

MAX_ALIAS_GROWTH = 10_000_000
"""Characters that aliases may add to a file; each value counts for 10 besides its text."""

_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FLOAT = re.compile(r"-?((0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?|[1-9][eE]-[0-9]+)")
_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
# Under these keys `True` and `NULL` are more likely an answer than a constant, and `#42` than a comment.
_TEXT_KEYS = frozenset("input expected value id name label prompt system content rubric".split())
_HASH = re.compile(r"[ \t]+#[^\s#]")
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "map", "seq")}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def unquoted(text: str, is_prose: bool = False) -> Any:
    """What the text stands for when it has no quotes."""
    if (word := text if is_prose else text.lower()) in _CONSTANTS:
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
    is_merge: bool = False
    is_prose: bool = False
    merged: list[Any] = field(default_factory=list)


class _Builder:
    def __init__(self, text: str, shown: str, text_keys: Collection[str]) -> None:
        self.root = _Node([], 1)
        self.lines: dict[tuple[int, str | int], int] = {}
        self._text = text
        self._shown = shown
        self._text_keys = _TEXT_KEYS | {key.lower() for key in text_keys}
        self._open = [self.root]
        self._anchors: dict[str, _Node] = {}
        self._growth = 0

    def _refuse(self, message: str, line: int, fix: str | None = None) -> EvalError:
        return EvalError(Problem(message, self._shown, line, fix))

    def take(self, event: Any) -> None:
        line = event.start_mark.line + 1
        parent = self._open[-1]
        wants_key = isinstance(parent.value, dict) and parent.key is None
        if getattr(event, "tag", None) and event.tag not in _TAGS:
            raise self._refuse(f"the tag '{event.tag}' is not supported", line, "Quote the text.")
        if isinstance(event, yaml.CollectionEndEvent):
            self._close(self._open.pop())
        elif isinstance(event, yaml.ScalarEvent) and wants_key:
            self._take_key(parent, event, line)
        elif wants_key:
            raise self._refuse("a key must be plain text", line, "Quote a value that starts with '{'.")
        elif isinstance(event, yaml.ScalarEvent):
            self._add(_Node(self._scalar(event, parent, line), line, event.anchor, 10 + len(event.value)))
        elif isinstance(event, yaml.CollectionStartEvent):
            self._check_depth(1, line)
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            self._open.append(_Node(empty, line, event.anchor, depth=1, is_prose=parent.is_prose))
        elif isinstance(event, yaml.AliasEvent):
            self._take_alias(str(event.anchor), line)

    def _scalar(self, event: Any, parent: _Node, line: int) -> Any:
        if event.style or event.tag:
            return event.value
        if parent.is_prose and _HASH.match(self._text, event.end_mark.index):
            fix = "Quote the text, or put a space after the '#' of a comment."
            raise self._refuse("'#' starts a comment here, which cuts the text short", line, fix)
        return unquoted(event.value, parent.is_prose)

    def _check_depth(self, depth: int, line: int) -> None:
        if len(self._open) - 1 + depth > MAX_DEPTH:
            raise self._refuse(_TOO_DEEP, line)

    def _take_key(self, mapping: _Node, event: yaml.ScalarEvent, line: int) -> None:
        if (key := event.value) in mapping.value:
            first = self.lines[id(mapping.value), key]
            raise self._refuse(
                f"the key '{key}' is repeated", line, f"Keep this one or that of line {first}."
            )
        mapping.key = key
        mapping.is_merge = key == "<<" and not event.style
        mapping.is_prose = key.lower() in self._text_keys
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
        elif parent.is_merge:
            parent.merged += node.value if isinstance(node.value, list) else [node.value]
        else:
            parent.value[parent.key] = node.value
        parent.key = None


def read_yaml(
    text: str, shown: str, text_keys: Collection[str] = ()
) -> tuple[Any, Callable[[KeyPath], int | None]]:
    builder = _Builder(text, shown, text_keys)
    try:
        for event in yaml.parse(text, Loader=_LOADER):
            builder.take(event)
    except yaml.YAMLError as error:
        raise EvalError(_syntax_problem(error, text, shown)) from None
    documents = [
        (each, builder.lines[id(builder.root.value), index])
        for index, each in enumerate(builder.root.value)
        if each is not None
    ]
    if len(documents) > 1:
        fix = "Use one file for each, or make them one list."
        raise EvalError(Problem("the file holds several YAML documents", shown, documents[1][1], fix))
    root, first_line = documents[0] if documents else (None, 1)

    def line_of(path: KeyPath) -> int | None:
        value: Any = root
        line = first_line
        with suppress(LookupError, TypeError):
            for step in path:
                line, value = builder.lines[id(value), step], value[step]
        return line

    return root, line_of


def _syntax_problem(error: yaml.YAMLError, text: str, shown: str) -> Problem:
    mark = getattr(error, "problem_mark", None)
    cause = getattr(error, "problem", None) or getattr(error, "reason", "it can't be parsed")
    line = mark.line + 1 if mark else text.encode().count(b"\n", 0, getattr(error, "position", 0)) + 1
    if "nesting depth" in cause:  # the parser looks ahead, and may meet its own limit first
        return Problem(_TOO_DEEP, shown, line)
    fix = "Check the indentation, and quote text that holds ': ' or starts with a symbol."
    if "\t" in "".join(text.split("\n")[line - 1 : line]):
        fix = "Indent with spaces, not tabs."
    elif "escape" in cause:
        fix = "Put text with backslashes in single quotes."
    return Problem(f"not valid YAML: {cause}", shown, line, fix)

"""Reads YAML as it was typed: `NO`, `01234`, `12:30` and dates stay text, and a repeated key is refused.

Values are built from the parser's events. That gives their lines, and lets us limit nesting and aliases.
"""

import math
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import yaml
from msgspec import Struct, field

from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.values import MAX_DEPTH, TypedFloat

MAX_ALIAS_GROWTH = 10_000_000
"""The number of characters that aliases may add to a file."""
_SIZE_OF_A_VALUE = 10
"""What each value counts for against that limit, besides its text."""

_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FLOAT = re.compile(r"-?((0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?|[1-9][eE]-[0-9]+)")
_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
# Under these keys `True` and `NULL` are more likely an answer than a constant, and `#42` than a comment.
_TEXT_KEYS = frozenset("input expected value id name label prompt system content rubric".split())
_HASH_WITHOUT_SPACE = re.compile(r"[ \t]+#[^\s#]")
_SUPPORTED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "map", "seq")}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def unquoted(text: str, is_prose: bool = False) -> Any:
    """Returns the value that YAML text without quotes stands for. In prose, only lower case is a constant."""
    word = text if is_prose else text.lower()
    if word in _CONSTANTS:
        return _CONSTANTS[word]
    if _INTEGER.fullmatch(text):
        return int(text)
    return TypedFloat(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else text


class _Node(Struct):
    """A value that is being built, with what is needed to place it and to enforce the limits."""

    value: Any
    line: int
    anchor: str | None = None
    size: int = _SIZE_OF_A_VALUE
    """Roughly how many characters an alias of this value would add."""
    depth: int = 0
    """How many levels of lists and mappings the value has."""
    key: str | None = None
    """In a mapping, the key whose value comes next."""
    is_merge: bool = False
    """Whether that key is YAML's `<<`, which merges other mappings into this one."""
    is_prose: bool = False
    """Whether the next value is under a key that usually holds text."""
    merged: list[Any] = field(default_factory=list)
    """The values that were given for `<<`."""


class _Builder:
    """Builds plain values from the parser's events."""

    def __init__(self, text: str, shown: str, text_keys: Collection[str]) -> None:
        self.root = _Node([], 1)
        """The list of the file's documents."""
        self.lines: dict[tuple[int, str | int], int] = {}
        """The line of each value, by the `id` of its list or mapping and its index or key there."""
        self._text = text
        self._shown = shown
        self._text_keys = _TEXT_KEYS | {key.lower() for key in text_keys}
        self._open_nodes = [self.root]
        self._anchors: dict[str, _Node] = {}
        self._alias_growth = 0

    def _error(self, message: str, line: int, fix: str | None = None) -> EvalError:
        return EvalError(Problem(message, self._shown, line, fix))

    def take(self, event: Any) -> None:
        """Handles the parser's next event."""
        line = event.start_mark.line + 1
        parent = self._open_nodes[-1]
        wants_key = isinstance(parent.value, dict) and parent.key is None
        if getattr(event, "tag", None) and event.tag not in _SUPPORTED_TAGS:
            raise self._error(f"the tag '{event.tag}' is not supported", line, "Quote the text.")
        if isinstance(event, yaml.CollectionEndEvent):
            self._close(self._open_nodes.pop())
        elif isinstance(event, yaml.ScalarEvent) and wants_key:
            self._take_key(parent, event, line)
        elif wants_key:
            raise self._error("a key must be plain text", line, "Quote a value that starts with '{'.")
        elif isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, parent, line)
            self._add(_Node(value, line, event.anchor, size=_SIZE_OF_A_VALUE + len(event.value)))
        elif isinstance(event, yaml.CollectionStartEvent):
            self._check_depth(1, line)
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            self._open_nodes.append(_Node(empty, line, event.anchor, depth=1, is_prose=parent.is_prose))
        elif isinstance(event, yaml.AliasEvent):
            self._take_alias(str(event.anchor), line)

    def _scalar(self, event: Any, parent: _Node, line: int) -> Any:
        if event.style or event.tag:  # It is quoted, a block, or tagged as text.
            return event.value
        if parent.is_prose and _HASH_WITHOUT_SPACE.match(self._text, event.end_mark.index):
            fix = "Quote the text, or put a space after the '#' of a comment."
            raise self._error("'#' starts a comment here, which cuts the text short", line, fix)
        return unquoted(event.value, parent.is_prose)

    def _check_depth(self, depth: int, line: int) -> None:
        if len(self._open_nodes) - 1 + depth > MAX_DEPTH:
            raise self._error(_TOO_DEEP, line)

    def _take_key(self, mapping: _Node, event: yaml.ScalarEvent, line: int) -> None:
        key = event.value
        if key in mapping.value:
            first = self.lines[id(mapping.value), key]
            raise self._error(f"the key '{key}' is repeated", line, f"Keep this one or that of line {first}.")
        mapping.key = key
        mapping.is_merge = key == "<<" and not event.style
        mapping.is_prose = key.lower() in self._text_keys
        mapping.size += len(key)
        self.lines[id(mapping.value), key] = line

    def _take_alias(self, name: str, line: int) -> None:
        if not (node := self._anchors.get(name)):
            fix = "An alias can't be used before its anchor ends. Quote a value that starts with '*'."
            raise self._error(f"there is no anchor '{name}' here", line, fix)
        self._alias_growth += node.size
        if self._alias_growth > MAX_ALIAS_GROWTH:
            raise self._error("aliases expand the file past the limit of 10 MB", line, "Use fewer of them.")
        self._check_depth(node.depth, line)
        self._add(_Node(node.value, line, size=node.size, depth=node.depth))

    def _close(self, node: _Node) -> None:
        """Finishes a list or a mapping. A mapping's own keys take precedence over merged ones."""
        for source in node.merged:
            if not isinstance(source, dict):
                raise self._error("only mappings can be merged with '<<'", node.line)
            node.value.update({key: value for key, value in source.items() if key not in node.value})
        self._add(node)

    def _add(self, node: _Node) -> None:
        """Puts a finished value into the list or mapping that is open."""
        parent = self._open_nodes[-1]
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
    """Returns the value of the text's one document, and a function that finds the line of a path in it."""
    builder = _Builder(text, shown, text_keys)
    try:
        for event in yaml.parse(text, Loader=_LOADER):
            builder.take(event)
    except yaml.YAMLError as error:
        raise EvalError(_syntax_problem(error, text, shown)) from None
    documents = [
        (document, builder.lines[id(builder.root.value), index])
        for index, document in enumerate(builder.root.value)
        if document is not None
    ]
    if len(documents) > 1:
        _, second_line = documents[1]
        fix = "Use one file for each, or make them one list."
        raise EvalError(Problem("the file holds several YAML documents", shown, second_line, fix))
    root, first_line = documents[0] if documents else (None, 1)

    def line_of(path: KeyPath) -> int | None:
        value: Any = root
        line = first_line
        with suppress(LookupError, TypeError):
            for step in path:
                line = builder.lines[id(value), step]
                value = value[step]
        return line

    return root, line_of


def _syntax_problem(error: yaml.YAMLError, text: str, shown: str) -> Problem:
    """Returns the parser's error as a problem, with its line and the likeliest fix."""
    mark = getattr(error, "problem_mark", None)
    cause = getattr(error, "problem", None) or getattr(error, "reason", "it can't be parsed")
    if mark:
        line = mark.line + 1
    else:  # An error about a forbidden character has only a position in bytes.
        position = getattr(error, "position", 0)
        line = text.encode().count(b"\n", 0, position) + 1
    if "nesting depth" in cause:  # The parser looks ahead, and may meet its own limit before ours.
        return Problem(_TOO_DEEP, shown, line)
    fix = "Check the indentation, and quote text that holds ': ' or starts with a symbol."
    if "\t" in "".join(text.split("\n")[line - 1 : line]):
        fix = "Indent with spaces, not tabs."
    elif "escape" in cause:
        fix = "Put text with backslashes in single quotes."
    return Problem(f"not valid YAML: {cause}", shown, line, fix)

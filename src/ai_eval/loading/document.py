"""YAML, TOML and JSON files as plain values, with a way to find the line of each."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.values import MAX_DEPTH, TypedFloat

MAX_FILE_BYTES = 100 * 1024**2


@dataclass(frozen=True)
class Document:
    value: Any
    line_of: Callable[[KeyPath], int | None]


def read_text(path: Path, shown: str) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise EvalError(Problem("the file is over the limit of 100 MiB", shown, fix="Split it."))
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise EvalError(Problem(f"can't be read: {error.strerror}", shown)) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _not_utf8(path, shown, line) from None
    if "\0" in text:
        raise _not_utf8(path, shown, text.count("\n", 0, text.index("\0")) + 1)
    return text


def _not_utf8(path: Path, shown: str, line: int) -> EvalError:
    in_excel = ' In Excel, that is Save As, "CSV UTF-8".' if path.suffix.lower() in (".csv", ".tsv") else ""
    return EvalError(Problem("the file is not UTF-8 text", shown, line, f"Save it as UTF-8.{in_excel}"))


def read_data(path: Path, shown: str) -> str:
    """The text of a file that is to be parsed."""
    text = read_text(path, shown)
    if text.startswith("```"):
        raise EvalError(Problem("the file starts with a Markdown fence", shown, 1, "Remove the ``` lines."))
    return text


def read_document(path: Path, shown: str, text_keys: Collection[str] = ()) -> Document:
    """`text_keys` are more keys under which YAML is likely to hold prose."""
    text = read_data(path, shown)
    try:
        return _parsed(text, path.suffix.lower(), shown, text_keys)
    except EvalError as error:
        raise EvalError(_with_unseen_cause(error.problems[0], text)) from None


def _with_unseen_cause(problem: Problem, text: str) -> Problem:
    """Text that was pasted from a web page may fail to parse for a reason that no editor shows."""
    nearby = text.split("\n")[max((problem.line or 1) - 2, 0) : problem.line]
    if problem.message.startswith("not valid") and any(
        re.search("(^ *|[:=,] ?)\xa0", each) for each in nearby
    ):
        return replace(problem, fix="There is a no-break space (U+00A0) here; type a plain space instead.")
    return problem


def _parsed(text: str, suffix: str, shown: str, text_keys: Collection[str]) -> Document:
    match suffix:
        case ".toml":
            return _read_toml(text, shown)
        case ".json" if text.strip():
            return Document(parse_json(text, shown), _json_lines(text))
        case ".json":
            return Document(None, lambda path: 1)
        case _:
            from ai_eval.loading.yaml import read_yaml

            return Document(*read_yaml(text, shown, text_keys))


def _number(spelling: str) -> float | str:
    number = TypedFloat(spelling)
    return number if math.isfinite(number) else spelling  # NaN would pass every bound of the schema


def _too_deep(shown: str, line: int | None = None) -> EvalError:
    return EvalError(Problem(f"it is nested deeper than the limit of {MAX_DEPTH} levels", shown, line))


def _check_depth(value: Any, shown: str, line: int | None = None) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if isinstance(each, list | dict)]
        if not containers:
            return
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    raise _too_deep(shown, line)


class _RepeatedKey(Exception):
    pass


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen: dict[str, Any] = {}
    for key, value in pairs:
        if key in seen:
            raise _RepeatedKey(key)
        seen[key] = value
    return seen


_JSON = json.JSONDecoder(parse_float=_number, parse_constant=str, object_pairs_hook=_without_repeats)


def parse_json(text: str, shown: str, line: int | None = None) -> Any:
    """`line` is where the text stands, if it is one line of a larger file."""
    try:
        value = _JSON.decode(text)
    except json.JSONDecodeError as error:
        message = f"not valid JSON: {error.msg.removesuffix(' at').removesuffix(' starting')}"
        raise EvalError(Problem(message, shown, line or error.lineno, _json_fix(error, line))) from None
    except ValueError:
        raise EvalError(Problem("a number has too many digits", shown, line, "Quote it.")) from None
    except RecursionError:
        raise _too_deep(shown, line) from None
    except _RepeatedKey as repeated:
        line = line or text.count("\n", 0, _repeat_in(text, _skip(text, 0))) + 1
        raise EvalError(Problem(f"the key '{repeated}' is repeated", shown, line, "Keep one.")) from None
    _check_depth(value, shown, line)
    return value


def _json_fix(error: json.JSONDecodeError, line: int | None) -> str | None:
    before, after = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 1]
    if "trailing comma" in error.msg or (before == "," and after in ("]", "}")):
        return "JSON allows no comma after the last item."
    if after in ("/", "#"):
        return "JSON allows no comments."
    if after in ("'", "“"):
        return 'Put text in straight double quotes: ".'
    if line:
        return "Each line must hold one whole JSON value; a file that is one list is named .json."
    return "A file with a value on each line is named .jsonl." if error.msg == "Extra data" else None


_BETWEEN_VALUES = re.compile(r"[ \t\r\n,:]*")


def _skip(text: str, position: int) -> int:
    return _BETWEEN_VALUES.match(text, position).end()  # type: ignore[union-attr]


def _members(text: str, start: int) -> Iterator[tuple[str | int, int, int]]:
    """For the JSON list or object at `start`: each key or index, its position, and that of its value."""
    position, index = _skip(text, start + 1), 0
    while text[start] in "[{" and text[position] not in "]}":
        step, end = _JSON.raw_decode(text, position) if text[start] == "{" else (index, position)
        yield step, position, (value := _skip(text, end))
        position, index = _skip(text, _JSON.raw_decode(text, value)[1]), index + 1


def _repeat_in(text: str, start: int) -> int:
    """The position of the first repeated key."""
    for _ in range(MAX_DEPTH):
        seen = set()
        try:
            for step, position, start in _members(text, start):  # noqa: B007, B020 - the next level starts there
                if step in seen:
                    return position
                seen.add(step)
        except _RepeatedKey:
            continue
    return start


def _json_lines(text: str) -> Callable[[KeyPath], int | None]:
    @cache
    def members(start: int, line: int) -> dict[str | int, tuple[int, int]]:
        found, last = {}, start
        for step, _, value in _members(text, start):
            line, last = line + text.count("\n", last, value), value
            found[step] = value, line
        return found

    first = _skip(text, 0)
    top = first, text.count("\n", 0, first) + 1

    def line_of(path: KeyPath) -> int:
        place = top
        for step in path:
            if step not in members(*place):
                break
            place = members(*place)[step]
        return place[1]

    return line_of


def _read_toml(text: str, shown: str) -> Document:
    import tomli

    try:
        value = tomli.loads(text, parse_float=_number)
    except tomli.TOMLDecodeError as error:
        raise EvalError(Problem(f"not valid TOML: {error.msg}", shown, error.lineno)) from None
    except ValueError:
        raise EvalError(Problem("a number has too many digits", shown, fix="Quote it.")) from None
    except RecursionError:
        raise _too_deep(shown) from None
    _check_depth(value, shown)
    lines = cache(lambda: _toml_lines(text))

    def line_of(path: KeyPath) -> int | None:
        return next((lines()[path[:n]] for n in range(len(path), 0, -1) if path[:n] in lines()), None)

    return Document(_dates_as_text(value), line_of)


def _dates_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _dates_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_dates_as_text(item) for item in value]
    return value.isoformat() if hasattr(value, "isoformat") else value


_TOML_LINE = re.compile(r"""\s*(\[{0,2})([\w."' \t-]{1,200})(\]|=)""")


def _toml_lines(text: str) -> dict[KeyPath, int]:
    """The lines of headers and of keys that start a line; tomli does not keep them."""
    lines: dict[KeyPath, int] = {}
    last_item: dict[KeyPath, int] = {}
    table: KeyPath = ()
    for number, line in enumerate(text.split("\n"), 1):
        if not (match := _TOML_LINE.match(line.strip())) or bool(match[1]) != (match[3] == "]"):
            continue
        keys = [key.strip(" \t\"'") for key in match[2].split(".")]
        if not match[1]:
            lines.setdefault((*table, *keys), number)
            continue
        table = ()
        for depth, key in enumerate(keys, 1):
            table += (key,)
            lines.setdefault(table, number)
            if match[1] == "[[" and depth == len(keys):
                last_item[table] = last_item.get(table, -1) + 1
            if table in last_item:
                table += (last_item[table],)
        lines.setdefault(table, number)
    return lines

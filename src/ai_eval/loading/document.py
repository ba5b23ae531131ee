"""Reads YAML, TOML and JSON files as plain values, with a way to find the line of each value.

Throughout, `shown` is the file's path as messages give it.
"""

import io
import json
import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.values import MAX_DEPTH, TypedFloat, is_nested_deeper

MAX_FILE_BYTES = 100 * 1024**2
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class ParsedDocument(Struct, frozen=True):
    """A parsed file."""

    value: Any
    line_of: Callable[[KeyPath], int | None]
    """Finds the line of the value at a path of keys, or else that of the nearest value around it."""


def format_suffix(path: Path) -> str:
    """Returns the extension that names a file's format: `.csv` for both `a.CSV` and `a.csv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, shown: str) -> str:
    """Returns the text of a UTF-8 file. Raises `EvalError` if it is unreadable, too large or not UTF-8."""
    return _decode(_read_bytes(path, shown), path, shown)


def _read_bytes(path: Path, shown: str) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise EvalError(Problem("the file is over the limit of 100 MiB", shown, fix="Split it."))
        content = path.read_bytes()
    except OSError as error:
        raise EvalError(Problem(f"can't be read: {error.strerror}", shown)) from None
    if content.startswith(_LFS_POINTER):
        fix = "Run `git lfs pull`. In a workflow, give actions/checkout `lfs: true`."
        raise EvalError(Problem("the file is a Git LFS pointer, not the data", shown, fix=fix))
    return content


def _unpack(packed: bytes, shown: str) -> bytes:
    """Returns the content of a gzip file. It never unpacks more than the limit, whatever the file holds."""
    import gzip
    import zlib

    try:
        with gzip.open(io.BytesIO(packed)) as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        fix = "Download it again. If it is unpacked already, take `.gz` off its name."
        raise EvalError(Problem("the file is not a whole gzip file", shown, fix=fix)) from None
    if len(content) > MAX_FILE_BYTES:
        raise EvalError(Problem("unpacked, the file is over the limit of 100 MiB", shown, fix="Split it."))
    return content


def _decode(content: bytes, path: Path, shown: str) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _not_utf8(path, shown, line) from None
    if "\0" in text:
        raise _not_utf8(path, shown, text.count("\n", 0, text.index("\0")) + 1)
    return text


def _not_utf8(path: Path, shown: str, line: int) -> EvalError:
    in_excel = ' In Excel, that is Save As, "CSV UTF-8".' if format_suffix(path) in (".csv", ".tsv") else ""
    return EvalError(Problem("the file is not UTF-8 text", shown, line, f"Save it as UTF-8.{in_excel}"))


def read_data(path: Path, shown: str) -> str:
    """Returns the text of a file that is to be parsed, unpacked if its name ends in `.gz`."""
    content = _read_bytes(path, shown)
    if path.suffix.lower() == ".gz":
        content = _unpack(content, shown)
    text = _decode(content, path, shown)
    if text.startswith("```"):
        raise EvalError(Problem("the file starts with a Markdown fence", shown, 1, "Remove the ``` lines."))
    return text


def read_document(path: Path, shown: str, text_keys: Collection[str] = ()) -> ParsedDocument:
    """Parses a file by its extension. `text_keys` are further keys under which YAML likely holds prose."""
    text = read_data(path, shown)
    try:
        return _parse(text, format_suffix(path), shown, text_keys)
    except EvalError as error:
        raise EvalError(_with_no_break_space_advice(error.problems[0], text)) from None


def _with_no_break_space_advice(problem: Problem, text: str) -> Problem:
    """Names a no-break space as the cause, if there is one. Web pages have them, and editors hide them."""
    line = problem.line or 1
    nearby_lines = text.split("\n")[max(line - 2, 0) : problem.line]
    has_no_break_space = any(re.search("(^ *|[:=,] ?)\xa0", nearby) for nearby in nearby_lines)
    if problem.message.startswith("not valid") and has_no_break_space:
        return replace(problem, fix="There is a no-break space (U+00A0) here; type a plain space instead.")
    return problem


def _parse(text: str, suffix: str, shown: str, text_keys: Collection[str]) -> ParsedDocument:
    match suffix:
        case ".toml":
            return _read_toml(text, shown)
        case ".json" if text.strip():
            return ParsedDocument(parse_json(text, shown), _json_line_finder(text))
        case ".json":
            return ParsedDocument(None, lambda path: 1)
        case _:
            from ai_eval.loading.yaml import read_yaml

            return ParsedDocument(*read_yaml(text, shown, text_keys))


def _parse_float(spelling: str) -> float | str:
    """Returns the number, or its text if it is not finite: NaN would pass every bound of the schema."""
    number = TypedFloat(spelling)
    return number if math.isfinite(number) else spelling


def _too_deep(shown: str, line: int | None = None) -> EvalError:
    return EvalError(Problem(f"it is nested deeper than the limit of {MAX_DEPTH} levels", shown, line))


def _check_depth(value: Any, shown: str, line: int | None = None) -> None:
    if is_nested_deeper(value, MAX_DEPTH):
        raise _too_deep(shown, line)


class _RepeatedKey(Exception):
    """A JSON object has the same key twice. The exception's text is that key."""


def _object_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen: dict[str, Any] = {}
    for key, value in pairs:
        if key in seen:
            raise _RepeatedKey(key)
        seen[key] = value
    return seen


_JSON = json.JSONDecoder(
    parse_float=_parse_float, parse_constant=str, object_pairs_hook=_object_without_repeats
)


def parse_json(text: str, shown: str, line: int | None = None) -> Any:
    """Returns the JSON value in the text. `line` is where the text stands, if it is one line of a file."""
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
        if not line:
            position = _position_of_repeated_key(text, _skip_separators(text, 0))
            line = text.count("\n", 0, position) + 1
        raise EvalError(Problem(f"the key '{repeated}' is repeated", shown, line, "Keep one.")) from None
    _check_depth(value, shown, line)
    return value


def _json_fix(error: json.JSONDecodeError, line: int | None) -> str | None:
    """Returns advice for the usual mistakes in JSON, judged by the characters around the error."""
    before = error.doc[: error.pos].rstrip()[-1:]
    after = error.doc[error.pos : error.pos + 1]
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


def _skip_separators(text: str, position: int) -> int:
    """Returns the next position that is not white space, a comma or a colon."""
    return _BETWEEN_VALUES.match(text, position).end()  # type: ignore[union-attr]


class _Member(NamedTuple):
    """An item of a JSON list or a pair of a JSON object, with its positions in the text."""

    key: str | int
    start: int
    value_start: int


def _members(text: str, start: int) -> Iterator[_Member]:
    """Yields the members of the JSON list or object at `start`. Any other value has none."""
    if text[start] not in "[{":
        return
    position = _skip_separators(text, start + 1)
    index = 0
    while text[position] not in "]}":
        key: str | int = index
        key_end = position
        if text[start] == "{":
            key, key_end = _JSON.raw_decode(text, position)
        value_start = _skip_separators(text, key_end)
        yield _Member(key, position, value_start)
        _, value_end = _JSON.raw_decode(text, value_start)
        position = _skip_separators(text, value_end)
        index += 1


def _position_of_repeated_key(text: str, start: int) -> int:
    """Returns the position of the first repeated key within the value at `start`."""
    for _ in range(MAX_DEPTH):
        seen = set()
        # Passing over a value that has the repeated key inside it raises. The next round searches that value.
        with suppress(_RepeatedKey):
            for member in _members(text, start):
                start = member.value_start
                if member.key in seen:
                    return member.start
                seen.add(member.key)
    return start


def _json_line_finder(text: str) -> Callable[[KeyPath], int | None]:
    """Returns a document's `line_of`. It scans a list or an object only when a line in it is asked for."""

    @cache
    def places_of_members(start: int, line: int) -> dict[str | int, tuple[int, int]]:
        """Returns the position and the line of each value in the list or object at `start`, on `line`."""
        places = {}
        counted_up_to = start
        for member in _members(text, start):
            line += text.count("\n", counted_up_to, member.value_start)
            counted_up_to = member.value_start
            places[member.key] = (member.value_start, line)
        return places

    root_start = _skip_separators(text, 0)
    root_line = text.count("\n", 0, root_start) + 1

    def line_of(path: KeyPath) -> int:
        start = root_start
        line = root_line
        for key in path:
            places = places_of_members(start, line)
            if key not in places:
                break
            start, line = places[key]
        return line

    return line_of


def _read_toml(text: str, shown: str) -> ParsedDocument:
    import tomli

    try:
        value = tomli.loads(text, parse_float=_parse_float)
    except tomli.TOMLDecodeError as error:
        raise EvalError(Problem(f"not valid TOML: {error.msg}", shown, error.lineno)) from None
    except ValueError:
        raise EvalError(Problem("a number has too many digits", shown, fix="Quote it.")) from None
    except RecursionError:
        raise _too_deep(shown) from None
    _check_depth(value, shown)
    lines = cache(lambda: _toml_lines(text))

    def line_of(path: KeyPath) -> int | None:
        while path and path not in lines():
            path = path[:-1]
        return lines().get(path)

    return ParsedDocument(_dates_as_text(value), line_of)


def _dates_as_text(value: Any) -> Any:
    """Returns the value with TOML's dates and times as text, as they would be in JSON or YAML."""
    if isinstance(value, dict):
        return {key: _dates_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_dates_as_text(item) for item in value]
    return value.isoformat() if hasattr(value, "isoformat") else value


_TOML_LINE = re.compile(r"""\s*(\[{0,2})([\w."' \t-]{1,200})(\]|=)""")


def _toml_lines(text: str) -> dict[KeyPath, int]:
    """Returns the line of each table header and of each key that starts a line. tomli does not keep them."""
    lines: dict[KeyPath, int] = {}
    last_index_by_array: dict[KeyPath, int] = {}
    table: KeyPath = ()
    for number, line in enumerate(text.split("\n"), 1):
        match = _TOML_LINE.match(line.strip())
        if not match:
            continue
        opening, dotted_key, closing = match.groups()
        is_header = opening != ""
        if is_header != (closing == "]"):  # The line is part of a longer value.
            continue
        keys = [key.strip(" \t\"'") for key in dotted_key.split(".")]
        if not is_header:
            lines.setdefault((*table, *keys), number)
            continue
        table = ()
        for depth, key in enumerate(keys, 1):
            table += (key,)
            lines.setdefault(table, number)
            if opening == "[[" and depth == len(keys):
                last_index_by_array[table] = last_index_by_array.get(table, -1) + 1
            if table in last_index_by_array:
                table += (last_index_by_array[table],)
        lines.setdefault(table, number)
    return lines

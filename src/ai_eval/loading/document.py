"""YAML, TOML and JSON files as plain values, with a way to find the line of each."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ai_eval.core.errors import EvalError, Problem
from ai_eval.core.suite import KeyPath
from ai_eval.core.values import MAX_DEPTH, TypedFloat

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
        raise EvalError(Problem("the file is not UTF-8", shown, line, "Save it as UTF-8.")) from None
    if "\0" in text:
        raise EvalError(Problem("the file is not UTF-8 text", shown, fix="Save it as UTF-8."))
    return text


def read_document(path: Path, shown: str) -> Document:
    text = read_text(path, shown)
    match path.suffix.lower():
        case ".toml":
            return _read_toml(text, shown)
        case ".json":
            return Document(parse_json(text, shown), _json_lines(text))
        case _:
            from ai_eval.loading.yaml import read_yaml

            return Document(*read_yaml(text, shown))


def _number(spelling: str) -> float | str:
    number = TypedFloat(spelling)
    return number if math.isfinite(number) else spelling  # NaN would pass every bound of the schema


def _too_deep(shown: str, line: int | None = None) -> EvalError:
    return EvalError(Problem(f"it is nested deeper than the limit of {MAX_DEPTH} levels", shown, line))


def _check_depth(value: Any, shown: str, line: int | None = None) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if isinstance(each, list | dict)]
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
        if not level:
            return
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
        before = text[: error.pos].rstrip()[-1:]
        fix = (
            "JSON allows no comma after the last item."
            if before == "," and text[error.pos :][:1] in "]}"
            else None
        )
        raise EvalError(Problem(f"not valid JSON: {error.msg}", shown, line or error.lineno, fix)) from None
    except ValueError:
        raise EvalError(Problem("a number has too many digits", shown, line, "Quote it.")) from None
    except RecursionError:
        raise _too_deep(shown, line) from None
    except _RepeatedKey as repeated:
        raise EvalError(Problem(f"the key '{repeated}' is repeated", shown, line, "Keep one.")) from None
    _check_depth(value, shown, line)
    return value


def _json_lines(text: str) -> Callable[[KeyPath], int | None]:
    @cache
    def as_yaml() -> Callable[[KeyPath], int | None]:
        from ai_eval.loading.yaml import read_yaml

        try:  # JSON is YAML, but for some escapes and characters that make no difference to lines
            return read_yaml(re.sub(r"\\u(?=[dD])|[\x7f-\x9f\u2028\u2029]", "_", text.expandtabs()), "")[1]
        except EvalError:
            return lambda path: None

    return lambda path: as_yaml()(path)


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

"""Reads a file of records, in any format that a dataset may have, as plain values with their lines."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from ai_eval.loading.document import format_suffix, parse_json, read_data, read_document
from ai_eval.loading.tables import read_table, read_table_without_header
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.jsonpath import KeyPath


class Records(Struct, frozen=True):
    """The contents of a file of records."""

    value: Any
    """A list, unless a JSON or YAML file holds something else. In a table, every cell is text."""
    line_of: Callable[[KeyPath], int | None]
    header_line: int | None = None
    """The line of a table's header, or of its first row if it has none. None if the file is no table."""


def read_records(path: Path, shown: str, known: Collection[str], needed: Collection[str] = ()) -> Records:
    """Returns the file's records, in the format that its extension names.

    `known` are the column names to look out for. No row of a table may end before a `needed` column.
    """
    match format_suffix(path):
        case ".json" | ".yaml" | ".yml":
            document = read_document(path, shown, known)
            return Records(document.value, document.line_of)
        case ".csv" | ".tsv":
            table = read_table(read_data(path, shown), shown, known, needed)
            return _from_rows(table.rows, table.header_line)
        case ".jsonl" | ".ndjson":
            return _from_rows(_json_lines(read_data(path, shown), shown))
        case ".xlsx" | ".xls" | ".ods" | ".numbers":
            fix = 'Save the sheet as "CSV UTF-8".'
        case _:
            fix = "Use .csv, .tsv, .jsonl, .json or .yaml, each with or without .gz."
    raise EvalError(Problem("this kind of file can't be read", shown, fix=fix))


def read_rows_as_records(path: Path, shown: str, header: Sequence[str]) -> Records:
    """Returns the records of a table that has no header of its own."""
    suffix = format_suffix(path)
    if suffix not in (".csv", ".tsv"):
        fix = "Remove `header` from the suite."
        raise EvalError(Problem("`header` names the columns of a .csv or .tsv file only", shown, fix=fix))
    table = read_table_without_header(read_data(path, shown), shown, header, is_tsv=suffix == ".tsv")
    return _from_rows(table.rows, table.header_line)


def _json_lines(text: str, shown: str) -> list[tuple[int, Any]]:
    """Returns the number and the value of each line that is not empty."""
    # `splitlines` would also break at U+2028 inside a string. Files that were joined may each have a BOM.
    lines = (line.lstrip("\ufeff") for line in text.split("\n"))
    return [(number, parse_json(line, shown, number)) for number, line in enumerate(lines, 1) if line.strip()]


def _from_rows(rows: list[tuple[int, Any]], header_line: int | None = None) -> Records:
    def line_of(key_path: KeyPath) -> int:
        if not key_path:
            return 1
        line, _ = rows[int(key_path[0])]
        return line

    return Records([value for _, value in rows], line_of, header_line)

"""A file of records, in any format that a dataset may have, as plain values with their lines."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ai_eval.loading.document import parse_json, read_data, read_document
from ai_eval.loading.tables import read_table
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.jsonpath import KeyPath


@dataclass(frozen=True)
class Records:
    """`value` is a list, unless a JSON or YAML file holds something else. In a table, every value is text."""

    value: Any
    line_of: Callable[[KeyPath], int | None]
    header_line: int | None = None


def read_records(path: Path, shown: str, known: Collection[str], needed: Collection[str] = ()) -> Records:
    """`known` are the column names to look out for; no row of a table may end before a `needed` one."""
    rows: list[tuple[int, Any]]
    header_line = None
    match path.suffix.lower():
        case ".json" | ".yaml" | ".yml":
            document = read_document(path, shown, known)
            return Records(document.value, document.line_of)
        case ".csv" | ".tsv":
            table = read_table(read_data(path, shown), shown, known, needed)
            rows, header_line = table.rows, table.header_line
        case ".jsonl" | ".ndjson":
            # Not splitlines(), which also breaks at U+2028 inside a string. Joined files may each have a BOM.
            lines = enumerate((line.lstrip("\ufeff") for line in read_data(path, shown).split("\n")), 1)
            rows = [(number, parse_json(line, shown, number)) for number, line in lines if line.strip()]
        case suffix:
            is_workbook = suffix in (".xlsx", ".xls", ".ods", ".numbers")
            fix = (
                'Save the sheet as "CSV UTF-8".' if is_workbook else "Use .csv, .tsv, .jsonl, .json or .yaml."
            )
            raise EvalError(Problem("this kind of file can't be read", shown, fix=fix))
    return Records([value for _, value in rows], lambda at: rows[int(at[0])][0] if at else 1, header_line)

"""Builds cases from the records of a dataset, whose columns may have names of their own."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ai_eval.core.suite import Case, Place
from ai_eval.loading.cases import validated_cases
from ai_eval.loading.columns import Columns
from ai_eval.loading.records import read_records, read_rows_as_records
from ai_eval.loading.schema import Locate
from ai_eval.loading.tables import column_key
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.values import quote_briefly

_USUAL_KEYS = ("cases", "data", "examples", "items", "rows")
"""A list under one of these keys is taken for the cases even if it is empty."""
_KEYS_THAT_WOULD_BE_LOST = ("input", "expected", "evaluators", "scoring", "threshold", "params", "gate")
"""Beside the list, one of these keys shows that the file is a module or a single case."""


def read_dataset(
    path: Path,
    shown: str,
    columns: Columns,
    project_methods: Collection[str],
    header: Sequence[str] | None = None,
) -> list[Case[Any, Any]]:
    """Returns the validated cases in a file. `shown` is its path as messages give it."""
    if header:
        records = read_rows_as_records(path, shown, header)
    else:
        records = read_records(path, shown, columns.known, columns.needed)
    entries = records.value
    path_of_list: KeyPath = ()
    if isinstance(entries, dict) and (key := _key_of_cases(entries, shown)) is not None:
        entries = entries[key]
        path_of_list = (key,)
    if entries is None:
        return []
    if not isinstance(entries, list):
        raise EvalError(Problem("a dataset must be a list of cases", shown, 1, "Leave only the list in it."))
    if records.header_line and entries:  # A problem with a table's columns is reported at its header.
        try:
            columns.layout(tuple(entries[0]))
        except EvalError as error:
            problem = error.problems[0].at((shown, records.header_line))
            raise EvalError(
                problem if header else _with_header_advice(problem, entries[0], columns)
            ) from None

    def locate(key_path: KeyPath) -> Place:
        return Place(shown, records.line_of((*path_of_list, *key_path)))

    cases = cases_by_columns(entries, columns, locate, project_methods, from_table=bool(records.header_line))
    file = str(path)
    for case in cases:
        case._place = Place(file, case._place.line)
    return cases


def _key_of_cases(document: dict[str, Any], shown: str) -> str | None:
    """Returns the one key that holds a list of records, or None if the file is not of that form."""
    if any(key in document for key in _KEYS_THAT_WOULD_BE_LOST):
        return None
    keys = [
        key
        for key, value in document.items()
        if isinstance(value, list) and (key in _USUAL_KEYS or any(isinstance(item, dict) for item in value))
    ]
    if len(keys) > 1:
        message = f"each of {quote_briefly(keys, 200)} holds a list that could be the cases"
        raise EvalError(Problem(message, shown, 1, "Leave only one of them in the file."))
    if keys:
        return keys[0]
    return next((key for key in _USUAL_KEYS if document == {key: None}), None)


def _with_header_advice(problem: Problem, first_row: Collection[str], columns: Columns) -> Problem:
    """Names `header` as a way out, if no name in the table's first row means anything to the suite."""
    if {*map(column_key, first_row)} & {*map(column_key, columns.known)}:
        return problem
    advice = "If the file has no header, name its columns in the suite: `header: [input, expected]`."
    return replace(problem, fix=f"{problem.fix} {advice}")


def cases_by_columns(
    entries: list[Any],
    columns: Columns,
    locate: Locate,
    project_methods: Collection[str],
    from_table: bool = False,
) -> list[Case[Any, Any]]:
    """Returns a validated case for each record. With `from_table`, every value is the text of a cell."""

    def fields(index: int, entry: Any) -> Any:
        try:
            return columns.fields(entry, from_table) if isinstance(entry, Mapping) else entry
        except EvalError as error:
            raise EvalError(error.problems[0].at(locate((index,)))) from None

    case_fields = (fields(index, entry) for index, entry in enumerate(entries))
    cases = validated_cases(case_fields, locate, project_methods)
    columns.check_renamed()
    return cases

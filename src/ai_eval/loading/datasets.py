"""Builds cases from the records of a dataset, whose columns may have names of their own."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ai_eval.core.suite import Case, Place
from ai_eval.loading.cases import validated_cases
from ai_eval.loading.columns import Columns
from ai_eval.loading.records import read_records
from ai_eval.loading.schema import Locate
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.jsonpath import KeyPath

_WRAPPER_KEYS = ("cases", "data", "examples", "items", "rows")
"""A file may hold its list of cases under one of these keys, if it has no other key."""


def read_dataset(
    path: Path, shown: str, columns: Columns, project_methods: Collection[str]
) -> list[Case[Any, Any]]:
    """Returns the validated cases in a file. `shown` is its path as messages give it."""
    records = read_records(path, shown, columns.known, columns.needed)
    entries = records.value
    path_of_list: KeyPath = ()
    if isinstance(entries, dict) and len(entries) == 1:
        (key,) = entries
        if key in _WRAPPER_KEYS:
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
            raise EvalError(error.problems[0].at((shown, records.header_line))) from None

    def locate(key_path: KeyPath) -> Place:
        return Place(shown, records.line_of((*path_of_list, *key_path)))

    cases = cases_by_columns(entries, columns, locate, project_methods, from_table=bool(records.header_line))
    file = str(path)
    for case in cases:
        case._place = Place(file, case._place.line)
    return cases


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

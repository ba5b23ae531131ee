"""Cases from a file, or from records with columns of their own."""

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

_WRAPPERS = ("cases", "data", "examples", "items", "rows")


def read_dataset(
    path: Path, shown: str, columns: Columns, own_methods: Collection[str]
) -> list[Case[Any, Any]]:
    records = read_records(path, shown, columns.known, columns.needed)
    entries = records.value
    inside: KeyPath = ()
    if isinstance(entries, dict) and len(entries) == 1 and (key := next(iter(entries))) in _WRAPPERS:
        entries, inside = entries[key], (key,)
    if entries is None:
        return []
    if not isinstance(entries, list):
        raise EvalError(Problem("a dataset must be a list of cases", shown, 1, "Leave only the list in it."))
    if records.header_line and entries:
        try:
            columns.layout(tuple(entries[0]))
        except EvalError as error:
            raise EvalError(error.problems[0].at((shown, records.header_line))) from None

    def locate(at: KeyPath) -> Place:
        return Place(shown, records.line_of((*inside, *at)))

    cases = cases_by_columns(entries, columns, locate, own_methods, bool(records.header_line))
    file = str(path)
    for case in cases:
        case._place = Place(file, case._place.line)
    return cases


def cases_by_columns(
    entries: list[Any],
    columns: Columns,
    locate: Locate,
    own_methods: Collection[str],
    from_table: bool = False,
) -> list[Case[Any, Any]]:
    def fields(index: int, entry: Any) -> Any:
        try:
            return columns.fields(entry, from_table) if isinstance(entry, Mapping) else entry
        except EvalError as error:
            raise EvalError(error.problems[0].at(locate((index,)))) from None

    cases = validated_cases((fields(*each) for each in enumerate(entries)), locate, own_methods)
    columns.check_renamed()
    return cases

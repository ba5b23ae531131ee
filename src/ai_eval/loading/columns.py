"""Decides which column of a dataset is which part of a case, such as its `input` or its `expected`."""

import difflib
import re
from collections.abc import Collection, Mapping
from typing import Any

from msgspec import Struct

from ai_eval.loading.document import parse_json
from ai_eval.loading.tables import column_key
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import quote_briefly

_PARTS = ("id", "input", "expected", "label", "tags", "metadata", "params", "scoring")
# An unknown column becomes metadata. If it was meant as one of these parts, less would be checked and nobody
# would know. So a misspelling of one of them is refused, and so are the other names that people give it.
_MISTAKEN_NAMES = {
    "expected": [f"expected{noun}" for noun in ("output", "answer", "result", "response", "value")],
    "scoring": ["evaluators", "assert", "assertions"],
    "params": [],
    "metadata": [],
}
_USUAL_INPUTS = ("question", "prompt", "problem", "query", "instruction", "text", "sentence")
_CHAT_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']\s*:""")


def _error(message: str, fix: str) -> EvalError:
    return EvalError(Problem(message, fix=fix))


def is_misspelling(written: str, meant: str) -> bool:
    """Returns whether two column names are so alike that one is probably a typo of the other."""
    written_key = column_key(written)
    meant_key = column_key(meant)
    if abs(len(written_key) - len(meant_key)) > 2:
        return False
    return difflib.SequenceMatcher(None, written_key, meant_key).ratio() >= 0.8


class _Layout(Struct, frozen=True):
    """What each column is used for, in the records that have one set of columns."""

    parts: dict[str, str]
    """The column of each part of a case."""
    placeholders: dict[str, str]
    """The column that fills each placeholder."""
    others: list[str]
    """The columns that are no part of a case, and become its metadata."""


class Columns:
    """Turns the records of one dataset into the fields of cases.

    `renamed` is the suite's `columns`, and `placeholders` are the names that its prompts ask for.
    """

    def __init__(
        self, renamed: Mapping[str, str], placeholders: Collection[str], is_conversation: bool = False
    ) -> None:
        self._is_conversation = is_conversation
        self._renamed = renamed
        self._placeholders = placeholders
        taken = {column_key(name) for name in renamed.values()}
        self._column_by_part = {part: part for part in _PARTS if part not in taken} | dict(renamed)
        self._layouts: dict[tuple[str, ...], _Layout] = {}
        self.known = [*self._column_by_part.values(), *placeholders]
        """The column names that mean something to the suite."""
        self.needed = [*map(self._column_of, ("id", "input", "expected")), *placeholders]
        """The columns that a row of a table may not end before."""

    def _column_of(self, part: str) -> str:
        return self._column_by_part.get(part, part)

    def fields(self, record: Mapping[str, Any], from_table: bool = False) -> dict[str, Any]:
        """Returns the record as a data module would write the case. An `EvalError` from here has no place."""
        layout = self.layout(tuple(record))
        fields = {part: record[column] for part, column in layout.parts.items()}
        if from_table:
            fills_other_placeholders = any(name != "input" for name in layout.placeholders)
            fields = _from_cells(fields, input_may_be_empty=fills_other_placeholders)
        others = {column: record[column] for column in layout.others}
        if "input" not in layout.parts:
            # The input has every column, used or not, so that its digest outlasts an edit of the prompt.
            fields["input"] = others or record[layout.parts["id"]]
        elif fields["input"] is None:
            raise _error("the input is null", 'Fill it in; an empty text is written "".')
        if isinstance(tags := fields.get("tags"), str):
            fields["tags"] = _split_tags(tags)
        column_metadata = dict(others)
        for name, column in layout.placeholders.items():
            if name != "input":
                column_metadata[name] = "" if record[column] is None else record[column]
        metadata = fields.get("metadata") or {}
        if column_metadata and isinstance(metadata, Mapping):  # The schema refuses any other metadata.
            fields["metadata"] = {**column_metadata, **metadata}
        return fields

    def layout(self, columns: tuple[str, ...]) -> _Layout:
        """Returns the use of each of these columns. Raises `EvalError` if they can't make a case."""
        if columns not in self._layouts:
            self._layouts[columns] = self._find_layout(columns)
        return self._layouts[columns]

    def _find_layout(self, columns: tuple[str, ...]) -> _Layout:
        column_by_key: dict[str, str] = {}
        known_keys = {column_key(name) for name in self.known}
        for column in columns:
            key = column_key(str(column))
            first = column_by_key.setdefault(key, column)
            if first != column and key in known_keys:
                raise _error(f"'{first}' and '{column}' name the same thing", "Keep one.")

        def find_columns(name_by_use: Mapping[str, str]) -> dict[str, str]:
            keys = {use: column_key(name) for use, name in name_by_use.items()}
            return {use: column_by_key[key] for use, key in keys.items() if key in column_by_key}

        parts = find_columns(self._column_by_part)
        if self._is_conversation and "input" not in {*parts, *self._renamed} and "turns" in column_by_key:
            parts["input"] = column_by_key["turns"]
        placeholders = find_columns({name: name for name in self._placeholders})
        others = [column for column in columns if column not in parts.values()]
        if "label" not in parts and column_by_key.get("name") in others:
            parts["label"] = column_by_key["name"]  # As in a data module. The column stays metadata too.
        unused = [str(column) for column in others if column not in placeholders.values()]
        self._check_misspellings(parts, unused)
        layout = _Layout(parts, placeholders, others)
        if "input" not in parts:
            self._check_input_can_be_missing(layout, columns)
        return layout

    def _check_input_can_be_missing(self, layout: _Layout, columns: tuple[str, ...]) -> None:
        """Refuses a dataset with no input column, unless other columns fill the prompt's placeholders."""
        needs_input = "input" in self._renamed or "input" in self._placeholders
        fills_prompt = not {*layout.others, layout.parts.get("id")}.isdisjoint(layout.placeholders.values())
        if fills_prompt and not needs_input:
            return
        name = self._column_of("input")
        misspelled = difflib.get_close_matches(name, map(str, layout.others), 1)
        usual = [column for column in layout.others if column_key(str(column)) in _USUAL_INPUTS]
        suggestions = misspelled or usual or layout.others or ["NAME"]
        fix = f"Add it, or name the one to use: `columns: {{input: {suggestions[0]}}}`."
        if "turns" in layout.others and not self._is_conversation:
            fix = "To hold its `turns` one by one, add `conversation: true`."
        raise _error(f"there is no '{name}' among {quote_briefly(columns, 200)}", fix)

    def _check_misspellings(self, parts: Mapping[str, str], unused: list[str]) -> None:
        """Refuses an unused column that was probably meant as a part that the dataset lacks."""
        for part, mistaken_names in _MISTAKEN_NAMES.items():
            if part in parts:
                continue
            name = self._column_of(part)
            for column in unused:
                is_misspelled = is_misspelling(column, name) or is_misspelling(column, part)
                if is_misspelled or column_key(column) in mistaken_names:
                    alternative = f", or add `columns: {{expected: {column}}}`" if name == "expected" else ""
                    fix = f"Rename it to '{name}'{alternative}. If it is metadata, give it another name."
                    raise _error(f"'{column}' looks like '{name}', but would not be used as that", fix)

    def check_renamed(self) -> None:
        """Refuses an entry of the suite's `columns` that no record had. Call it after the last record."""
        layouts = self._layouts.values()
        if not layouts:
            return
        for part, name in self._renamed.items():
            if not any(part in layout.parts for layout in layouts):
                others = list(dict.fromkeys(column for layout in layouts for column in layout.others))
                message = f"`columns.{part}` is '{name}', and the dataset has no such column"
                raise _error(message, f"Its other columns are {quote_briefly(others, 200)}.")


def _from_cells(cells: dict[str, str], input_may_be_empty: bool) -> dict[str, Any]:
    """Returns the values of a table's cells. Empty ones are left out, and those that hold JSON are parsed."""
    fields: dict[str, Any] = {part: cell for part, cell in cells.items() if cell.strip() or part == "input"}
    if "input" in cells and not cells["input"].strip() and not input_may_be_empty:
        fix = "Fill it in, or remove the row. To test an empty input, keep the cases in JSON or YAML."
        raise _error("this row has no input", fix)
    for part, cell in fields.items():
        if part in ("id", "label"):
            fields[part] = cell.strip()
        elif part == "metadata" and not cell.lstrip().startswith("{"):
            fields[part] = {part: cell}
        elif part in ("metadata", "params", "scoring") or (part == "input" and _CHAT_MESSAGES.match(cell)):
            fields[part] = _json_cell(part, cell)
    return fields


def _json_cell(part: str, cell: str) -> Any:
    try:
        return parse_json(cell, "")
    except EvalError as error:
        problem = error.problems[0]
        raise _error(f"the {part} cell: {problem.message}", problem.fix or "Write it as JSON.") from None


def _split_tags(text: str) -> list[str]:
    """Returns the tags in `a, b`, `a; b`, `a|b`, or a list as JSON or Python writes it."""
    text = text.strip()
    quotes = ""
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
        quotes = "\"'"
    tags = [piece.strip().strip(quotes) for piece in re.split(r"[,;|\n]", text)]
    return [tag for tag in tags if tag]

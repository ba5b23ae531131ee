"""Which column of a dataset is which part of a case."""

import difflib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ai_eval.loading.document import parse_json
from ai_eval.loading.tables import column_key
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import quote_briefly

_PARTS = ("id", "input", "expected", "label", "tags", "metadata", "params", "scoring")
# Taken for metadata, a slip in one of these names would change what is checked, and nobody would know.
_OTHER_NAMES = {
    "expected": [f"expected{noun}" for noun in ("output", "answer", "result", "response", "value")],
    "scoring": ["evaluators", "assert", "assertions"],
    "params": [],
    "metadata": [],
}
_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']\s*:""")


def _refuse(message: str, fix: str) -> EvalError:
    return EvalError(Problem(message, fix=fix))


def is_slip(written: str, meant: str) -> bool:
    written, meant = column_key(written), column_key(meant)
    return (
        abs(len(written) - len(meant)) <= 2 and difflib.SequenceMatcher(None, written, meant).ratio() >= 0.8
    )


@dataclass(frozen=True)
class _Layout:
    """For records with one set of columns: that of each part, that of each placeholder, and the rest."""

    parts: dict[str, str]
    placeholders: dict[str, str]
    others: list[str]


class Columns:
    """`renamed` is the suite's `columns`, and `placeholders` are the names that its prompts ask for."""

    def __init__(self, renamed: Mapping[str, str], placeholders: Collection[str]) -> None:
        self._renamed = renamed
        self._placeholders = placeholders
        taken = {column_key(name) for name in renamed.values()}
        self._names = {part: part for part in _PARTS if part not in taken} | dict(renamed)
        self._layouts: dict[tuple[str, ...], _Layout] = {}
        self.known = [*self._names.values(), *placeholders]
        self.needed = [*(self._names.get(part, part) for part in ("id", "input", "expected")), *placeholders]

    def fields(self, record: Mapping[str, Any], from_table: bool = False) -> dict[str, Any]:
        """The record as a module would give the case. The caller adds the place to any `EvalError`."""
        layout = self.layout(tuple(record))
        fields = {part: record[column] for part, column in layout.parts.items()}
        if from_table:
            fields = _from_cells(fields, may_be_empty=bool(layout.placeholders.keys() - {"input"}))
        others = {column: record[column] for column in layout.others}
        if "input" not in layout.parts:
            # All of them, so that an edit of the prompt leaves it the same case.
            fields["input"] = others or record[layout.parts["id"]]
        elif fields["input"] is None:
            raise _refuse("the input is null", 'Fill it in; an empty text is written "".')
        if isinstance(tags := fields.get("tags"), str):
            fields["tags"] = _tags(tags)
        asked = {name: record[column] for name, column in layout.placeholders.items() if name != "input"}
        more = others | {name: "" if value is None else value for name, value in asked.items()}
        own = fields.get("metadata") or {}
        if more and isinstance(own, Mapping):  # the schema refuses any other
            fields["metadata"] = {**more, **own}
        return fields

    def layout(self, columns: tuple[str, ...]) -> _Layout:
        if columns not in self._layouts:
            self._layouts[columns] = self._lay_out(columns)
        return self._layouts[columns]

    def _lay_out(self, columns: tuple[str, ...]) -> _Layout:
        by_key: dict[str, str] = {}
        known = {column_key(name) for name in self.known}
        for column in columns:
            key = column_key(str(column))
            if (first := by_key.setdefault(key, column)) != column and key in known:
                raise _refuse(f"'{first}' and '{column}' name the same thing", "Keep one.")

        def found(names: Mapping[str, str]) -> dict[str, str]:
            return {
                ours: by_key[column_key(name)] for ours, name in names.items() if column_key(name) in by_key
            }

        parts, placeholders = found(self._names), found({name: name for name in self._placeholders})
        others = [column for column in columns if column not in parts.values()]
        if "label" not in parts and by_key.get("name") in others:
            parts["label"] = by_key["name"]  # as in a module; it stays metadata too
        self._check_slips(parts, [str(column) for column in others if column not in placeholders.values()])
        needs_input = "input" in self._renamed or "input" in self._placeholders
        fills_prompt = not {*others, parts.get("id")}.isdisjoint(placeholders.values())
        if "input" not in parts and (needs_input or not fills_prompt):
            likely = difflib.get_close_matches(self._names.get("input", "input"), map(str, others), 1)
            fix = (
                f"Add it, or name the one to use: `columns: {{input: {(likely or others or ['NAME'])[0]}}}`."
            )
            raise _refuse(
                f"there is no '{self._names.get('input', 'input')}' among {quote_briefly(columns, 200)}", fix
            )
        return _Layout(parts, placeholders, others)

    def _check_slips(self, parts: Mapping[str, str], unused: list[str]) -> None:
        for part, other_names in _OTHER_NAMES.items():
            name = self._names.get(part, part)
            for column in () if part in parts else unused:
                if is_slip(column, name) or is_slip(column, part) or column_key(column) in other_names:
                    mapping = f", or add `columns: {{expected: {column}}}`" if name == "expected" else ""
                    fix = f"Rename it to '{name}'{mapping}. If it is metadata, give it another name."
                    raise _refuse(f"'{column}' looks like '{name}', but would not be used as that", fix)

    def check_renamed(self) -> None:
        """Call it after the last record."""
        for part, name in self._renamed.items():
            if self._layouts and not any(part in each.parts for each in self._layouts.values()):
                others = list(
                    dict.fromkeys(column for each in self._layouts.values() for column in each.others)
                )
                message = f"`columns.{part}` is '{name}', and the dataset has no such column"
                raise _refuse(message, f"Its other columns are {quote_briefly(others, 200)}.")


def _from_cells(cells: dict[str, str], may_be_empty: bool) -> dict[str, Any]:
    """A cell is text, and an empty one is no value. Messages, params and scoring are written as JSON."""
    fields: dict[str, Any] = {part: cell for part, cell in cells.items() if cell.strip() or part == "input"}
    if "input" in cells and not cells["input"].strip() and not may_be_empty:
        fix = "Fill it in, or remove the row. To test an empty input, keep the cases in JSON or YAML."
        raise _refuse("this row has no input", fix)
    for part, cell in fields.items():
        if part in ("id", "label"):
            fields[part] = cell.strip()
        elif part == "metadata" and not cell.lstrip().startswith("{"):
            fields[part] = {part: cell}
        elif part in ("metadata", "params", "scoring") or (part == "input" and _MESSAGES.match(cell)):
            fields[part] = _json_cell(part, cell)
    return fields


def _json_cell(part: str, cell: str) -> Any:
    try:
        return parse_json(cell, "")
    except EvalError as error:
        problem = error.problems[0]
        raise _refuse(f"the {part} cell: {problem.message}", problem.fix or "Write it as JSON.") from None


def _tags(text: str) -> list[str]:
    """From `a, b`, `a; b`, `a|b`, or a list as JSON or Python writes it."""
    is_list = text.strip().startswith("[") and text.strip().endswith("]")
    tags = re.split(r"[,;|\n]", text.strip()[1:-1] if is_list else text)
    return [tag for each in tags if (tag := each.strip().strip("\"'" if is_list else ""))]

"""CSV and TSV as spreadsheets save them and people type them. What could be read in two ways is refused."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from ai_eval.loading.document import MAX_FILE_BYTES
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import pluralize, quote_briefly

MAX_COLUMNS = 1000
_HEADER_WITHIN = 30
_MAX_BAD_ROWS = 10
_SEPARATORS = ",;\t|"
_ONE_COLUMN = "\0"  # never in the text, so nothing is split
_SEPARATOR_LINE = re.compile(r'"?sep=(?:([^\w\n"])|\\t)"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
_NOT_IN_A_KEY = re.compile(r"[\s\ufeff\u200b-]+|(?<=[^_])_+")  # `_id` and `id` are two columns

Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""


def column_key(name: str) -> str:
    """What the spellings of one name share: `Expected output`, `expected_output`, `expectedOutput`."""
    return _NOT_IN_A_KEY.sub("", name).casefold() or name.strip()


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _rows(text: str, shown: str, separator: str, padded: bool = False, strict: bool = True) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=padded, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip(" ") for cell in cells] if padded else cells
            line = reader.line_num + 1
    except csv.Error as error:
        cause = "is never closed" if "end of data" in str(error) else "does not end at its closing quote"
        fix = 'Put the whole cell in quotes, and write each quote inside it as "".'
        raise EvalError(Problem(f"a cell that starts with a quote {cause}", shown, line, fix)) from None


@dataclass(frozen=True)
class _Header:
    separator: str
    line: int
    cells: list[str]
    known: int
    above: list[Row]


def _find_header(text: str, shown: str, separators: str, keys: set[str]) -> _Header | None:
    """The first row that names known columns, under the separator that brings out most of them."""
    found = []
    for separator in separators:
        rows = list(islice(_rows(text, shown, separator, strict=False), _HEADER_WITHIN))
        candidates = [
            _Header(separator, line, cells, len({column_key(cell) for cell in cells} & keys), rows[:at])
            for at, (line, cells) in enumerate(rows)
            if _filled(cells)
        ]
        # A title may hold a known name too, and so may a case; neither is likely to hold two.
        wide = next((each for each in candidates if _filled(each.cells) > 1 and each.known), None)
        first = next((each for each in candidates if each.known), None)
        widest = max(candidates[:3], key=lambda each: _filled(each.cells), default=None)
        if header := wide if wide and wide.known > 1 else first or widest:
            found.append(header)
    return max(
        found, key=lambda each: (each.known, -each.line * bool(each.known), len(each.cells)), default=None
    )


def _check_title(header: _Header, shown: str) -> None:
    """Rows just above the header are passed over only if they can't be cases, as they are after a sort."""
    is_alone = sum(1 for _, cells in header.above if _filled(cells)) == 1
    for line, cells in reversed(header.above):
        if not _filled(cells):
            return
        is_title = _filled(cells) == 1 and (_filled(header.cells) > 1 or is_alone)
        if not is_title and not cells[0].startswith("#"):
            message = f"this row is above the header on line {header.line}, and may be a case or a title"
            raise EvalError(Problem(message, shown, line, "Move it down, or put an empty row after it."))


def _names(cells: list[str], shown: str, line: int) -> list[str]:
    if _filled(cells) > MAX_COLUMNS:
        raise EvalError(Problem(f"there are more columns than the limit of {MAX_COLUMNS:,}", shown, line))
    names = [cell.strip() for cell in cells]
    seen: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if name and (first := seen.setdefault(column_key(name), position)) != position:
            message = f"columns {first} and {position} are both named '{name}'"
            raise EvalError(Problem(message, shown, line, "Rename one."))
    return names


@dataclass(frozen=True)
class Table:
    header_line: int
    rows: list[tuple[int, dict[str, str]]]


def read_table(text: str, shown: str, known: Collection[str], needed: Collection[str] = ()) -> Table:
    """`known` names tell the header from a title. A row may end early, but not before a `needed` column."""
    separators = _SEPARATORS
    if stated := _SEPARATOR_LINE.match(text):
        separators, text = stated[1] or "\t", text[stated.end() :]
    if not (header := _find_header(text, shown, separators, {column_key(name) for name in known})):
        return Table(1, [])
    _check_title(header, shown)
    separator = header.separator if len(header.cells) > 1 else _ONE_COLUMN
    padded = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    # The title is left out unread: its quotes need not be in order.
    body = "\n" * (header.line - 1) + text.split("\n", header.line - 1)[-1]
    (_, cells), *rows = (row for row in _rows(body, shown, separator, padded) if _filled(row[1]))
    names = _names(cells, shown, header.line)
    # Files that were joined repeat their header.
    rows = [row for row in rows if len(cells) == 1 or [row[1][0].lstrip("\ufeff"), *row[1][1:]] != cells]
    _check_rows(rows, names, {column_key(name) for name in needed}, shown)
    named = [(at, name) for at, name in enumerate(names) if name]
    return Table(
        header.line,
        [(line, {name: row[at] if at < len(row) else "" for at, name in named}) for line, row in rows],
    )


def _check_rows(rows: list[Row], names: list[str], needed: set[str], shown: str) -> None:
    least = max((at for at, name in enumerate(names, 1) if column_key(name) in needed), default=1)
    # Some programs end every row with a separator. In a few rows only, it points to a cell that was split.
    most = max(len(names), min((len(cells) for _, cells in rows), default=0))
    is_row_number = all(cells[0].strip().isdigit() for _, cells in rows)  # as pandas and R write them
    nameless = {at for at, name in enumerate(names) if not name and (at or not is_row_number)}

    def problems() -> Iterator[Problem]:
        for line, cells in rows:
            if not least <= len(cells) <= most or _filled(cells[len(names) :]):
                fix = "Put quotes around a cell that holds the separator or a line break."
                message = f"this row has {pluralize(len(cells), 'cell')}, and the header has {len(names):,}"
                yield Problem(message, shown, line, fix)
            elif nameless and (
                stray := [at for at, cell in enumerate(cells) if at in nameless and cell.strip()]
            ):
                message = f"column {stray[0] + 1} has no name, but holds {quote_briefly(cells[stray[0]], 40)}"
                yield Problem(message, shown, line, "Name it in the header, or remove it.")

    if found := list(islice(problems(), _MAX_BAD_ROWS)):
        raise EvalError(*found)

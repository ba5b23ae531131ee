"""Reads CSV and TSV as spreadsheets save them and people type them. An ambiguous file is refused."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from ai_eval.patches.csv_limit import large_csv_fields
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import pluralize, quote_briefly

MAX_COLUMNS = 1000
_MAX_ROWS_TO_HEADER = 30
_MAX_BAD_ROWS = 10
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\0"  # The text never holds this character, so a row stays one cell.
# Excel reads a first line such as `sep=;` as the name of the separator.
_SEPARATOR_LINE = re.compile(r'"?sep=(?:([^\w\n"])|\\t)"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
# A leading underscore is kept, because `_id` and `id` are two columns.
_NOT_IN_A_KEY = re.compile(r"[\s\ufeff\u200b-]+|(?<=[^_])_+")

NumberedRow = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""


def column_key(name: str) -> str:
    """Returns one key for all spellings of a name: `Expected output`, `expected_output`, `expectedOutput`."""
    return _NOT_IN_A_KEY.sub("", name).casefold() or name.strip()


def _count_filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _read_rows(
    text: str, shown: str, separator: str, padded: bool = False, strict: bool = True
) -> Iterator[NumberedRow]:
    """Yields the rows of the text. With `padded`, the spaces around each cell are dropped."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=padded, strict=strict)
    line = 1
    try:
        with large_csv_fields():
            for cells in reader:
                values = [cell.strip(" ") for cell in cells] if padded else cells
                yield line, values
                line = reader.line_num + 1
    except csv.Error as error:
        cause = "is never closed" if "end of data" in str(error) else "does not end at its closing quote"
        fix = 'Put the whole cell in quotes, and write each quote inside it as "".'
        raise EvalError(Problem(f"a cell that starts with a quote {cause}", shown, line, fix)) from None


class _Header(Struct, frozen=True):
    """A row that may be the header, as it reads with one separator."""

    separator: str
    line: int
    cells: list[str]
    known_count: int
    """How many known column names it holds."""
    rows_above: list[NumberedRow]


def _find_header(text: str, shown: str, separators: str, known_keys: set[str]) -> _Header | None:
    """Returns the header under the separator that finds the most known columns, or None for an empty file."""

    def rank(header: _Header) -> tuple[int, int, int]:
        # Between rows with equally many known columns the earlier wins, and after that the wider.
        earliness = -header.line if header.known_count else 0
        return header.known_count, earliness, len(header.cells)

    headers = [_likeliest_header(text, shown, separator, known_keys) for separator in separators]
    return max(filter(None, headers), key=rank, default=None)


def _likeliest_header(text: str, shown: str, separator: str, known_keys: set[str]) -> _Header | None:
    """Returns the row that is most likely the header if the file has this separator."""
    rows = list(islice(_read_rows(text, shown, separator, strict=False), _MAX_ROWS_TO_HEADER))
    candidates = []
    for index, (line, cells) in enumerate(rows):
        if _count_filled(cells):
            known_count = len({column_key(cell) for cell in cells} & known_keys)
            candidates.append(_Header(separator, line, cells, known_count, rows_above=rows[:index]))
    with_known_names = [row for row in candidates if row.known_count]
    if not with_known_names:
        return max(candidates[:3], key=lambda row: _count_filled(row.cells), default=None)
    # A title may hold a known name too, and so may a case, but neither is likely to hold two.
    first_with_several_cells = next((row for row in with_known_names if _count_filled(row.cells) > 1), None)
    if first_with_several_cells and first_with_several_cells.known_count > 1:
        return first_with_several_cells
    return with_known_names[0]


def _check_rows_above(header: _Header, shown: str) -> None:
    """Refuses a row just above the header that may be a case, as when the header was sorted with the rows."""
    is_only_row_above = sum(1 for _, cells in header.rows_above if _count_filled(cells)) == 1
    has_several_columns = _count_filled(header.cells) > 1
    for line, cells in reversed(header.rows_above):
        if not _count_filled(cells):
            return
        is_title = _count_filled(cells) == 1 and (has_several_columns or is_only_row_above)
        is_comment = cells[0].startswith("#")
        if not is_title and not is_comment:
            message = f"this row is above the header on line {header.line}, and may be a case or a title"
            raise EvalError(Problem(message, shown, line, "Move it down, or put an empty row after it."))


def _column_names(cells: list[str], shown: str, line: int) -> list[str]:
    """Returns the names in the header's cells. Raises `EvalError` for too many, or for a repeated one."""
    if _count_filled(cells) > MAX_COLUMNS:
        raise EvalError(Problem(f"there are more columns than the limit of {MAX_COLUMNS:,}", shown, line))
    names = [cell.strip() for cell in cells]
    seen: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if name and (first := seen.setdefault(column_key(name), position)) != position:
            message = f"columns {first} and {position} are both named '{name}'"
            raise EvalError(Problem(message, shown, line, "Rename one."))
    return names


class DataTable(Struct, frozen=True):
    """The rows under a header, each with its line and its cells by column name."""

    header_line: int
    rows: list[tuple[int, dict[str, str]]]


def read_table(text: str, shown: str, known: Collection[str], needed: Collection[str] = ()) -> DataTable:
    """Parses a table, whichever separator it has.

    The `known` column names tell the header from a title above it. A row may end early, but not before a
    `needed` column.
    """
    separators, text = _take_separator_line(text)
    header = _find_header(text, shown, separators, {column_key(name) for name in known})
    if header is None:
        return DataTable(1, [])
    _check_rows_above(header, shown)
    (_, header_cells), *rows = _rows_from_header_on(text, shown, header)
    names = _column_names(header_cells, shown, header.line)
    if len(header_cells) > 1:
        # Files that were joined repeat their header, perhaps after a BOM.
        rows = [
            (line, cells) for line, cells in rows if [cells[0].lstrip("\ufeff"), *cells[1:]] != header_cells
        ]
    _check_rows(rows, names, {column_key(name) for name in needed}, shown)
    return _build_table(header.line, names, rows)


def read_table_without_header(text: str, shown: str, header: Sequence[str], is_tsv: bool) -> DataTable:
    """Parses a table in which every row is a case, with a cell for each name in `header`."""
    names = _column_names(list(header), shown, 1)
    separators, text = _take_separator_line(text)
    separator = _separator_by_width(text, shown, separators, len(names), is_tsv)
    if separator == "\t":
        rows = _tab_separated_rows(text, shown, len(names))
    else:
        rows = _filled_rows(_read_rows(text, shown, separator))
        if len(names) > 1 and all(cell.startswith(" ") for _, cells in rows for cell in cells[1:]):
            rows = _filled_rows(_read_rows(text, shown, separator, padded=True))
    keys = [column_key(name) for name in names]
    if rows and [column_key(cell) for cell in rows[0][1]] == keys:  # The file has that header after all.
        del rows[0]
    _check_rows(rows, names, set(keys), shown)
    filled_counts = [_count_filled(cells) for _, cells in rows]
    if len(rows) > 1 and filled_counts[0] == 1 and filled_counts.count(1) * 2 <= len(rows):
        message = "the first row has only one value, so it may be a title and not a case"
        raise EvalError(Problem(message, shown, rows[0][0], "Remove it, or move it down if it is a case."))
    return _build_table(rows[0][0] if rows else 1, names, rows)


def _take_separator_line(text: str) -> tuple[str, str]:
    """Returns the separators that the table may have, and its text without a first line that names one."""
    if separator_line := _SEPARATOR_LINE.match(text):
        return separator_line[1] or "\t", text[separator_line.end() :]
    return _SEPARATORS, text


def _separator_by_width(text: str, shown: str, separators: str, width: int, is_tsv: bool) -> str:
    """Returns the separator that gives the most of the first rows `width` cells."""
    if is_tsv and "\t" in separators and "\t" in text:
        return "\t"
    if width == 1:
        return _NO_SEPARATOR

    def count_fitting_rows(separator: str) -> int:
        rows = islice(_read_rows(text, shown, separator, strict=False), _MAX_ROWS_TO_HEADER)
        return sum(
            len(cells) >= width and not _count_filled(cells[width:]) for _, cells in _filled_rows(rows)
        )

    counts = {separator: count_fitting_rows(separator) for separator in separators}
    best, *equally_good = (separator for separator in counts if counts[separator] == max(counts.values()))
    if equally_good and counts[best]:
        message = f"both {best!r} and {equally_good[0]!r} could be the separator"
        raise EvalError(Problem(message, shown, 1, "Name it in a first line such as `sep=;`."))
    return best


def _tab_separated_rows(text: str, shown: str, width: int) -> list[NumberedRow]:
    """Returns the rows of a TSV file. Spreadsheets quote its cells; in public datasets a quote is text."""
    lines = _filled_rows(enumerate((line.split("\t") for line in text.split("\n")), 1))
    if any(len(cells) < width or _count_filled(cells[width:]) for _, cells in lines):
        return _filled_rows(_read_rows(text, shown, "\t"))
    with suppress(EvalError):
        unquoted = _filled_rows(_read_rows(text, shown, "\t"))
        if len(unquoted) == len(lines):  # Otherwise a bare quote has swallowed the rows up to the next one.
            return unquoted
    return lines


def _filled_rows(rows: Iterable[NumberedRow]) -> list[NumberedRow]:
    return [(line, cells) for line, cells in rows if _count_filled(cells)]


def _build_table(header_line: int, names: list[str], rows: list[NumberedRow]) -> DataTable:
    named_columns = [(index, name) for index, name in enumerate(names) if name]

    def by_name(cells: list[str]) -> dict[str, str]:
        return {name: cells[index] if index < len(cells) else "" for index, name in named_columns}

    return DataTable(header_line, [(line, by_name(cells)) for line, cells in rows])


def _rows_from_header_on(text: str, shown: str, header: _Header) -> list[NumberedRow]:
    """Returns the header and the rows below it that are not empty."""
    has_several_columns = len(header.cells) > 1
    separator = header.separator if has_several_columns else _NO_SEPARATOR
    padded = has_several_columns and all(cell.startswith(" ") for cell in header.cells[1:])
    # The lines above the header are blanked and not parsed, since a title may have unbalanced quotes.
    lines_above = header.line - 1
    body = "\n" * lines_above + text.split("\n", lines_above)[-1]
    return _filled_rows(_read_rows(body, shown, separator, padded))


def _check_rows(rows: list[NumberedRow], names: list[str], needed_keys: set[str], shown: str) -> None:
    """Refuses rows with too few or too many cells, or with a value in a column that has no name."""
    needed_positions = [position for position, name in enumerate(names, 1) if column_key(name) in needed_keys]
    min_cells = max(needed_positions, default=1)
    # Some programs end every row with a separator. If only a few rows are longer, a cell was split in them.
    shortest_row = min((len(cells) for _, cells in rows), default=0)
    max_cells = max(len(names), shortest_row)
    nameless_columns = [index for index, name in enumerate(names) if not name]
    # pandas and R write row numbers in a first column with no name.
    if 0 in nameless_columns and all(cells[0].strip().isdigit() for _, cells in rows):
        nameless_columns.remove(0)

    def problems() -> Iterator[Problem]:
        for line, cells in rows:
            if not min_cells <= len(cells) <= max_cells or _count_filled(cells[len(names) :]):
                fix = "Put quotes around a cell that holds the separator or a line break."
                message = f"this row has {pluralize(len(cells), 'cell')}, and the header has {len(names):,}"
                yield Problem(message, shown, line, fix)
                continue
            for index in nameless_columns:
                if index >= len(cells):
                    break
                if cells[index].strip():
                    message = f"column {index + 1} has no name, but holds {quote_briefly(cells[index], 40)}"
                    yield Problem(message, shown, line, "Name it in the header, or remove it.")
                    break

    if first_problems := list(islice(problems(), _MAX_BAD_ROWS)):
        raise EvalError(*first_problems)

"""The kinds of content that every format can draw: the terminal, Markdown, HTML and the dashboard.

To add a section to the report, build a `Panel` and put it in `View.panels`. To add to what is shown of one
case, put a `Section` in its dump. No format has to change for either.

A plain `str` in a cell or a sentence must be our own text. Text from users or models goes in a `Name`, or in
the body of a `Section`.
"""

from enum import IntEnum

from msgspec import Struct, field

from ai_eval.report.rows import Result
from ai_eval.report.words import Name, Sentence

RESULTS_WORST_FIRST: tuple[Result, ...] = ("error", "fail", "warn", "pass", "info")


class Priority(IntEnum):
    """The order in which the parts of a comment get room when not all of them fit."""

    HEADLINE = 0
    SCORES = 1
    FACTS = 2
    WARNINGS = 3
    CASE_LISTS = 4
    DUMPS = 5
    DETAILS = 6
    PASSING_SCORES = 7
    OTHER_DUMPS = 8
    ASIDES = 9


class Mark(Struct, frozen=True):
    """A cell that shows a result, as an icon or a coloured word."""

    result: Result


class Movement(Struct, frozen=True):
    """A cell that shows a change. `direction` is −1 for worse, 1 for better and 0 for neither."""

    text: str
    direction: int


Cell = str | Name | Mark | Movement


class PanelColumn(Struct, frozen=True):
    """A column of a table. A numeric one is aligned to the right."""

    heading: str | Name
    numeric: bool = False
    wraps: bool = False
    """Whether a narrow terminal may break its cells over lines."""


class Table(Struct, frozen=True):
    """Rows of cells under a line of headings."""

    columns: list[PanelColumn]
    rows: list[list[Cell]]
    split_at: int | None = None
    """A terminal shows the columns from this index on as a second table, which repeats the first column."""


class Paragraphs(Struct, frozen=True):
    """A paragraph for each sentence. Highlighted ones stand out as warnings."""

    sentences: list[Sentence]
    highlighted: bool = False


class Bullets(Struct, frozen=True):
    """A bulleted list."""

    items: list[Sentence]


class TitledBullets(Struct, frozen=True):
    """Several short lists, each with its title. An empty title is not drawn."""

    lists: list[tuple[Sentence, Bullets]]


class Figure(Struct, frozen=True):
    """An image file with its caption."""

    caption: str
    image: bytes


class Section(Struct, frozen=True):
    """A titled piece of text that is shown exactly as it is, such as an output or a diff."""

    title: Sentence
    body: str
    language: str = "text"
    """With "diff", the lines that start with `-` and `+` are coloured."""
    figures: tuple[Figure, ...] = ()
    """Images that a page's list of cases draws side by side, in place of the body."""


class Sections(Struct, frozen=True):
    """Several sections, one under another."""

    sections: list[Section]


class MatrixCell(Struct, frozen=True):
    """A figure in a matrix. It is shaded by `share`, in green if it `is_good` and otherwise in red."""

    text: str
    share: float
    is_good: bool
    is_marked: bool = False


class Matrix(Struct, frozen=True):
    """A shaded grid of figures. Only HTML draws it, so it must not be the only place where a cause shows."""

    rows_title: str
    columns_title: str
    columns: list[str | Name]
    rows: list[tuple[Name, list[MatrixCell | None]]]


Content = Matrix | Table | Paragraphs | Bullets | TitledBullets | Sections


class Panel(Struct, frozen=True):
    """One section of the report. A comment that is short of room keeps whole rows or items of it."""

    content: Content
    title: Sentence = field(default_factory=list)
    footnote: str = ""
    folded: bool = False
    """Whether only the title shows until it is clicked. A terminal shows everything."""
    priority: Priority = Priority.DETAILS
    below_dumps: bool = False
    """Whether a comment has it below the dumps of cases, and not above them."""

    @property
    def is_empty(self) -> bool:
        match self.content:
            case Table(rows=rows) | Matrix(rows=rows):
                return not rows
            case Paragraphs(sentences):
                return not sentences
            case Bullets(items):
                return not items
            case TitledBullets(lists):
                return not lists
            case Sections(sections):
                return not sections

"""Draws the view as GitHub's Markdown, for the PR comment and the job summary."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ai_eval.core.run import Run
from ai_eval.report.dumps import Dump
from ai_eval.report.escaping import code, fenced, in_html, in_table, inline
from ai_eval.report.layout import panels_above_dumps, panels_below_dumps
from ai_eval.report.panels import (
    Bullets,
    Cell,
    Content,
    Mark,
    Matrix,
    Movement,
    Panel,
    Paragraphs,
    Priority,
    Section,
    Sections,
    Table,
    TitledBullets,
)
from ai_eval.report.rows import Result
from ai_eval.report.view import BaselineLabel, View, view_of
from ai_eval.report.words import Name, Sentence, visible
from ai_eval.util.errors import Problem
from ai_eval.util.values import pluralize

COMMENT_LIMIT = 65_000
MARKS: dict[Result, str] = {"pass": "✅", "fail": "❌", "error": "🛑", "warn": "⚠️", "info": "▫️"}
_ARROWS = {-1: "🔻 ", 0: "", 1: "⬆️ "}
_MAX_INLINE_CHARACTERS = 100
_MAX_OPEN_FOR_A_FALL = 3
_BYTES_FOR_NOT_SHOWN_LINE = 120
_FOLD_END = "\n\n</details>"


@dataclass(frozen=True)
class Links:
    """The URLs that a report may link to. They are not escaped, so the caller must trust them."""

    repository_url: str | None = None
    summary_url: str | None = None
    artifact_url: str | None = None


@dataclass
class _Part:
    """A list of entries between a head and a tail. When room is short, an entry is kept whole or left out."""

    entries: list[str]
    priority: Priority = Priority.DETAILS
    head: str = ""
    tail: str = ""
    separator: str = "\n\n"
    kept: list[str] = field(default_factory=list)

    def fit(self, room: int) -> int:
        """Keeps the entries that fit in `room` bytes, and returns the room that is left."""
        left = room - _size(self.head + self.tail) - 2
        for entry in self.entries:
            size = _size(entry + self.separator)
            if size <= left:
                self.kept.append(entry)
                left -= size
        return left if self.kept else room

    def text(self) -> str:
        return self.head + self.separator.join(self.kept) + self.tail


def _size(text: str) -> int:
    return len(text.encode())


def render_markdown(
    run: Run, *, limit: int = COMMENT_LIMIT, links: Links | None = None, footer: str = ""
) -> str:
    """Returns the report in at most `limit` bytes. Nothing in the run can act as markup, but `footer` can."""
    links = links or Links()
    view = view_of(run)
    facts = [_against(view.against, links), *view.facts] if view.against else view.facts
    parts = [
        _Part([f"### {MARKS[view.result]} AI eval: {inline(view.headline)}"], Priority.HEADLINE),
        _Part([" · ".join(facts)], Priority.FACTS),
        *map(_panel_part, panels_above_dumps(view)),
        *_dump_parts(view),
        *map(_panel_part, panels_below_dumps(view)),
        _Part([footer] if footer else [], Priority.FACTS),
    ]
    return _assemble(parts, limit, links, view.dumps_left_out)


def render_problems(
    problems: Sequence[Problem], *, limit: int = COMMENT_LIMIT, links: Links | None = None, footer: str = ""
) -> str:
    """Returns the report of a run that could not start."""
    parts = [
        _Part([f"### {MARKS['error']} AI eval: could not start, so nothing was measured"], Priority.HEADLINE),
        _Part([fenced(visible(str(problem)[:3000])) for problem in problems], Priority.DETAILS),
        _Part([footer] if footer else [], Priority.FACTS),
    ]
    return _assemble(parts, limit, links or Links())


def _assemble(parts: list[_Part], limit: int, links: Links, dumps_left_out: int = 0) -> str:
    """Joins what fits of the parts, and ends with a line that counts what is not shown."""
    places = [("the job summary", links.summary_url), ("the artifact", links.artifact_url)]
    full_report = " or ".join(f"[{title}]({url})" for title, url in places if url) or "the run document"
    room = limit - _BYTES_FOR_NOT_SHOWN_LINE - _size(full_report)
    for part in sorted(parts, key=lambda part: part.priority):
        room = part.fit(room)
    blocks = [part.text() for part in parts if part.kept]
    missing = []
    if dumps_left_out:
        missing.append(pluralize(dumps_left_out, "more dump"))
    if entries_cut := sum(len(part.entries) - len(part.kept) for part in parts):
        missing.append(pluralize(entries_cut, "entry that did not fit", "entries that did not fit"))
    if missing:
        blocks.append(f"Not shown: {', and '.join(missing)}. See {full_report}.")
    return "\n\n".join(blocks) + "\n"


def _against(baseline: BaselineLabel, links: Links) -> str:
    text = f"Against {inline([baseline.name])}"
    if baseline.commit:
        commit = f"`{baseline.commit[:7]}`"
        if links.repository_url:
            commit = f"[{commit}]({links.repository_url}/commit/{baseline.commit})"
        text += f" at {commit}"
    return f"{text}, {baseline.age}"


def _fold_start(summary: Sentence, is_open: bool = False) -> str:
    tag = "<details open>" if is_open else "<details>"
    return f"{tag}<summary>{in_html(summary)}</summary>\n\n"


def _bold_title(title: Sentence) -> str:
    return f"**{inline(title)}**\n\n" if title else ""


def _panel_part(panel: Panel) -> _Part:
    part = _content_part(panel.content)
    part.priority = panel.priority
    if panel.footnote:
        part.tail += f"\n\n<sub>{panel.footnote}</sub>"
    if panel.folded:
        part.head = _fold_start(panel.title) + part.head
        part.tail += _FOLD_END
    else:
        part.head = _bold_title(panel.title) + part.head
    return part


def _content_part(content: Content) -> _Part:
    match content:
        case Matrix():
            return _Part([])  # Only HTML draws it, and a part without entries is left out.
        case Table(columns, rows):
            headings = _table_line(column.heading for column in columns)
            alignments = "".join("--:|" if column.numeric else "---|" for column in columns)
            return _Part(
                [_table_line(row) for row in rows], head=f"{headings}\n|{alignments}\n", separator="\n"
            )
        case Paragraphs(sentences, highlighted):
            paragraphs = [inline(sentence) for sentence in sentences]
            return _Part(paragraphs, head="> ", separator="\n>\n> ") if highlighted else _Part(paragraphs)
        case Bullets():
            return _Part(_bullet_lines(content), separator="\n")
        case TitledBullets(lists):
            return _Part([_bold_title(title) + "\n".join(_bullet_lines(bullets)) for title, bullets in lists])
        case Sections(sections):
            return _Part([_section(section) for section in sections])


def _bullet_lines(bullets: Bullets) -> list[str]:
    return [f"- {inline(item)}" for item in bullets.items]


def _table_line(cells: Iterable[Cell]) -> str:
    return f"| {' | '.join(map(_cell, cells))} |"


def _cell(cell: Cell) -> str:
    match cell:
        case Name():
            return in_table(cell)
        case Mark(result):
            return MARKS[result]
        case Movement(text, direction):
            return _ARROWS[direction] + text
        case str():
            return cell


def _section(section: Section) -> str:
    title = f"**{inline(section.title)}**"
    body = section.body
    if not body:
        return title
    # A code span would hide odd spacing, which may be the very fault.
    has_plain_spacing = body == " ".join(body.split())
    if section.language == "text" and len(body) <= _MAX_INLINE_CHARACTERS and has_plain_spacing:
        return f"{title}: {code(body)}"
    return f"{title}\n\n{fenced(body, section.language)}"


def _dump_parts(view: View) -> list[_Part]:
    """Returns the dumps that need a look, with the worst open on a red run, and a fold with the others."""
    is_red = view.result != "pass"
    notable = [dump for dump in view.dumps if dump.result != "info" and (is_red or view.against)]
    others = [dump for dump in view.dumps if dump not in notable]
    others_title = f"Look at {pluralize(len(others), 'other failing case' if notable else 'failing case')}"
    opened = notable[:1] + [dump for dump in notable if dump.carries_fall][:_MAX_OPEN_FOR_A_FALL]
    notable_entries = [_dump(dump, is_open=is_red and dump in opened) for dump in notable]
    other_entries = [_dump(dump, is_open=False) for dump in others]
    return [
        _Part(notable_entries, Priority.DUMPS),
        _Part(other_entries, Priority.OTHER_DUMPS, head=_fold_start([others_title]), tail=_FOLD_END),
    ]


def _dump(dump: Dump, is_open: bool) -> str:
    blocks = [_section(section) for section in dump.sections]
    if dump.command:
        blocks.append(_section(Section(["Run it"], dump.command, "sh")))
    summary: Sentence = [f"{MARKS[dump.result]} ", dump.suite, " · ", *dump.summary]
    return _fold_start(summary, is_open) + "\n\n".join(blocks) + _FOLD_END

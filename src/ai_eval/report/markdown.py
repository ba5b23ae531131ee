"""The PR comment and the job summary."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ai_eval.core.run import Run
from ai_eval.report.dumps import Dump
from ai_eval.report.escaping import cell, code, fenced, in_html, inline
from ai_eval.report.rows import Result, Row
from ai_eval.report.variants import HEADINGS, LEGEND, SideBySide
from ai_eval.report.view import View, view_of
from ai_eval.report.words import joined, visible
from ai_eval.util.errors import Problem
from ai_eval.util.values import pluralize

COMMENT_LIMIT = 65_000
MARKS: dict[Result, str] = {"pass": "✅", "fail": "❌", "error": "🛑", "warn": "⚠️", "info": "▫️"}
_ARROWS = {-1: "🔻 ", 0: "", 1: "⬆️ "}
_MOST_UNFOLDED_ROWS = 8
_MOST_INLINE = 100
_ROOM_FOR_THE_COUNT = 120


@dataclass(frozen=True)
class Links:
    """URLs that the caller vouches for."""

    repository_url: str | None = None
    summary_url: str | None = None
    artifact_url: str | None = None


@dataclass
class _Part:
    """Whole entries between a head and a tail. When room is short, parts with a lower `need` get it first."""

    need: int
    entries: list[str]
    head: str = ""
    tail: str = ""
    separator: str = "\n\n"
    kept: list[str] = field(default_factory=list)

    def fit(self, room: int) -> int:
        """Keep the entries that fit, and give the room that is left."""
        left = room - _size(self.head + self.tail) - 2
        for entry in self.entries:
            if (size := _size(entry + self.separator)) <= left:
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
    """At most `limit` bytes. Nothing in the run can act as markup; `footer` is taken as it is."""
    links = links or Links()
    view = view_of(run)
    parts = [
        _Part(0, [f"### {MARKS[view.result]} AI eval: {inline(view.headline)}"]),
        _Part(2, [" · ".join([*_against(view, links), *view.facts])]),
        _Part(3, [inline(each) for each in view.warnings], "> ", separator="\n>\n> "),
        *_tables(view),
        *_dumps(view),
        *map(_variants, view.side_by_side),
        _Part(3, [inline(each) for each in view.edits], f"**{view.edits_title}:**\n\n- ", separator="\n- "),
        *_groups(view),
        _Part(2, [footer] if footer else []),
    ]
    return _assemble(parts, limit, links, view.dumps_left_out)


def render_problems(
    problems: Sequence[Problem], *, limit: int = COMMENT_LIMIT, links: Links | None = None, footer: str = ""
) -> str:
    """The report of a run that could not start."""
    parts = [
        _Part(0, [f"### {MARKS['error']} AI eval: could not start, so nothing was measured"]),
        _Part(2, [fenced(visible(str(problem)[:3000])) for problem in problems]),
        _Part(1, [footer] if footer else []),
    ]
    return _assemble(parts, limit, links or Links())


def _assemble(parts: list[_Part], limit: int, links: Links, dumps_left_out: int = 0) -> str:
    places = [("the job summary", links.summary_url), ("the artifact", links.artifact_url)]
    see = " or ".join(f"[{title}]({url})" for title, url in places if url) or "the run document"
    room = limit - _ROOM_FOR_THE_COUNT - _size(see)
    for part in sorted(parts, key=lambda each: each.need):
        room = part.fit(room)
    blocks = [part.text() for part in parts if part.kept]
    cut = sum(len(part.entries) - len(part.kept) for part in parts)
    missing = [pluralize(dumps_left_out, "more dump")] if dumps_left_out else []
    missing += [pluralize(cut, "entry that did not fit", "entries that did not fit")] if cut else []
    if missing:
        blocks.append(f"Not shown: {', and '.join(missing)}. See {see}.")
    return "\n\n".join(blocks) + "\n"


def _against(view: View, links: Links) -> list[str]:
    if not (against := view.against):
        return []
    at = ""
    if commit := against.commit:
        short = f"`{commit[:7]}`"
        at = (
            f" at [{short}]({links.repository_url}/commit/{commit})"
            if links.repository_url
            else f" at {short}"
        )
    return [f"Against {inline([against.name])}{at}, {against.age}"]


def _folded(summary: str, is_open: bool = False) -> tuple[str, str]:
    return f"<details{' open' * is_open}><summary>{summary}</summary>\n\n", "\n\n</details>"


def _tables(view: View) -> list[_Part]:
    before, now = view.sides
    compared = [cell(before), now, "Change"] if view.against else [now]
    headings = ["", "Suite", "Metric", *compared, "Needs", "Scored"]
    head = f"|{' |'.join(f' {each}' for each in headings)} |\n|---|---|---|{'--:|' * (len(headings) - 3)}\n"

    def line(row: Row) -> str:
        scores = [row.before, row.now, _ARROWS[row.direction] + row.change] if view.against else [row.now]
        cells = [MARKS[row.result], cell(row.suite), cell(row.metric), *scores, row.needs, row.scored]
        return f"| {' | '.join(cells)} |"

    order = ("error", "fail", "warn", "pass", "info")
    rows = sorted(view.rows, key=lambda row: order.index(row.result))
    shown = rows if len(rows) <= _MOST_UNFOLDED_ROWS else [row for row in rows if row.result in order[:3]]
    rest = rows[len(shown) :]
    opening, closing = _folded(pluralize(len(rest), "more metric" if shown else "metric"))
    return [
        _Part(1, [line(row) for row in shown], head, separator="\n"),
        _Part(7, [line(row) for row in rest], opening + head, closing, "\n"),
    ]


def _variants(table: SideBySide) -> _Part:
    head = (
        f"**{inline(table.title)}**\n\n| {' | '.join(HEADINGS)} |\n|---|---|{'--:|' * (len(HEADINGS) - 2)}\n"
    )
    lines = [f"| {' | '.join([cell(row.variant), cell(row.metric), *row.figures])} |" for row in table.rows]
    return _Part(6, lines, head, f"\n\n<sub>{LEGEND}</sub>", "\n")


def _dumps(view: View) -> list[_Part]:
    notable = [
        dump for dump in view.dumps if dump.result != "info" and (view.result != "pass" or view.against)
    ]
    rest = [dump for dump in view.dumps if dump not in notable]
    opening, closing = _folded(
        f"Look at {pluralize(len(rest), 'other failing case' if notable else 'failing case')}"
    )
    return [
        _Part(
            5,
            [_dump(dump, is_open=not index and view.result != "pass") for index, dump in enumerate(notable)],
        ),
        _Part(8, [_dump(dump, is_open=False) for dump in rest], opening, closing),
    ]


def _dump(dump: Dump, is_open: bool) -> str:
    blocks = []
    for section in dump.sections:
        title, body = f"**{inline(section.title)}**", section.body
        # A code span would hide odd spacing, which may be the very fault.
        if section.language == "text" and len(body) <= _MOST_INLINE and body == " ".join(body.split()):
            blocks.append(f"{title}: {code(body)}" if body else title)
        else:
            blocks += [title, fenced(body, section.language)] if body else [title]
    blocks += ["**Run it**", fenced(dump.command, "sh")] if dump.command else []
    opening, closing = _folded(f"{MARKS[dump.result]} {in_html([dump.suite, ' · ', *dump.summary])}", is_open)
    return opening + "\n\n".join(blocks) + closing


def _groups(view: View) -> list[_Part]:
    """Broken cases are named in a fold of their own. The rest share one, under a line that counts them."""
    parts: list[_Part] = []
    for group in view.groups:
        if group.urgent:
            opening, closing = _folded(in_html(group.title))
            items = [f"- {inline(item)}" for item in group.items]
            parts.append(_Part(4 if not parts and group.size <= 200 else 6, items, opening, closing, "\n"))
    others = [group for group in view.groups if not group.urgent]
    entries = []
    for group in others:
        more = [f"- and {group.size - 30:,} more"] if group.size > 30 else []
        title = [f"**{inline(group.title)}**\n"] if len(others) > 1 else []
        entries.append("\n".join([*title, *(f"- {inline(each)}" for each in group.items[:30]), *more]))
    opening, closing = _folded(in_html(joined([group.title for group in others], " · ")))
    parts.append(_Part(4, entries, opening, closing))
    opening, closing = _folded("What this comparison can see")
    return [*parts, _Part(9, [inline(each) for each in view.asides], opening, closing)]

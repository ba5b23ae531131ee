"""Draws the view on a terminal or in a log."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TextIO

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from ai_eval.core.run import Run
from ai_eval.report.case_groups import CaseGroup
from ai_eval.report.dumps import Dump
from ai_eval.report.layout import score_cells, score_columns
from ai_eval.report.panels import (
    Bullets,
    Cell,
    Content,
    Mark,
    Matrix,
    Movement,
    Panel,
    PanelColumn,
    Paragraphs,
    Section,
    Sections,
    Table,
    TitledBullets,
)
from ai_eval.report.rows import Result, Row, with_parts
from ai_eval.report.view import View, view_of
from ai_eval.report.words import Sentence, for_log, plain

_STYLES: dict[Result, str] = {"pass": "green", "fail": "red", "error": "red", "warn": "yellow", "info": "dim"}
_WORDS: dict[Result, str] = {"pass": "pass", "fail": "FAIL", "error": "ERROR", "warn": "pass !", "info": "–"}
_DIRECTION_STYLES = {-1: "red", 0: "", 1: "green"}
_DIFF_STYLES = {"-": "red", "+": "green"}
_MAX_LISTED = 10

_Printable = Text | rich.table.Table


class _Prose(Text):
    """Text that is wrapped at words on a terminal, and stays on one line in a log."""


def console_on(stream: TextIO) -> Console:
    """Returns a console that reads no markup in what it prints."""
    width = None if stream.isatty() else 200
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def print_report(run: Run, console: Console) -> None:
    """Prints the report. The verdict comes last, where the reader of a terminal looks first."""
    view = view_of(run)
    _print([*_body(view), *_notes(view), _verdict_line(run, view)], console)


def print_panels(panels: Iterable[Panel], console: Console) -> None:
    """Prints panels that are no part of a report."""
    for panel in panels:
        _print(_panel(panel), console)


def _print(printables: Iterable[_Printable], console: Console) -> None:
    for printable in printables:
        if isinstance(printable, _Prose):
            console.print(printable, soft_wrap=not console.is_terminal)
        else:
            console.print(printable, soft_wrap=isinstance(printable, Text))


def _prose(sentence: Sentence, style: str = "") -> Text:
    return _Prose(for_log(plain(sentence)), style)


def _text(sentence: Sentence, style: str = "") -> Text:
    return Text(for_log(plain(sentence)), style)


def _body(view: View) -> Iterator[_Printable]:
    """Yields the lines and tables of the report, up to its notes."""
    for suite, rows in itertools.groupby(view.rows, key=lambda row: row.suite):
        yield _text(["\n", suite], "bold")
        yield from _tables(_score_table(view, with_parts(rows)))
    for panel in view.panels:
        if not panel.is_empty and not isinstance(panel.content, Matrix):
            yield from _panel(panel)
    for dump in view.dumps:
        yield from _dump(dump)
    if view.dumps_left_out:
        hint = "see --case, or `max_dumps` in the config"
        yield Text(f"\n{view.dumps_left_out:,} more not dumped: {hint}.", "dim")
    for group in view.groups:
        yield from _group(group)
    if view.edits:
        yield Text(f"\n{view.edits_title}", "bold yellow")
        yield from _content(Bullets(view.edits))


def _score_table(view: View, rows: list[Row]) -> Table:
    columns = [PanelColumn("Metric", wraps=True), *score_columns(view)]
    columns += [
        PanelColumn("Scored", numeric=True),
        PanelColumn("Needs", numeric=True),
        PanelColumn("Result"),
    ]
    return Table(
        columns,
        [[row.metric, *score_cells(view, row), row.scored, row.needs, Mark(row.result)] for row in rows],
    )


def _panel(panel: Panel) -> Iterator[_Printable]:
    yield Text()
    if panel.title:
        yield _prose(panel.title, "bold")
    yield from _content(panel.content)
    if panel.footnote:
        yield _prose([panel.footnote], "dim")


def _content(content: Content) -> Iterator[_Printable]:
    match content:
        case Table():
            yield from _tables(content)
        case Paragraphs(sentences, highlighted):
            yield from (_prose(sentence, "yellow" if highlighted else "") for sentence in sentences)
        case Bullets(items):
            yield from (_text(["  - ", *item]) for item in items)
        case TitledBullets(lists):
            for title, bullets in lists:
                if title:
                    yield _text(title, "cyan")
                yield from _content(bullets)
        case Sections(sections):
            for section in sections:
                yield from _section(section, bar_style="dim")


def _tables(table: Table) -> Iterator[_Printable]:
    """Yields the table, in two parts if it says where to split it."""
    split = table.split_at
    yield _rich_table(table.columns[:split], [row[:split] for row in table.rows])
    if split:
        yield Text()
        filled_rows = [[row[0], *row[split:]] for row in table.rows if any(row[split:])]
        yield _rich_table([table.columns[0], *table.columns[split:]], filled_rows)


def _rich_table(columns: list[PanelColumn], rows: list[list[Cell]]) -> rich.table.Table:
    table = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        table.add_column(
            _cell(column.heading),
            justify="right" if column.numeric else "left",
            overflow="fold" if column.wraps and not column.numeric else "ellipsis",
            no_wrap=not column.wraps,
        )
    for row in rows:
        table.add_row(*map(_cell, row))
    return table


def _cell(cell: Cell) -> Text:
    match cell:
        case Mark(result):
            return Text(_WORDS[result], _STYLES[result])
        case Movement(text, direction):
            return Text(text, _DIRECTION_STYLES[direction])
        case _:
            return _text([cell])


def _dump(dump: Dump) -> Iterator[Text]:
    style = _STYLES[dump.result]
    yield Text()
    yield Text.assemble(("┌ ", style), _text([dump.suite, " · ", *dump.summary], "bold"))
    for section in dump.sections:
        yield from _section(section, bar_style=style)
    yield Text.assemble(("└ ", style), _text([dump.command.replace("\n", "\\n")], "dim"))


def _section(section: Section, bar_style: str) -> Iterator[Text]:
    """Yields the lines of a section, each behind a vertical bar."""
    yield Text.assemble(("│ ", bar_style), _text(section.title, "cyan"))
    if not section.body:
        return
    for line in section.body.split("\n"):
        colour = _DIFF_STYLES.get(line[:1], "") if section.language == "diff" else ""
        yield Text.assemble(("│   ", bar_style), _text([line], colour))


def _group(group: CaseGroup) -> Iterator[_Printable]:
    items = group.items if group.urgent else group.items[:_MAX_LISTED]
    yield _text(["\n", *group.title], "bold")
    yield from _content(Bullets(items))
    if group.size > len(items):
        yield Text(f"  and {group.size - len(items):,} more")


def _notes(view: View) -> Iterator[Text]:
    for warning in (*view.warnings, *view.drift_remarks):
        yield _prose(["\nNote: ", *warning], "yellow")
    for aside in view.asides:
        yield _prose(["\nNote: ", *aside], "dim")


def _verdict_line(run: Run, view: View) -> Text:
    facts = view.facts
    if baseline := view.against:
        at_commit = f" at {baseline.commit[:7]}" if baseline.commit else ""
        facts = [f"against {baseline.name.text}{at_commit}", *facts]
    verdict = Text(f"\n{(run.verdict or 'shard').upper()}", f"bold {_STYLES[view.result]}")
    headline = plain(view.headline)
    cause = headline.removeprefix("passed") if run.verdict == "pass" else f": {headline}"
    return _Prose.assemble(verdict, _text([cause], "bold"), _text([" · ", " · ".join(facts)], "dim"))

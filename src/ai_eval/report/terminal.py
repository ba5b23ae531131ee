"""The report on a terminal or in a log."""

import itertools
from collections.abc import Iterable
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ai_eval.core.run import Run
from ai_eval.report.dumps import Dump
from ai_eval.report.rows import Result, Row
from ai_eval.report.variants import HEADINGS, LEGEND, SideBySide
from ai_eval.report.view import View, view_of
from ai_eval.report.words import Sentence, for_log, plain

_STYLES: dict[Result, str] = {"pass": "green", "fail": "red", "error": "red", "warn": "yellow", "info": "dim"}
_WORDS: dict[Result, str] = {"pass": "pass", "fail": "FAIL", "error": "ERROR", "warn": "pass !", "info": "–"}
_DIFF_STYLES = {"-": "red", "+": "green"}
_MOST_LISTED = 10


def console_on(stream: TextIO) -> Console:
    width = None if stream.isatty() else 200
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def _text(sentence: Sentence, style: str = "") -> Text:
    return Text(for_log(plain(sentence)), style)


def print_report(run: Run, console: Console) -> None:
    view = view_of(run)

    def line(text: Text | str = "") -> None:
        console.print(text, soft_wrap=True)

    for _, rows in itertools.groupby(view.rows, key=lambda row: row.suite):
        line()
        _print_table(list(rows), view, console)
    for table in view.side_by_side:
        line()
        _print_variants(table, console)
    for dump in view.dumps:
        line()
        for text in _dump_lines(dump):
            line(text)
    if view.dumps_left_out:
        line(
            Text(
                f"\n{view.dumps_left_out:,} more not dumped: see --case, or `max_dumps` in the config.", "dim"
            )
        )
    for group in view.groups:
        line(Text("\n") + _text(group.title, "bold"))
        items = group.items if group.urgent else group.items[:_MOST_LISTED]
        for item in items:
            line(_text(["  - ", *item]))
        if group.size > len(items):
            line(f"  and {group.size - len(items):,} more")
    if view.edits:
        line(Text(f"\n{view.edits_title}", "bold yellow"))
        for edit in view.edits:
            line(_text(["  - ", *edit]))
    for remarks, style in ((view.warnings, "yellow"), (view.asides, "dim")):
        for remark in remarks:
            console.print(_text(["\nNote: ", *remark], style), soft_wrap=not console.is_terminal)
    facts = view.facts
    if against := view.against:
        at = f" at {against.commit[:7]}" if against.commit else ""
        facts = [f"against {against.name.text}{at}", *facts]
    verdict = Text(f"\n{(run.verdict or 'shard').upper()}", f"bold {_STYLES[view.result]}")
    cause = (
        plain(view.headline).removeprefix("passed") if run.verdict == "pass" else f": {plain(view.headline)}"
    )
    summary = Text.assemble(verdict, _text([cause], "bold"), _text([" · ", " · ".join(facts)], "dim"))
    console.print(summary, soft_wrap=not console.is_terminal)


def _print_table(rows: list[Row], view: View, console: Console) -> None:
    before, now = view.sides
    table = _table()
    table.add_column("Metric", overflow="fold")
    for heading in [*([before.text, now, "Change"] if view.against else [now]), "Scored", "Needs"]:
        table.add_column(_text([heading]), justify="right", no_wrap=heading != "Change")
    table.add_column("Result", no_wrap=True)
    for row in rows:
        change = Text(row.change, {-1: "red", 0: "", 1: "green"}[row.direction])
        scores: list[Text | str] = [row.before, row.now, change] if view.against else [row.now]
        result = Text(_WORDS[row.result], _STYLES[row.result])
        table.add_row(_text([row.metric]), *scores, row.scored, row.needs, result)
    console.print(_text([rows[0].suite], "bold"), soft_wrap=True)
    console.print(table)


def _print_variants(variants: SideBySide, console: Console) -> None:
    """As two tables, since eight columns do not fit in a terminal."""
    scores, costs = _table(), _table()
    for table, names, figures in ((scores, HEADINGS[:2], HEADINGS[2:5]), (costs, HEADINGS[:1], HEADINGS[5:])):
        for heading in names:
            table.add_column(heading, overflow="fold")
        for heading in figures:
            table.add_column(heading, justify="right", no_wrap=heading != HEADINGS[3])
    for row in variants.rows:
        scores.add_row(_text([row.variant]), _text([row.metric]), *row.figures[:3])
        if any(row.figures[3:]):
            costs.add_row(_text([row.variant]), *row.figures[3:])
    console.print(_text(variants.title, "bold"), scores, "", costs, Text(LEGEND, "dim"), sep="\n")


def _table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def _dump_lines(dump: Dump) -> Iterable[Text]:
    style = _STYLES[dump.result]
    yield Text.assemble(("┌ ", style), _text([dump.suite, " · ", *dump.summary], "bold"))
    for section in dump.sections:
        yield Text.assemble(("│ ", style), _text(section.title, "cyan"))
        for line in section.body.split("\n") if section.body else ():
            colour = _DIFF_STYLES.get(line[:1], "") if section.language == "diff" else ""
            yield Text.assemble(("│   ", style), _text([line], colour))
    yield Text.assemble(("└ ", style), _text([dump.command.replace("\n", "\\n")], "dim"))

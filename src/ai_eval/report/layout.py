"""Arranges a view as panels, in the order that the comment, the HTML page and the dashboard share."""

from ai_eval.report.case_groups import CaseGroup
from ai_eval.report.panels import (
    RESULTS_WORST_FIRST,
    Bullets,
    Cell,
    Mark,
    Movement,
    Panel,
    PanelColumn,
    Paragraphs,
    Priority,
    Table,
    TitledBullets,
)
from ai_eval.report.rows import Result, Row, with_parts
from ai_eval.report.view import View
from ai_eval.report.words import Sentence, joined
from ai_eval.util.values import pluralize

_MAX_UNFOLDED_ROWS = 8
_MAX_UNFOLDED_CASES = 20
_MAX_LISTED_IN_SHARED_FOLD = 30
_MAX_CASES_BEFORE_DUMPS = 200
"""A longer list of broken cases gets its room after the dumps, so that it can't crowd them out."""


def panels_above_dumps(view: View) -> list[Panel]:
    """Returns the warnings, the score table and the view's own panels."""
    panels = [
        Panel(Paragraphs(view.warnings, highlighted=True), priority=Priority.WARNINGS),
        *_score_panels(view),
        *(panel for panel in view.panels if not panel.below_dumps),
    ]
    return [panel for panel in panels if not panel.is_empty]


def panels_below_dumps(view: View) -> list[Panel]:
    """Returns the rest: drift, the edits to the evals, the lists of cases and the asides."""
    asides_title: Sentence = ["What this comparison can see"]
    panels = [
        Panel(Paragraphs(view.drift_remarks), priority=Priority.WARNINGS),
        *(panel for panel in view.panels if panel.below_dumps),
        Panel(Bullets(view.edits), [f"{view.edits_title}:"], priority=Priority.WARNINGS),
        *_urgent_group_panels([group for group in view.groups if group.urgent]),
        _shared_group_panel([group for group in view.groups if not group.urgent]),
        Panel(Paragraphs(view.asides), asides_title, folded=True, priority=Priority.ASIDES),
    ]
    return [panel for panel in panels if not panel.is_empty]


def score_columns(view: View) -> list[PanelColumn]:
    """Returns the columns of the means: the baseline's, this run's and the change, or this run's alone."""
    this_run = PanelColumn(view.run_heading, numeric=True)
    if not view.against:
        return [this_run]
    return [
        PanelColumn(view.baseline_heading, numeric=True),
        this_run,
        PanelColumn("Change", numeric=True, wraps=True),
    ]


def score_cells(view: View, row: Row) -> list[Cell]:
    """Returns a row's cells under `score_columns`."""
    return [row.before, row.now, Movement(row.change, row.direction)] if view.against else [row.now]


def _score_panels(view: View) -> list[Panel]:
    """Returns the score table, worst row first. A long one has the rows that need no look in a fold."""
    rows = sorted(view.rows, key=lambda row: RESULTS_WORST_FIRST.index(_worst_result(row)))
    shown = rows
    if len(with_parts(rows)) > _MAX_UNFOLDED_ROWS:
        shown = [row for row in rows if _worst_result(row) in ("error", "fail", "warn")]
    folded = rows[len(shown) :]
    fold_title = pluralize(len(folded), "more metric" if shown else "metric")
    return [
        Panel(_score_table(view, shown), priority=Priority.SCORES),
        Panel(_score_table(view, folded), [fold_title], folded=True, priority=Priority.PASSING_SCORES),
    ]


def _worst_result(row: Row) -> Result:
    return min((each.result for each in (row, *row.parts)), key=RESULTS_WORST_FIRST.index)


def _score_table(view: View, rows: list[Row]) -> Table:
    columns = [PanelColumn(""), PanelColumn("Suite"), PanelColumn("Metric"), *score_columns(view)]
    columns += [PanelColumn("Needs", numeric=True), PanelColumn("Scored", numeric=True)]
    cells: list[list[Cell]] = [
        [Mark(row.result), row.suite, row.metric, *score_cells(view, row), row.needs, row.scored]
        for row in with_parts(rows)
    ]
    return Table(columns, cells)


def _urgent_group_panels(groups: list[CaseGroup]) -> list[Panel]:
    """Returns a panel for each group of cases that got worse. Those that carry a fall are not folded."""
    panels = []
    for position, group in enumerate(groups):
        comes_first = position == 0 and group.size <= _MAX_CASES_BEFORE_DUMPS
        priority = Priority.CASE_LISTS if comes_first else Priority.DETAILS
        is_open = group.carries_fall and group.size <= _MAX_UNFOLDED_CASES
        panels.append(Panel(Bullets(group.items), group.title, folded=not is_open, priority=priority))
    return panels


def _shared_group_panel(groups: list[CaseGroup]) -> Panel:
    """Returns one fold for all these groups, under a line that counts the cases of each."""
    lists = []
    for group in groups:
        items = group.items[:_MAX_LISTED_IN_SHARED_FOLD]
        if group.size > len(items):
            items.append([f"and {group.size - len(items):,} more"])
        lists.append((group.title if len(groups) > 1 else [], Bullets(items)))
    title = joined([group.title for group in groups], " · ")
    return Panel(TitledBullets(lists), title, folded=True, priority=Priority.CASE_LISTS)

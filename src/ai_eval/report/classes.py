"""Shows a classifier's figures: the confusions that grew, each class's scores, and the confusion matrix."""

from collections import defaultdict
from collections.abc import Iterator

from ai_eval.core.classes import Choice, Classification, ClassScores, Confusion, NoClass
from ai_eval.core.findings import Metric
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.gate.causes import causes
from ai_eval.report.panels import (
    Bullets,
    Cell,
    Matrix,
    MatrixCell,
    Movement,
    Panel,
    PanelColumn,
    Priority,
    Table,
)
from ai_eval.report.words import Name, Sentence, joined, name, percent, points, say
from ai_eval.util.values import pluralize

_MAX_IN_HEADLINE = 3
_MAX_UNFOLDED_CLASSES = 8
_MAX_LISTED_CLASSES = 100
_MAX_DRAWN_CLASSES = 50
_MAX_CLASS_NAME = 40
_NO_CLASS: dict[NoClass, str] = {"other": "other text", "no_answer": "no answer", "error": "error"}


def abandoned_classes(run: Run) -> list[Sentence]:
    """Returns the headline's phrase for the classes that are no longer chosen, or none if there are none."""
    if run.selection.some_cases or not run.finished:
        return []  # The cases that did not run might have chosen them.
    names = dict.fromkeys(
        scores.name
        for suite in run.suites
        for metric in suite.metrics
        if suite.gate and metric.gate and metric.classification
        for scores in metric.classification.classes
        if scores.abandoned
    )
    if not names:
        return []
    shown = joined([[_class_name(each)] for each in list(names)[:_MAX_IN_HEADLINE]], ", ")
    if len(names) > _MAX_IN_HEADLINE:
        shown.append(f" and {pluralize(len(names) - _MAX_IN_HEADLINE, 'more class', 'more classes')}")
    return [say("{} is never chosen" if len(names) == 1 else "{} are never chosen", shown)]


def class_panels(run: Run, baseline_name: Name) -> Iterator[Panel]:
    """Yields the panels of each metric that `classify` graded."""
    if run.controls:
        return
    for suite in run.suites:
        for metric in suite.metrics:
            if figures := metric.classification:
                yield from _panels(figures, _place(suite, metric), baseline_name, _is_to_blame(run, suite))


def _is_to_blame(run: Run, suite: SuiteResult) -> bool:
    return any(cause.suite is suite for cause in causes(run))


def _place(suite: SuiteResult, metric: Metric) -> Sentence:
    if sum(each.classification is not None for each in suite.metrics) == 1:
        return say("{}", suite.title)
    return say("{} in {}", metric.key, suite.title)


def _panels(figures: Classification, place: Sentence, baseline_name: Name, is_to_blame: bool) -> list[Panel]:
    # What may be noise is worth a look only where the suite has something to explain.
    grown = [confusion for confusion in figures.grown if confusion.beyond_noise]
    if is_to_blame and not grown:
        grown = figures.grown
    changes = [scores.f1_change for scores in figures.classes]
    is_unmoved = all(change and change[0] == change[1] for change in changes)
    is_worth_a_look = bool(grown) or (is_to_blame and not is_unmoved)
    is_open = is_worth_a_look and len(figures.classes) <= _MAX_UNFOLDED_CLASSES
    count = pluralize(len(figures.classes), "class", "classes")
    return [
        Panel(
            Bullets([_describe_confusion(confusion, baseline_name) for confusion in grown]),
            say("Confusions that grew in {}", place),
            priority=Priority.CASE_LISTS,
        ),
        Panel(
            _class_table(figures, baseline_name),
            say(f"{count} in {{}}: macro F1 {percent(figures.macro_f1)}", place),
            footnote=_footnote(figures),
            folded=not is_open,
        ),
        Panel(
            _matrix(figures),
            say("Confusion matrix of {}", place),
            footnote=_matrix_footnote(figures),
        ),
    ]


def _class_name(text: str, quiet: bool = False) -> Name:
    return name(text, quiet, limit=_MAX_CLASS_NAME)


def _cases(weight: float) -> str:
    """Returns a number of cases, which is a fraction where a case's trials differ."""
    return "<0.1" if 0 < weight < 0.05 else f"{weight:,.1f}".removesuffix(".0")


def _describe_confusion(confusion: Confusion, baseline_name: Name) -> Sentence:
    chosen = confusion.chosen
    if chosen.no_class:
        sentence = say(f"{{}} gets {_NO_CLASS[chosen.no_class]}", _class_name(confusion.expected))
    else:
        sentence = say("{} is taken for {}", _class_name(confusion.expected), _class_name(chosen.name))
    share = f"{_cases(confusion.after)} of {pluralize(round(confusion.cases), 'case')}"
    sentence += say(f" in {share}, against {_cases(confusion.before)} on {{}}", baseline_name)
    return sentence if confusion.beyond_noise else [*sentence, " (could be noise)"]


def _worst_first(classes: list[ClassScores]) -> list[ClassScores]:
    def order(scores: ClassScores) -> tuple[float, float]:
        before, after = scores.f1_change or (0, 0)
        return min(0, round(after - before, 6)), scores.f1

    return sorted(classes, key=order)


def _class_table(figures: Classification, baseline_name: Name) -> Table:
    headings: list[str | Name] = ["Cases", "Precision", "Recall", "F1"]
    if figures.macro_f1_change:
        headings += [name(f"F1 on {baseline_name.text}", quiet=True), "Change"]
    confused = {confusion.expected for confusion in figures.grown if confusion.beyond_noise}
    rows: list[list[Cell]] = []
    for scores in _worst_first(figures.classes)[:_MAX_LISTED_CLASSES]:
        precision = "never chosen" if scores.precision is None else percent(scores.precision)
        row: list[Cell] = [_class_name(scores.name, quiet=True), _cases(scores.cases), precision]
        row += [percent(scores.recall), percent(scores.f1)]
        if figures.macro_f1_change:
            row += _change_cells(scores.f1_change, is_marked=scores.abandoned or scores.name in confused)
        rows.append(row)
    if figures.macro_f1_change:
        change = _change_cells(figures.macro_f1_change, is_marked=False)
        rows.append(["Macro F1", "", "", "", percent(figures.macro_f1), *change])
    return Table(
        [PanelColumn("Class", wraps=True), *(PanelColumn(each, numeric=True) for each in headings)], rows
    )


def _change_cells(change: tuple[float, float] | None, is_marked: bool) -> list[Cell]:
    """Returns the baseline's F1 and the change. Only a fall that noise can't explain `is_marked`."""
    if change is None:
        return ["", ""]
    before, after = change
    return [percent(before), Movement(points(after - before), -1 if is_marked and after < before else 0)]


def _footnote(figures: Classification) -> str:
    notes = []
    if len(figures.classes) > _MAX_LISTED_CLASSES:
        notes.append(f"These are the {_MAX_LISTED_CLASSES} worst classes; the run's JSON has all.")
    rows = [scores.chosen for scores in figures.classes]
    has_errors = any(chosen.no_class == "error" for row in rows for chosen, _ in row)
    if has_errors:
        notes.append("An error counts as a miss.")
    if figures.compared and (has_errors or figures.compared != sum(each.cases for each in figures.classes)):
        compared = pluralize(figures.compared, "case")
        notes.append(f"The last two columns are over the {compared} that both runs graded, without errors.")
    if figures.left_out:
        notes.append(f"Left out: {pluralize(figures.left_out, 'case')} with no answer and no known class.")
    return " ".join(notes)


def _matrix(figures: Classification) -> Matrix:
    """Returns the confusion matrix. Whatever is no class, or no drawn one, shares a few last columns."""
    drawn_names = {scores.name for scores in _worst_first(figures.classes)[:_MAX_DRAWN_CLASSES]}
    drawn = [scores for scores in figures.classes if scores.name in drawn_names]

    def column_of(chosen: Choice) -> Choice | None:
        return chosen if chosen.no_class or chosen.name in drawn_names else None

    weights: dict[tuple[str, Choice | None], float] = defaultdict(float)
    for scores in drawn:
        for chosen, weight in scores.chosen:
            weights[scores.name, column_of(chosen)] += weight
    used = {column for _, column in weights}
    columns: dict[Choice | None, str | Name] = {Choice(each.name): _class_name(each.name) for each in drawn}
    if None in used:
        columns[None] = "other classes"
    for kind, heading in _NO_CLASS.items():
        if (column := Choice(no_class=kind)) in used:
            columns[column] = heading
    grown = {(each.expected, column_of(each.chosen)) for each in figures.grown if each.beyond_noise}

    def cell(scores: ClassScores, column: Choice | None) -> MatrixCell | None:
        if not (weight := weights[scores.name, column]):
            return None
        is_right = column == Choice(scores.name)
        share = min(1.0, weight / (scores.cases or 1))
        return MatrixCell(_cases(weight), share, is_right, is_marked=(scores.name, column) in grown)

    rows = [(_class_name(scores.name), [cell(scores, column) for column in columns]) for scores in drawn]
    return Matrix("Expected", "Chosen", list(columns.values()), rows)


def _matrix_footnote(figures: Classification) -> str:
    notes = ["A cell counts cases, and is shaded by its share of the row."]
    if any(weight % 1 for scores in figures.classes for _, weight in scores.chosen):
        notes.append("A case whose trials differ is split among cells.")
    if any(confusion.beyond_noise for confusion in figures.grown):
        notes.append("An outlined confusion grew beyond noise.")
    if len(figures.classes) > _MAX_DRAWN_CLASSES:
        notes.append(f"Only the {_MAX_DRAWN_CLASSES} worst classes are drawn.")
    return " ".join(notes)

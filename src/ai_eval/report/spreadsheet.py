"""Writes a run as CSV, with a row for each grade of each trial. No cell can act as a formula."""

import codecs
import csv
import re
from collections.abc import Iterator
from typing import Any

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Grade, Usage
from ai_eval.report.words import visible
from ai_eval.util.images import without_base64
from ai_eval.util.values import text_of

_COLUMNS = (
    "run suite variant case label attempt in_mean metric grade threshold status comment error "
    "input expected output seconds input_tokens output_tokens cost"
).split()
_NO_GRADE = Grade("", None, None)
"""Gives a row to a trial that no evaluator graded."""
# Excel holds 32,767 UTF-16 units in a cell, and spills the rest into a row that we have not guarded.
_MAX_UNITS = 32_000
_FORMULA = re.compile(r"[\s\ufeff\u200b]*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
# Where the list separator is a semicolon, Excel starts a cell after each one and after each line break,
# quoted or not. A list's dash is left alone unless a call follows it.
_INNER_FORMULA = re.compile(r'(?<=[;\t\n])(?=[ "]*(?:[=@]|[+-][^;\t\n]*?(?:\w\(|\|)))')


class _Encoder:
    """A file that returns what it is given, so that `writerow` returns the row's bytes."""

    def write(self, row: str) -> bytes:
        return row.encode()


def csv_pieces(run: Run) -> Iterator[bytes]:
    """Yields the CSV file of a run, row by row."""
    encode_row = csv.writer(_Encoder()).writerow
    yield codecs.BOM_UTF8  # Without it, Excel assumes a legacy code page.
    yield encode_row(_COLUMNS)
    for suite in run.suites:
        yield from map(encode_row, _rows(run, suite))


def _rows(run: Run, suite: SuiteResult) -> Iterator[list[Any]]:
    cases = {case.id: case for case in suite.cases}
    thresholds = {metric.key: metric.threshold for metric in suite.metrics}
    statuses = {(finding.case, finding.metric): finding.status for finding in suite.findings}
    for trial in suite.trials:
        case = cases[trial.case]
        usage = trial.usage or Usage()
        identity = [_cell(value) for value in (run.id, suite.name, suite.variant, case.id, case.label)]
        in_mean = "true" if trial.attempt <= suite.rounds_of(case.id) else "false"
        texts = [_cell(value) for value in (trial.error, case.input, case.expected, trial.output)]
        spending = [trial.seconds, usage.input_tokens, usage.output_tokens, usage.cost]
        for grade in trial.scores or [_NO_GRADE]:
            status = statuses.get((case.id, grade.key))
            grading = [_cell(grade.key), grade.grade, thresholds.get(grade.key), status, _cell(grade.comment)]
            yield [*identity, trial.attempt, in_mean, *grading, *texts, *spending]


def _cell(value: Any) -> str:
    """Returns a value as text that a spreadsheet won't run as a formula, cut to what a cell can hold."""
    text = "" if value is None else _INNER_FORMULA.sub("'", visible(text_of(without_base64(value))))
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = f"'{text}"
    if len(text) > _MAX_UNITS // 2 and len(units := text.encode("utf-16-le")) > 2 * _MAX_UNITS:
        return units[: 2 * _MAX_UNITS].decode("utf-16-le", "ignore") + "…"
    return text

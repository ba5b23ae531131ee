"""One run as its page and the API show it: the report's own pieces, and its cases a page at a time."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from dataclasses import replace as changed
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from ai_eval.core.results import CaseRecord, Trial, is_below
from ai_eval.core.run import Run
from ai_eval.report.cases import FATES, Outcome, SuiteCases
from ai_eval.report.chart import chart
from ai_eval.report.dumps import Dump, case_name
from ai_eval.report.headline import headline
from ai_eval.report.hypertext import from_markdown
from ai_eval.report.markdown import render_markdown
from ai_eval.report.rows import Result
from ai_eval.report.view import View, view_of
from ai_eval.report.words import plain

PAGE_SIZE = 25
ROOM = 20_000
"""Characters for each part of a case. An export has the rest."""
_REPORT_BYTES = 16_000
_WORST_FIRST = {result: rank for rank, result in enumerate(("error", "fail", "warn", "info", "pass"))}
_encode = msgspec.json.Encoder().encode

Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    total: int
    page: int
    pages: int


def page_of(items: list[Item], total: int, page: int) -> Page[Item]:
    return Page(items, total, page, max(1, -(-total // PAGE_SIZE)))


def on_page(items: list[Item], page: int) -> list[Item]:
    return items[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]


@dataclass(frozen=True)
class Block:
    """A part of a case's dump."""

    title: str
    body: str
    language: str


@dataclass(frozen=True)
class Graded:
    metric: str
    mean: float
    passes: bool
    threshold: float
    trials: list[float | str]
    """A grade, "error" or "skip" for each."""


@dataclass(frozen=True)
class ShownCase:
    suite: str
    id: str
    name: str
    result: Result
    outcome: str
    summary: str
    grades: list[Graded]
    blocks: list[Block]
    command: str


@dataclass(frozen=True)
class Tallied:
    outcome: str
    result: Result
    cases: int


@dataclass(frozen=True)
class Cases:
    outcomes: list[Tallied]
    cases: Page[ShownCase]


class _Row(NamedTuple):
    position: int
    case: CaseRecord
    fate: str
    result: Result


class Reading:
    def __init__(self, run: Run) -> None:
        self.run = run

    @cached_property
    def view(self) -> View:
        """What the banner, the chart and the dumps ask of one: nothing that takes the cases to work out."""
        return changed(view_of(replace(self.run, suites=[])), headline=headline(self.run))

    @cached_property
    def report_html(self) -> str:
        """Without its first line, which the banner has, or its dumps, which the list of cases has."""
        run = replace(self.run, report=replace(self.run.report, dumps=False))
        return from_markdown(render_markdown(run, limit=_REPORT_BYTES).partition("\n")[2])

    @cached_property
    def chart_html(self) -> str:
        return chart(self.run, self.view)

    @cached_property
    def trials(self) -> list[dict[str, list[Trial]]]:
        """For each suite, by case."""
        found: list[dict[str, list[Trial]]] = [defaultdict(list) for _ in self.run.suites]
        for by_case, suite in zip(found, self.run.suites, strict=True):
            for trial in suite.trials:
                by_case[trial.case].append(trial)
        return list(map(dict, found))

    def alone(self, position: int, case: CaseRecord) -> tuple[Outcome, Dump]:
        """A case by its trials, with nothing that the gate found."""
        trials = self.trials[position].get(case.id, [])
        suite = replace(self.run.suites[position], cases=[case], trials=trials, findings=[], regressed=[])
        cases = SuiteCases(self.run, suite, self.view, ROOM)
        (outcome,) = cases.outcomes()
        return outcome, cases.dump(outcome)

    def has_words(self, position: int, case: CaseRecord, words: list[str]) -> bool:
        parts: list[Any] = [case.id, case.label or "", case.input, case.expected or ""]
        for trial in self.trials[position].get(case.id, ()):
            parts += trial.output, trial.error or ""
        text = "\n".join([each if type(each) is str else _encode(each).decode() for each in parts]).lower()
        return all(map(text.__contains__, words))

    @cached_property
    def _notable(self) -> list[tuple[SuiteCases, dict[str, Outcome]]]:
        """For each suite, all but the cases that plainly passed. Those are worked out when they are shown."""
        found = []
        for suite in self.run.suites:
            first = (trial for trial in suite.trials if trial.attempt == 1 and trial.scores)
            passed = {trial.case for trial in first if trial.scores[0].grade is not None}
            passed -= {each.case for each in suite.findings}
            passed -= {trial.case for trial in suite.trials if trial.error}
            others = replace(suite, cases=[case for case in suite.cases if case.id not in passed])
            cases = SuiteCases(self.run, others, self.view, ROOM)
            found.append((cases, {each.case.id: each for each in cases.outcomes()}))
        return found

    @cached_property
    def _rows(self) -> list[_Row]:
        fates = {fate: rank for rank, fate in enumerate(FATES)}
        notable, passed = [], []
        for position, (suite, (_, outcomes)) in enumerate(zip(self.run.suites, self._notable, strict=True)):
            notable += [_Row(position, each.case, each.fate, each.result) for each in outcomes.values()]
            passed += [
                _Row(position, each, "passed", "pass") for each in suite.cases if each.id not in outcomes
            ]
        return sorted(notable, key=lambda row: (_WORST_FIRST[row.result], fates[row.fate])) + passed

    def cases(self, page: int, suite: int, outcome: str, search: str, case: str) -> Cases:
        """Worst first; a `suite` of -1 is all. The counts of outcomes follow every filter but `outcome`."""
        rows = self._rows
        if suite >= 0 or case:
            rows = [row for row in rows if suite in (-1, row.position) and case in ("", row.case.id)]
        if words := search.lower().split():
            rows = [row for row in rows if self.has_words(row.position, row.case, words)]
        counts = Counter(row.fate for row in rows)
        results = {row.fate: row.result for row in reversed(rows)}
        rows = [row for row in rows if FATES[row.fate] == outcome] if outcome else rows
        return Cases(
            [Tallied(FATES[fate], results[fate], count) for fate, count in counts.items()],
            page_of(list(map(self._shown, on_page(rows, page))), len(rows), page),
        )

    def _shown(self, row: _Row) -> ShownCase:
        suite, (cases, outcomes) = self.run.suites[row.position], self._notable[row.position]
        known = outcomes.get(row.case.id)
        outcome, dump = (known, cases.dump(known)) if known else self.alone(row.position, row.case)
        thresholds = {metric.key: metric.threshold for metric in suite.metrics}
        tags = [tag for tag in ("new", "changed") if outcome.case.id in getattr(suite.comparison, tag, ())]
        return ShownCase(
            suite=suite.title,
            id=outcome.case.id,
            name=case_name(outcome.case).text,
            result=outcome.result,
            outcome=FATES[outcome.fate],
            summary=" · ".join(filter(None, [*tags, plain(outcome.summary)])),
            grades=[
                _graded(key, mean, thresholds.get(key, 0), outcome) for key, mean in outcome.means.items()
            ],
            blocks=blocks_of(dump),
            command=dump.command,
        )


def blocks_of(dump: Dump) -> list[Block]:
    return [Block(plain(each.title), each.body, each.language) for each in dump.sections if each.body]


def _graded(key: str, mean: float, threshold: float, outcome: Outcome) -> Graded:
    trials: list[float | str] = [
        "skip" if not grade or grade.grade is None else "error" if grade.error else grade.grade
        for grade in (trial.grade(key) for trial in outcome.trials)
    ]
    return Graded(key, mean, not is_below(mean, threshold), threshold, trials)

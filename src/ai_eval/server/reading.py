"""One run as its page and the API show it: the report's own pieces, and its cases a page at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from ai_eval.core.results import CaseRecord, Trial, is_below
from ai_eval.core.run import Run
from ai_eval.report.cases import FATES, Outcome, SuiteCases
from ai_eval.report.chart import chart
from ai_eval.report.dumps import Dump, case_name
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


class Reading:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._undumped = replace(run, report=replace(run.report, dumps=False))  # the list has every case

    @cached_property
    def view(self) -> View:
        return view_of(self._undumped)

    @cached_property
    def report_html(self) -> str:
        """Without its first line, which the banner has."""
        return from_markdown(render_markdown(self._undumped, limit=_REPORT_BYTES).partition("\n")[2])

    @cached_property
    def chart_html(self) -> str:
        return chart(self.run, self.view)

    @cached_property
    def _suites(self) -> list[SuiteCases]:
        return [SuiteCases(self.run, suite, self.view, ROOM) for suite in self.run.suites]

    @cached_property
    def _outcomes(self) -> list[tuple[int, Outcome]]:
        fates = {fate: rank for rank, fate in enumerate(FATES)}
        outcomes = [(index, each) for index, suite in enumerate(self._suites) for each in suite.outcomes()]
        return sorted(outcomes, key=lambda each: (_WORST_FIRST[each[1].result], fates[each[1].fate]))

    @cached_property
    def _texts(self) -> list[str]:
        return [searchable(each.case, each.trials) for _, each in self._outcomes]

    def cases(self, page: int, suite: int, outcome: str, search: str, case: str) -> Cases:
        """Worst first; a `suite` of -1 is all. The counts of outcomes follow every filter but `outcome`."""
        found = self._outcomes
        if words := search.lower().split():
            found = [each for each, text in zip(found, self._texts, strict=True) if has_all(text, words)]
        if suite >= 0 or case:
            found = [each for each in found if suite in (-1, each[0]) and case in ("", each[1].case.id)]
        counts = Counter(each.fate for _, each in found)
        results = {each.fate: each.result for _, each in reversed(found)}
        found = [each for each in found if not outcome or FATES[each[1].fate] == outcome]
        return Cases(
            [Tallied(FATES[fate], results[fate], count) for fate, count in counts.items()],
            page_of([self._shown(*each) for each in on_page(found, page)], len(found), page),
        )

    def _shown(self, index: int, outcome: Outcome) -> ShownCase:
        suite, dump = self.run.suites[index], self._suites[index].dump(outcome)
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


def searchable(case: CaseRecord, trials: Sequence[Trial]) -> str:
    parts: list[Any] = [case.id, case.label, case.input, case.expected]
    for trial in trials:
        parts += trial.output, trial.error
    texts = [
        each if type(each) is str else msgspec.json.encode(each).decode()
        for each in parts
        if each is not None
    ]
    return "\n".join(texts).lower()


def has_all(text: str, words: list[str]) -> bool:
    return all(word in text for word in words)


def _graded(key: str, mean: float, threshold: float, outcome: Outcome) -> Graded:
    trials: list[float | str] = [
        "skip" if not grade or grade.grade is None else "error" if grade.error else grade.grade
        for grade in (trial.grade(key) for trial in outcome.trials)
    ]
    return Graded(key, mean, not is_below(mean, threshold), threshold, trials)

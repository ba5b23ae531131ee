"""One run as its page and the API show it: the report's own pieces, and its cases a page at a time."""

from collections import Counter, defaultdict
from collections.abc import Set
from dataclasses import dataclass
from dataclasses import replace as changed
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from ai_eval.core.results import CaseRecord, Trial, is_below
from ai_eval.core.run import Run
from ai_eval.report.cases import FATES, CaseOutcome, SuiteCases
from ai_eval.report.chart import chart
from ai_eval.report.dumps import Dump, case_name
from ai_eval.report.headline import headline
from ai_eval.report.page import report_html
from ai_eval.report.rows import Result
from ai_eval.report.view import View, view_of
from ai_eval.report.words import plain

PAGE_SIZE = 25
ROOM = 20_000
"""Characters for each part of a case. An export has the rest."""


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


class RunView:
    def __init__(self, run: Run) -> None:
        self.run = run

    @cached_property
    def view(self) -> View:
        """What the banner, the chart and the dumps ask of one: nothing that takes the cases to work out."""
        return changed(view_of(replace(self.run, suites=[])), headline=headline(self.run))

    @cached_property
    def report_html(self) -> str:
        """Without its first line, which the banner has, or its dumps, which the list of cases has."""
        return report_html(self.run)

    @cached_property
    def chart_html(self) -> str:
        return chart(self.run, self.view)

    def alone(self, position: int, case: CaseRecord, trials: list[Trial]) -> tuple[CaseOutcome, Dump]:
        """A case by its trials, with nothing that the gate found."""
        suite = replace(self.run.suites[position], cases=[case], trials=trials, findings=[], regressed=[])
        cases = SuiteCases(self.run, suite, self.view, ROOM)
        (outcome,) = cases.outcomes()
        return outcome, cases.dump(outcome)

    def search(self, position: int, text: str, besides: Set[str] = frozenset()) -> set[str]:
        """The cases that have all of its words."""
        suite = self.run.suites[position]
        ids = {case.id for case in suite.cases if case.id not in besides}
        for word in text.lower().split():
            said = {
                trial.case
                for trial in suite.trials
                if trial.case in ids
                and word in f"{trial.error or ''}\n{trial.output if trial.answered else ''}".lower()
            }
            rest = (case for case in suite.cases if case.id in ids and case.id not in said)
            ids = said | {
                case.id
                for case in rest
                if word in f"{case.id}\n{case.label or ''}\n{case.input}\n{case.expected or ''}".lower()
            }
        return ids

    def _outcomes(self, position: int, cases: list[CaseRecord]) -> tuple[SuiteCases, dict[str, CaseOutcome]]:
        """For some of a suite's cases. Working out all of a large one would take longer than a page may."""
        some = SuiteCases(self.run, replace(self.run.suites[position], cases=cases), self.view, ROOM)
        return some, {each.case.id: each for each in some.outcomes()}

    def _fates(self, position: int) -> dict[str, str]:
        """A graded case with one finding or none has the fate that this says. The report decides the rest."""
        suite = self.run.suites[position]
        first = (trial for trial in suite.trials if trial.attempt == 1 and trial.scores)
        fates: dict[str, str] = {trial.case: "passed" for trial in first if trial.scores[0].grade is not None}
        unclear = {trial.case for trial in suite.trials if trial.error}
        for finding in suite.findings:
            if fates.get(finding.case) not in ("passed", finding.status):
                unclear.add(finding.case)
            fates[finding.case] = finding.status
        if rest := [case for case in suite.cases if case.id in unclear or case.id not in fates]:
            fates |= {id: each.fate for id, each in self._outcomes(position, rest)[1].items()}
        return fates

    @cached_property
    def _rows(self) -> list[_Row]:
        by_fate: dict[str, list[_Row]] = {fate: [] for fate in FATES}
        for position, suite in enumerate(self.run.suites):
            fates = self._fates(position)
            for case in suite.cases:
                by_fate[fates[case.id]].append(_Row(position, case, fates[case.id]))
        return [row for rows in by_fate.values() for row in rows]

    def cases(self, page: int, suite: int, outcome: str, search: str, case: str) -> Cases:
        """Worst first; a `suite` of -1 is all. The counts of outcomes follow every filter but `outcome`."""
        rows = self._rows
        if suite >= 0 or case:
            rows = [row for row in rows if suite in (-1, row.position) and case in ("", row.case.id)]
        if search.strip():
            found = [self.search(position, search) for position in range(len(self.run.suites))]
            rows = [row for row in rows if row.case.id in found[row.position]]
        counts, firsts = Counter(row.fate for row in rows), {row.fate: row for row in reversed(rows)}
        rows = [row for row in rows if FATES[row.fate] == outcome] if outcome else rows
        needed: dict[int, list[CaseRecord]] = defaultdict(list)
        for row in (*firsts.values(), *on_page(rows, page)):
            needed[row.position].append(row.case)
        known = {position: self._outcomes(position, cases) for position, cases in needed.items()}
        results = {fate: known[row.position][1][row.case.id].result for fate, row in firsts.items()}
        shown = [self._shown(row, *known[row.position]) for row in on_page(rows, page)]
        return Cases(
            [Tallied(FATES[fate], results[fate], count) for fate, count in counts.items()],
            page_of(shown, len(rows), page),
        )

    def _shown(self, row: _Row, cases: SuiteCases, outcomes: dict[str, CaseOutcome]) -> ShownCase:
        suite, outcome = self.run.suites[row.position], outcomes[row.case.id]
        dump = cases.dump(outcome)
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


def answer_of(trial: Trial) -> tuple[Any, str]:
    """Its output and its diff: two agents may say the same, and do different things."""
    return trial.output, trial.work.diff if trial.work else ""


def blocks_of(dump: Dump) -> list[Block]:
    return [Block(plain(each.title), each.body, each.language) for each in dump.sections if each.body]


def _graded(key: str, mean: float, threshold: float, outcome: CaseOutcome) -> Graded:
    trials: list[float | str] = [
        "skip" if not grade or grade.grade is None else "error" if grade.error else grade.grade
        for grade in (trial.grade(key) for trial in outcome.trials)
    ]
    return Graded(key, mean, not is_below(mean, threshold), threshold, trials)

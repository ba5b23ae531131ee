"""Prepares one run for its page and for the API: the report's own parts, and its cases a page at a time."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from ai_eval.core.conversation import messages_of
from ai_eval.core.findings import is_below
from ai_eval.core.results import CaseRecord
from ai_eval.core.run import Run
from ai_eval.core.trial import Grade, Trial
from ai_eval.report.cases import FATES, CaseOutcome, SuiteCases
from ai_eval.report.chart import chart
from ai_eval.report.dumps import Dump, case_name, drop_of, worst_findings
from ai_eval.report.headline import headline
from ai_eval.report.images import given_images
from ai_eval.report.page import report_html
from ai_eval.report.panels import Section
from ai_eval.report.rows import Result
from ai_eval.report.slices import slices_text
from ai_eval.report.trial_sections import UNCUT
from ai_eval.report.view import View, view_of
from ai_eval.report.whole_trials import WholeTrials
from ai_eval.report.words import plain
from ai_eval.server.images import ImageLink, RunImages
from ai_eval.server.paging import Page, on_page, page_of
from ai_eval.util.images import with_image_named, without_base64
from ai_eval.util.values import text_of

MAX_BLOCK_LENGTH = 20_000
"""The most characters that are shown of each part of a case in a list. A case asked for by id is whole."""
ALL_SUITES = -1
_MOST_LISTED_IN_REPORT = 100

OutputAndDiff = tuple[Any, str]
"""All that a subject produced. Two agents may say the same, and still change different files."""


@dataclass(frozen=True)
class Block:
    """One part of a case, such as its input or its output."""

    title: str
    body: str
    language: str
    images: tuple[ImageLink, ...] = ()


@dataclass(frozen=True)
class Graded:
    """A case's grades on one metric."""

    metric: str
    mean: float
    passes: bool
    threshold: float
    trials: list[float | str]
    """A grade, "error" or "skip" for each trial."""


@dataclass(frozen=True)
class ShownTrials:
    """All that is stored of some trials that went just the same way."""

    title: str
    grades: str
    blocks: list[Block]


@dataclass(frozen=True)
class ShownCase:
    """One case in the list of a run's cases."""

    suite: str
    id: str
    name: str
    result: Result
    outcome: str
    summary: str
    grades: list[Graded]
    blocks: list[Block]
    command: str
    """The command that runs this case alone."""
    position: int
    """The position of its suite in the run."""
    trials: list[ShownTrials]
    """Only a case that was asked for by id has them."""


@dataclass(frozen=True)
class Tallied:
    """The number of cases that have one outcome."""

    outcome: str
    result: Result
    cases: int


@dataclass(frozen=True)
class Cases:
    """One page of a run's cases, and the counts of their outcomes."""

    outcomes: list[Tallied]
    cases: Page[ShownCase]


class _CaseRow(NamedTuple):
    suite_position: int
    case: CaseRecord
    fate: str


class _SomeCases:
    """The report's outcomes for some of a suite's cases. All of a large suite is too slow for a page."""

    def __init__(self, report: SuiteCases) -> None:
        self.report = report
        self.outcomes = {outcome.case.id: outcome for outcome in report.outcomes()}


class RunView:
    """A run, and what has been worked out from it. Requests share one, so the run must not be changed."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.images = RunImages(run)

    @cached_property
    def view(self) -> View:
        """The report's view without its suites, which are slow. The banner, chart and dumps need no more."""
        without_suites = view_of(replace(self.run, suites=[]))
        return dataclasses.replace(without_suites, headline=headline(self.run))

    @cached_property
    def report_html(self) -> str:
        """The report without its headline, which is in the banner, or its dumps, which are in the cases."""
        return report_html(self.run, most_listed=_MOST_LISTED_IN_REPORT)

    @cached_property
    def chart_html(self) -> str:
        return chart(self.run, self.view)

    def without_findings(
        self, position: int, case: CaseRecord, trials: list[Trial]
    ) -> tuple[CaseOutcome, Dump]:
        """Returns a case as its trials alone show it, with nothing that the gate found against a baseline."""
        suite = replace(
            self.run.suites[position], cases=[case], trials=trials, findings=[], regressed=[], comparison=None
        )
        cases = SuiteCases(self.run, suite, self.view, MAX_BLOCK_LENGTH)
        (outcome,) = cases.outcomes()
        return outcome, cases.dump(outcome)

    def search(self, position: int, text: str, besides: Set[str] = frozenset()) -> set[str]:
        """Returns the ids of the suite's cases that have every word of `text`, except those in `besides`."""
        suite = self.run.suites[position]
        words = text.lower().split()
        unfound = {case.id: words for case in suite.cases if case.id not in besides}
        # Each text is made only once, since a large output is read from a file.
        for trial in suite.trials:
            if unfound.get(trial.case):
                unfound[trial.case] = _not_in(_trial_text(trial), unfound[trial.case])
        for case in suite.cases:
            if unfound.get(case.id):
                unfound[case.id] = _not_in(_case_text(case), unfound[case.id])
        return {case_id for case_id, missing in unfound.items() if not missing}

    def cases(self, page: int, suite: int, outcome: str, search: str, case: str) -> Cases:
        """Returns a page of cases, the worst first. The counts follow every filter but `outcome`."""
        rows = self._filtered_rows(suite, search, case)
        counts = Counter(row.fate for row in rows)
        # Each count is coloured like the first case that it counts.
        first_by_fate = {row.fate: row for row in reversed(rows)}
        if outcome:
            rows = [row for row in rows if FATES[row.fate] == outcome]
        shown_rows = on_page(rows, page)

        needed: dict[int, list[CaseRecord]] = defaultdict(list)
        for row in (*first_by_fate.values(), *shown_rows):
            needed[row.suite_position].append(row.case)
        room = UNCUT if case else MAX_BLOCK_LENGTH
        by_suite = {position: self._some_cases(position, cases, room) for position, cases in needed.items()}

        tallies = []
        for fate, count in counts.items():
            first = first_by_fate[fate]
            result = by_suite[first.suite_position].outcomes[first.case.id].result
            tallies.append(Tallied(FATES[fate], result, count))
        shown = [self._shown_case(row, by_suite[row.suite_position], bool(case)) for row in shown_rows]
        return Cases(tallies, page_of(shown, len(rows), page))

    def _filtered_rows(self, suite: int, search: str, case_id: str) -> list[_CaseRow]:
        rows = self._rows
        if suite != ALL_SUITES:
            rows = [row for row in rows if row.suite_position == suite]
        if case_id:
            rows = [row for row in rows if row.case.id == case_id]
        if search.strip():
            matches = [self.search(position, search) for position in range(len(self.run.suites))]
            rows = [row for row in rows if row.case.id in matches[row.suite_position]]
        return rows

    @cached_property
    def _rows(self) -> list[_CaseRow]:
        """Every case of the run, the worst first."""
        by_fate: dict[str, list[_CaseRow]] = {fate: [] for fate in FATES}
        for position, suite in enumerate(self.run.suites):
            fates = self._fates(position)
            drops = {case_id: drop_of(finding) for case_id, finding in worst_findings(suite).items()}
            for case in sorted(suite.cases, key=lambda case: -drops.get(case.id, 0)):
                fate = fates[case.id]
                by_fate[fate].append(_CaseRow(position, case, fate))
        return [row for rows in by_fate.values() for row in rows]

    def _fates(self, position: int) -> dict[str, str]:
        """Returns what became of each case of a suite, by its id.

        Most are plain: a graded case passed, unless its findings agree on another status. Only the rest are
        left to the report, which is slower.
        """
        suite = self.run.suites[position]
        fates: dict[str, str] = {
            trial.case: "passed"
            for trial in suite.trials
            if trial.attempt == 1 and trial.scores and trial.scores[0].grade is not None
        }
        unclear = {trial.case for trial in suite.trials if trial.error}
        for finding in suite.findings:
            if fates.get(finding.case) not in ("passed", finding.status):
                unclear.add(finding.case)
            fates[finding.case] = finding.status
        rest = [case for case in suite.cases if case.id in unclear or case.id not in fates]
        if rest:
            for case_id, outcome in self._some_cases(position, rest).outcomes.items():
                fates[case_id] = outcome.fate
        return fates

    def _some_cases(self, position: int, cases: list[CaseRecord], room: int = MAX_BLOCK_LENGTH) -> _SomeCases:
        suite = replace(self.run.suites[position], cases=cases)
        return _SomeCases(SuiteCases(self.run, suite, self.view, room))

    def _shown_case(self, row: _CaseRow, cases: _SomeCases, with_trials: bool) -> ShownCase:
        suite = self.run.suites[row.suite_position]
        outcome = cases.outcomes[row.case.id]
        dump = cases.report.dump(outcome)
        thresholds = {metric.key: metric.threshold for metric in suite.metrics}
        summary = []
        if suite.comparison and row.case.id in suite.comparison.new:
            summary.append("new")
        if suite.comparison and row.case.id in suite.comparison.changed:
            summary.append("changed")
        if suite.comparison and row.case.id in suite.comparison.renamed:
            summary.append("renamed")
        summary += [slices_text(row.case), plain(outcome.summary)]
        return ShownCase(
            suite=suite.title,
            id=row.case.id,
            name=case_name(row.case).text,
            result=outcome.result,
            outcome=FATES[outcome.fate],
            summary=" · ".join(filter(None, summary)),
            grades=[_grades_on_metric(outcome, key, thresholds.get(key, 0)) for key in outcome.means],
            blocks=case_blocks(row.case, dump, self.run.id),
            command=dump.command,
            position=row.suite_position,
            trials=self._shown_trials(row, dump) if with_trials else [],
        )

    def _shown_trials(self, row: _CaseRow, dump: Dump) -> list[ShownTrials]:
        whole = WholeTrials(self.run, self.run.suites[row.suite_position], with_logs=self.run.report.logs)
        return [
            ShownTrials(group.title, group.grades, blocks_of(group.requests + group.sections, self.run.id))
            for group in whole.groups(row.case.id, dump.sections)
        ]


def output_and_diff(trial: Trial) -> OutputAndDiff:
    output = with_image_named(trial.output, trial.image_at()) if trial.images else trial.output
    return output, trial.work.diff if trial.work else ""


def blocks_of(sections: Iterable[Section], run_id: str) -> list[Block]:
    blocks = []
    for section in sections:
        images = tuple(ImageLink.to(figure, f"/runs/{run_id}") for figure in section.figures)
        if section.body:
            blocks.append(Block(plain(section.title), section.body, section.language, images))
    return blocks


def case_blocks(case: CaseRecord, dump: Dump, run_id: str) -> list[Block]:
    """Returns the dump's blocks, after one with the images that its input or expected value only names."""
    return blocks_of([given_images(case), *dump.sections], run_id)


def _not_in(text: str, words: list[str]) -> list[str]:
    return [word for word in words if word not in text]


def _trial_text(trial: Trial) -> str:
    texts = [trial.error or "", text_of(without_base64(trial.output)) if trial.answered else ""]
    for message in messages_of(trial.conversation):
        texts.append(text_of(without_base64(message["content"])))
    return "\n".join(texts).lower()


def _case_text(case: CaseRecord) -> str:
    parts = (case.id, case.label, slices_text(case), *without_base64([case.input, case.expected]))
    return "\n".join(text_of(part) for part in parts if part is not None).lower()


def _grades_on_metric(outcome: CaseOutcome, key: str, threshold: float) -> Graded:
    mean = outcome.means[key]
    return Graded(
        metric=key,
        mean=mean,
        passes=not is_below(mean, threshold),
        threshold=threshold,
        trials=[_number_or_word(trial.grade(key)) for trial in outcome.trials],
    )


def _number_or_word(grade: Grade | None) -> float | str:
    if grade is None or grade.grade is None:
        return "skip"
    return "error" if grade.error else grade.grade

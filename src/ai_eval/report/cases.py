"""Every case of a suite, for the reports that list them all."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from ai_eval.core.results import CaseRecord, Finding, SuiteResult, Trial, is_below
from ai_eval.core.run import Run
from ai_eval.gate.statistics import mean
from ai_eval.report.dumps import Dump, SuiteDumps, counts, worst_findings
from ai_eval.report.panels import Section
from ai_eval.report.rows import Result, suite_rows
from ai_eval.report.view import View
from ai_eval.report.words import Sentence, name, say
from ai_eval.util.values import text_of

FATES = {
    "error": "error",
    "broke": "broke",
    "unconfirmed": "unconfirmed",
    "failing": "failing",
    "already_failing": "already failing",
    "flaky": "flaky",
    "noise": "noise",
    "flaky_before": "was flaky",
    "fixed": "fixed",
    "not_run": "not run",
    "unscored": "not scored",
    "passed": "passed",
}
"""The word for each thing that can become of a case, worst first."""
_WORSE = ("broke", "unconfirmed")


@dataclass(frozen=True)
class CaseOutcome:
    """`fail` and `error` mark the cases that made the run red, and no others."""

    case: CaseRecord
    trials: list[Trial]
    result: Result
    fate: str
    summary: Sentence
    means: dict[str, float]
    finding: Finding | None


class SuiteCases(SuiteDumps):
    """A dump for any case, where `SuiteDumps` picks the worst."""

    def __init__(self, run: Run, suite: SuiteResult, view: View, room: int | None = None) -> None:
        super().__init__(run, suite, view.baseline_name)
        self._room = room or self._room
        self.rows = suite_rows(run, suite)
        self._gating = {metric.key for metric in suite.metrics if metric.gate and suite.gate}
        self._red = {
            metric.key: metric
            for metric, row in zip(suite.metrics, self.rows, strict=False)
            if row.result == "fail"
        }
        self._regressed = set(suite.regressed)

    def outcomes(self) -> Iterator[CaseOutcome]:
        worst = worst_findings(self._suite)
        blamed = worst_findings(replace(self._suite, findings=[*filter(self._decides, self._suite.findings)]))
        for case in self._suite.cases:
            trials, finding = self._trials[case.id], blamed.get(case.id) or worst.get(case.id)
            means = self._means(trials)
            result: Result
            if errors := [trial for trial in trials if trial.error]:
                fate, result = "error", "error" if any(map(self._is_counted, errors)) else "warn"
                summary = say("{}", name((errors[0].error or "").partition("\n")[0], quiet=True, limit=120))
            elif finding:
                fate = finding.status
                is_low = fate in (*_WORSE, "failing", "already_failing", "flaky") or self._is_under(finding)
                result = "fail" if case.id in blamed else "warn" if is_low else "pass"
                summary = say("{}: {}", name(finding.metric, quiet=True), counts(finding, self._baseline))
            else:
                fate, summary = "passed" if means else "unscored" if trials else "not_run", []
                result = "pass" if means else "info"
            yield CaseOutcome(case, trials, result, fate, summary, means, finding)

    def _decides(self, finding: Finding) -> bool:
        if not (metric := self._red.get(finding.metric)):
            return False
        if finding.status in _WORSE and finding.case in self._regressed:
            return True
        fell = bool(metric.change and metric.change.fell) and finding.status in (*_WORSE, "failing")
        return fell or (metric.under and self._is_under(finding))

    def _is_under(self, finding: Finding) -> bool:
        return bool(finding.after) and is_below(mean(finding.after), self._thresholds[finding.metric])

    def _is_counted(self, trial: Trial) -> bool:
        """Whether this error is among those that are too many."""
        if (
            self._run.verdict != "error"
            or self._run.errors <= self._run.gate.max_errors
            or not self._suite.gate
        ):
            return False
        return not trial.answered or any(grade.error and grade.key in self._gating for grade in trial.scores)

    def _means(self, trials: list[Trial]) -> dict[str, float]:
        grades: dict[str, list[float]] = defaultdict(list)
        for trial in trials:
            for grade in trial.scores if trial.attempt <= self._suite.rounds_of(trial.case) else ():
                if grade.grade is not None:
                    grades[grade.key].append(grade.grade)
        return {key: mean(each) for key, each in grades.items()}

    def dump(self, outcome: CaseOutcome) -> Dump:
        """Of its worst trial, followed by what its evaluators and other trials said."""
        sections = []
        if outcome.trials:
            trial = min(outcome.trials, key=lambda each: _standing(each, outcome.finding))
            if trial.error:
                sections.append(self._section("Error", f"{trial.error}\n{trial.traceback}"))
            sections += self._about(outcome.case, trial, None if trial.error else outcome.finding)
            sections += self._remarks(trial, [section.title for section in sections])
            sections += self._other_outputs(outcome.trials, trial)
        return self._dump(outcome.result, 0, outcome.summary, sections, outcome.case)

    def _remarks(self, trial: Trial, shown: list[Sentence]) -> Iterator[Section]:
        for grade in trial.scores:
            if grade.comment and not grade.error:
                told = "skipped it" if grade.grade is None else f"gave {grade.grade:.3g}"
                if (title := say(f"{{}} {told}", grade.key)) not in shown:
                    yield Section(title, self._cut(grade.comment))

    def _other_outputs(self, trials: list[Trial], shown: Trial) -> Iterator[Section]:
        if len(trials) == 1 or self._run.private:
            return
        attempts: dict[str, list[str]] = defaultdict(list)
        for trial in trials:
            if trial.answered:
                attempts[text_of(trial.output)].append(str(trial.attempt))
        if shown.answered:
            del attempts[text_of(shown.output)]
        for output, numbers in attempts.items():
            yield self._section(f"Output of trial{'s' * (len(numbers) > 1)} {', '.join(numbers)}", output)


def _standing(trial: Trial, finding: Finding | None) -> tuple[bool, float]:
    grades = [
        grade.grade - grade.flagged
        for grade in trial.scores
        if grade.grade is not None and (not finding or grade.key == finding.metric)
    ]
    return not trial.error, min(grades, default=2)

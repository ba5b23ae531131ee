"""The outcome of every case of a suite, for the formats that list them all: HTML and JUnit."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from ai_eval.core.findings import GOT_WORSE, Finding
from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Trial
from ai_eval.gate.causes import has_too_many_errors
from ai_eval.gate.statistics import mean
from ai_eval.report.dumps import Dump, SuiteDumps, error_summary, trial_counts, worst_findings
from ai_eval.report.images import image_sections
from ai_eval.report.panels import Section
from ai_eval.report.rows import Result, suite_rows
from ai_eval.report.trial_sections import UNCUT
from ai_eval.report.view import View
from ai_eval.report.words import Sentence, name, ranges_text, say, value_text, visible
from ai_eval.util.images import without_base64
from ai_eval.util.values import text_of

FATES = {
    "error": "error",
    "broke": "broke",
    "unconfirmed": "unconfirmed",
    "worse": "worse",
    "failing": "failing",
    "drifted": "drift",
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
_SHORT_LINE = 80
_FALLS_SHORT = (*GOT_WORSE, "worse", "failing", "drifted", "already_failing", "flaky")


@dataclass(frozen=True)
class CaseOutcome:
    """What became of one case."""

    case: CaseRecord
    trials: list[Trial]
    result: Result
    """It is `fail` or `error` for the cases that made the run red, and for no others."""
    fate: str
    """A key of `FATES`."""
    summary: Sentence
    means: dict[str, float]
    """The case's mean on each metric."""
    finding: Finding | None


class SuiteCases(SuiteDumps):
    """Gives the outcome and the dump of any case of a suite, where `SuiteDumps` picks only the worst."""

    def __init__(self, run: Run, suite: SuiteResult, view: View, room: int | None = None) -> None:
        super().__init__(run, suite, view.baseline_name, room)
        self._is_uncut = room == UNCUT
        self.rows = suite_rows(run, suite)
        self._gating = {metric.key for metric in suite.metrics if metric.gate and suite.gate}
        self._failed_metrics = {
            metric.key: metric
            for metric, row in zip(suite.metrics, self.rows, strict=False)
            if row.result == "fail"
        }
        self._regressed = set(suite.regressed)
        self._old_errors = set(suite.comparison.old_errors if suite.comparison else ())

    def outcomes(self) -> Iterator[CaseOutcome]:
        """Yields the outcome of each case, in the suite's order."""
        # The dashboard asks for a page of cases, in a suite that still has the findings of all.
        findings = [finding for finding in self._suite.findings if finding.case in self._cases]
        worst = worst_findings(replace(self._suite, findings=findings))
        deciding = [finding for finding in findings if self._fails_the_run(finding)]
        blamed = worst_findings(replace(self._suite, findings=deciding))
        for case in self._suite.cases:
            yield self._outcome(case, blamed.get(case.id) or worst.get(case.id), is_blamed=case.id in blamed)

    def _outcome(self, case: CaseRecord, finding: Finding | None, is_blamed: bool) -> CaseOutcome:
        trials = self._trials[case.id]
        means = self._means(trials)
        result: Result
        summary: Sentence = []
        errored = [trial for trial in trials if trial.error]
        is_too_many = any(map(self._is_among_too_many_errors, errored))
        got_worse = finding is not None and finding.status in (*GOT_WORSE, "worse")
        if is_too_many or (errored and not got_worse):
            fate = "already_failing" if case.id in self._old_errors and not is_too_many else "error"
            result = "error" if is_too_many else "warn"
            summary = [error_summary(errored[0])]
        elif finding:
            fate = finding.status
            result = "fail" if is_blamed else self._undeciding_result(finding)
            summary = say("{}: {}", name(finding.metric, quiet=True), trial_counts(finding, self._baseline))
        elif means:
            fate = "passed"
            result = "pass"
        else:
            fate = "unscored" if trials else "not_run"
            result = "info"
        return CaseOutcome(
            case, trials, result=result, fate=fate, summary=summary, means=means, finding=finding
        )

    def _undeciding_result(self, finding: Finding) -> Result:
        return "warn" if finding.status in _FALLS_SHORT or self._is_under_threshold(finding) else "pass"

    def _fails_the_run(self, finding: Finding) -> bool:
        """Returns whether the finding is part of the reason why its metric failed."""
        metric = self._failed_metrics.get(finding.metric)
        if not metric or finding.status == "drifted":
            return False
        if finding.status in GOT_WORSE and finding.case in self._regressed:
            return True
        if self._carries_fall(finding):
            return True
        if metric.regressed and finding.status in (*GOT_WORSE, "failing"):
            return True
        return metric.fails_threshold and self._is_under_threshold(finding)

    def _is_among_too_many_errors(self, trial: Trial) -> bool:
        has_too_many = self._run.verdict == "error" and has_too_many_errors(self._run)
        if not has_too_many or not self._suite.gate:
            return False
        if trial.case in self._old_errors and not self._run.mostly_errors:
            return False
        return not trial.answered or any(grade.error and grade.key in self._gating for grade in trial.scores)

    def _means(self, trials: list[Trial]) -> dict[str, float]:
        """Returns the mean on each metric. Rechecks are left out, as they are from the suite's means."""
        grades: dict[str, list[float]] = defaultdict(list)
        for trial in trials:
            if trial.attempt > self._suite.rounds_of(trial.case):
                continue
            for grade in trial.scores:
                if grade.grade is not None:
                    grades[grade.key].append(grade.grade)
        return {key: mean(values) for key, values in grades.items()}

    def dump(self, outcome: CaseOutcome) -> Dump:
        """Returns the dump of a case's worst trial, with all its comments and the other trials' outputs."""
        sections = []
        if outcome.trials:
            trial = min(outcome.trials, key=lambda trial: _trial_order(trial, outcome.finding))
            if trial.error:
                sections.append(self._sections.error(trial))
            finding = None if trial.error else outcome.finding
            sections += image_sections(trial, outcome.finding, self._baseline)
            sections += self._sections.of_trial(outcome.case, trial, finding)
            sections += self._other_comments(trial, [section.title for section in sections])
            sections += self._other_outputs(outcome.trials, trial)
            if self._is_uncut and finding and not self._run.private:
                sections += self._whole_outputs(trial, finding)
        return self._dump(
            outcome.case, result=outcome.result, rank=0, summary=outcome.summary, sections=sections
        )

    def _whole_outputs(self, trial: Trial, finding: Finding) -> Iterator[Section]:
        """Yields both sides of an output that the dump shows as a diff, unless each is one short line."""
        before, now = value_text(finding.output_before), value_text(trial.output)
        is_short = all(len(text) <= _SHORT_LINE and "\n" not in text for text in (before, now))
        if finding.output_before is not None and before != now and not is_short:
            yield Section(say("Whole output on {}", self._baseline), visible(before) or "(empty)")
            yield Section(["Whole output here"], visible(now) or "(empty)")

    def _other_comments(self, trial: Trial, shown_titles: list[Sentence]) -> Iterator[Section]:
        for grade in trial.scores:
            if grade.comment and not grade.error:
                action = "skipped it" if grade.grade is None else f"gave {grade.grade:.3g}"
                title = say(f"{{}} {action}", grade.key)
                if title not in shown_titles:
                    yield Section(title, self._sections.cut(grade.comment))

    def _other_outputs(self, trials: list[Trial], shown: Trial) -> Iterator[Section]:
        """Yields each output that differs from the shown trial's, once, with the trials that gave it."""
        if len(trials) == 1 or self._run.private:
            return
        attempts_by_output: dict[str, list[int]] = defaultdict(list)
        for trial in trials:
            if trial.answered:
                attempts_by_output[text_of(without_base64(trial.output))].append(trial.attempt)
        if shown.answered:
            del attempts_by_output[text_of(without_base64(shown.output))]
        for output, attempts in attempts_by_output.items():
            noun = "trials" if len(attempts) > 1 else "trial"
            yield self._sections.text(f"Output of {noun} {ranges_text(attempts)}", output)


def _trial_order(trial: Trial, finding: Finding | None) -> tuple[bool, float]:
    """Returns a key that sorts errors first, then flagged and low grades on the finding's metric."""
    grades = [
        grade.grade - grade.flagged
        for grade in trial.scores
        if grade.grade is not None and (not finding or grade.key == finding.metric)
    ]
    return not trial.error, min(grades, default=math.inf)

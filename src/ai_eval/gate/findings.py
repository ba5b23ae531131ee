"""Says what became of each case of a suite on each metric, and notes the suspects among them."""

from collections.abc import Iterator
from typing import NamedTuple

from ai_eval.core.errors import ErrorKind
from ai_eval.core.findings import GOT_WORSE, Finding, Metric, Status, Ungraded
from ai_eval.core.trial import Trial
from ai_eval.gate import cases
from ai_eval.gate.accounting import Uncompared
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.levels import Levels
from ai_eval.gate.pairing import Pairing
from ai_eval.gate.rechecks import Suspicion
from ai_eval.gate.statistics import mean

_SHOWN_WITH_OLD_OUTPUT: tuple[Status, ...] = ("broke", "unconfirmed", "failing", "noise", "worse")


class _Reading(NamedTuple):
    """One way to read a case's trials on a metric, and what the case rule makes of it."""

    assessment: cases.CaseAssessment
    after: list[float]
    before: list[float]
    baseline: Evidence | None
    ungraded: Ungraded | None = None

    @property
    def gravity(self) -> tuple[bool, bool, bool]:
        """Sorts a broken case above a suspect, and that above one that is only unconfirmed."""
        status = self.assessment.status
        return status == "broke", self.assessment.trials_to_confirm > 0, status == "unconfirmed"


class CaseFinder:
    """Applies the case rule to every case of one suite."""

    def __init__(
        self, evidence: Evidence, pairing: Pairing | None, uncompared: Uncompared, tolerance: float
    ) -> None:
        self._evidence = evidence
        self._pairing = pairing
        self._uncompared = uncompared
        self._tolerance = tolerance
        self._tolerance_by_metric: dict[str, cases.Tolerance] = {}
        self.suspects: dict[str, Suspicion] = {}

    def findings(self, metric: Metric, levels: Levels) -> Iterator[Finding]:
        """Yields what there is to say about each case on one metric, and notes the suspects."""
        key = metric.key
        with_gaps = self._evidence.cases_with_ungraded_trials(key) if self._pairing and metric.gate else ()
        for case in self._evidence.suite.cases:
            reading = self._read_grades(metric, case.id, levels)
            if case.id in with_gaps:
                with_zeros = self._read_ungraded_as_zero(metric, case.id, levels)
                if with_zeros and (not reading or with_zeros.gravity > reading.gravity):
                    reading = with_zeros
            if not reading:
                continue
            status = reading.assessment.status or self._status_from_flags(key, case.id, reading.baseline)
            if not status:
                continue
            if metric.gate and (trials_to_confirm := reading.assessment.trials_to_confirm):
                suspicion = Suspicion(trials_to_confirm, mean(reading.after) - mean(reading.before))
                self.suspects[case.id] = min(suspicion, self.suspects.get(case.id, suspicion))
            yield _finding(key, case.id, status, reading)

    def worse(self, metric: Metric, case_id: str, levels: Levels) -> Finding:
        """Returns the finding for a compared case that did worse, in a suite that is not within noise."""
        reading = self._read_grades(metric, case_id, levels)
        assert reading
        return _finding(metric.key, case_id, "worse", reading)

    def _read_grades(self, metric: Metric, case_id: str, levels: Levels) -> _Reading | None:
        """Reads the trials that have a grade. It returns None if there are none."""
        grades = self._evidence.with_rechecks if levels.rechecks else self._evidence.for_comparing
        after = grades[metric.key].get(case_id)
        if not after:
            return None
        if not self._pairing or case_id not in self._pairing.pairs.get(metric.key, ()):
            return _Reading(cases.assess_alone(after, metric.threshold), after, [], None)
        before = self._pairing.before.for_comparing[metric.key][case_id]
        tolerance = self._tolerance_of(metric.key, self._pairing, levels).for_case(before)
        assessment = cases.assess_against(before, after, metric.threshold, tolerance, levels.for_case)
        return _Reading(assessment, after, before, self._pairing.before)

    def _tolerance_of(self, key: str, pairing: Pairing, levels: Levels) -> cases.Tolerance:
        if key not in self._tolerance_by_metric:
            metrics = len(pairing.gating_metrics()) if levels.rechecks else 1
            pairs = pairing.pairs[key].values()
            self._tolerance_by_metric[key] = cases.Tolerance(self._tolerance, metrics, pairs)
        return self._tolerance_by_metric[key]

    def _read_ungraded_as_zero(self, metric: Metric, case_id: str, levels: Levels) -> _Reading | None:
        """Reads a skip or an error as 0, on both sides. It returns None unless the case then looks broken."""
        key = metric.key
        baseline = self._baseline_that_graded(key, case_id)
        trials = self._evidence.trials_of(case_id, with_rechecks=levels.rechecks)
        if not baseline or not trials:
            return None
        if not levels.rechecks and not all(_stands_without_recheck(trial, key) for trial in trials):
            return None
        after = [_grade_or_zero(trial, key) for trial in trials]
        before = [_grade_or_zero(trial, key) for trial in baseline.trials_of(case_id, with_rechecks=False)]
        assessment = cases.assess_against(before, after, metric.threshold, self._tolerance, levels.for_case)
        if assessment.status not in GOT_WORSE:
            return None
        has_errors = any(grade.error for trial in trials if (grade := trial.grade(key)))
        return _Reading(assessment, after, before, baseline, "errored" if has_errors else "skipped")

    def _baseline_that_graded(self, key: str, case_id: str) -> Evidence | None:
        """Returns the baseline's grades, if this case ought to be compared with them on this metric."""
        if self._pairing and case_id in self._pairing.pairs.get(key, ()):
            return self._pairing.before
        if self._uncompared.by_metric.get(key, {}).get(case_id) in ("skipped", "errored"):
            return self._uncompared.stored
        return None

    def _status_from_flags(self, key: str, case_id: str, baseline: Evidence | None) -> Status | None:
        """A case fails whatever its grade, if one of its `scoring` entries missed a threshold of its own."""
        if (key, case_id) not in self._evidence.flagged:
            return None
        if baseline and (key, case_id) in baseline.flagged:
            return "already_failing"
        return "failing"


def _finding(key: str, case_id: str, status: Status, reading: _Reading) -> Finding:
    finding = Finding(case_id, key, status, reading.after, reading.before, ungraded=reading.ungraded)
    if reading.baseline and status in _SHOWN_WITH_OLD_OUTPUT:
        finding.show_beside(reading.baseline.best_trial(key, case_id))
    return finding


def _grade_or_zero(trial: Trial, key: str) -> float:
    grade = trial.grade(key)
    return (grade.grade or 0.0) if grade else 0.0


def _stands_without_recheck(trial: Trial, key: str) -> bool:
    """Tells whether a trial was skipped or crashed in the user's code. A failed call may be bad luck."""
    grade = trial.grade(key)
    if grade is None or grade.grade is None:
        return True
    return grade.error and not trial.call_failed and trial.error_kind is not ErrorKind.TIMEOUT

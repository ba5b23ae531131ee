"""Tells drift from a regression, by what the base commit's code does now.

Three sets of grades meet here: the baseline's, which are old; the base's, which are live; and this run's.
Something has drifted if the base has fallen from the baseline too, and this run is no worse than the base.
"""

from collections.abc import Collection

from msgspec.structs import replace

from ai_eval.core.findings import Change, Drift, Finding, Metric, is_below
from ai_eval.core.results import SuiteResult
from ai_eval.core.settings import GateSettings
from ai_eval.gate import cases, critical
from ai_eval.gate.base_evidence import BaseEvidence
from ai_eval.gate.doubt import Doubt
from ai_eval.gate.drifted_means import MeanReading, read_mean
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.falls import cases_carrying_fall
from ai_eval.gate.pairing import Pairing
from ai_eval.gate.permutation import permutation_p
from ai_eval.gate.statistics import mean

_CONTROLS = 8
_CONTROL_TRIALS = 3
_LEVEL_TO_BLAME_EARLY = 0.001
_LEVEL_TO_BLAME = 0.05
_FAILS_CONTROLS = "the base fails cases that pass here, so it may lack a file that git does not hold"


class DriftCheck:
    """Checks one suite's broken cases, fallen means and missed thresholds against the base."""

    def __init__(
        self, pairing: Pairing, settings: GateSettings, level_for_case: float, critical_ids: Collection[str]
    ) -> None:
        self._pairing = pairing
        self._settings = settings
        self._level = level_for_case
        self._critical_ids = critical_ids
        self.base = BaseEvidence(pairing)
        self.problem = self.base.problem
        """Why nothing in the suite is excused, if the base can't be trusted."""
        self.doubt = Doubt()

    def applied_to(
        self, metrics: list[Metric], findings: list[Finding]
    ) -> tuple[list[Metric], list[Finding]]:
        """Returns the metrics and findings with their drift marked, and notes what is still in `doubt`."""
        if self.problem:
            return metrics, findings
        gating = {metric.key for metric in metrics if metric.gate}
        checked = [self._checked_case(each) if each.metric in gating else each for each in findings]
        readings = {}
        # A broken case may settle the verdict in a trial or two, so the means wait for the cases.
        cases_are_open = bool(self.doubt.on_base)
        for metric in filter(_needs_an_excuse, metrics):
            reading = read_mean(metric, self._pairing, self.base, self._settings.mean_drop)
            readings[metric.key] = reading
            if not cases_are_open:
                self.doubt.want_on_base(reading.cases, reading.rounds_on_base)
                self.doubt.want_rounds(reading.rounds_here)
        has_drift = any(each.status == "drifted" for each in checked) or any(
            reading.drift for reading in readings.values()
        )
        if has_drift and not self._base_passes_controls(metrics):
            return metrics, findings
        marked = [
            replace(each, drift=readings[each.key].drift) if each.key in readings else each
            for each in metrics
        ]
        return marked, self._with_carriers(marked, readings, checked)

    def of_slice(
        self, metric: Metric, case_ids: Collection[str], change: Change, rounds: int
    ) -> Drift | None:
        """Returns the drift of a mean that fell in a slice, after `rounds` of the slice's own."""
        if self.problem:
            return None
        suite = self._pairing.after.suite
        trials = self._pairing.after.trials_by_case
        live = [case_id for case_id in case_ids if case_id not in suite.replayed]
        rounds = max(rounds, min((len(trials.get(case_id, ())) for case_id in live), default=0))
        own_trials = [trial for case_id in case_ids for trial in trials.get(case_id, ())]
        pairing = Pairing(self._pairing.before, Evidence(replace(suite, trials=own_trials, rounds=rounds)))
        in_slice = replace(metric, change=change, mean=change.after, n=change.compared, under=False)
        reading = read_mean(in_slice, pairing, self.base, self._settings.mean_drop)
        self.doubt.want_on_base(reading.cases, reading.rounds_on_base)
        self.doubt.want_here(live, reading.rounds_here)
        return reading.drift if reading.drift and self._base_passes_controls(suite.metrics) else None

    def _checked_case(self, finding: Finding) -> Finding:
        """A broken case has drifted only if the same rule, at the same level, calls it broken on the base."""
        if (
            finding.status != "broke"
            or finding.ungraded
            or not self.base.can_check(finding.metric, finding.case)
        ):
            return finding
        grades = self.base.grades(finding.metric, finding.case)
        made = self.base.attempts(finding.case)
        if not grades:
            if made < _CONTROL_TRIALS:
                self.doubt.want_on_base([finding.case], made + 1)
            return finding
        tolerance = self._settings.regression_threshold
        on_base = cases.assess_against(finding.before, grades, 0, tolerance, self._level)
        if on_base.trials_to_confirm and made < cases.MAX_ATTEMPTS:
            self.doubt.want_on_base([finding.case], made + min(on_base.trials_to_confirm, made))
        has_drifted = on_base.status == "broke" and self._is_no_worse(finding.after, grades)
        if not has_drifted and finding.case in self._critical_ids:
            has_drifted = self._has_drifted_in_part(finding, grades)
        return replace(finding, on_base=grades, status="drifted" if has_drifted else "broke")

    def _has_drifted_in_part(self, finding: Finding, on_base: list[float]) -> bool:
        """Reads a critical case, which counts as broken once it is right only some of the time.

        One such case scatters widely, so it is measured to the last look before it is called no worse here.
        """
        made = self.base.attempts(finding.case)
        tolerance = self._settings.regression_threshold
        reading = critical.read_fall(finding.before, on_base, made, tolerance, len(self._critical_ids))
        if reading.trials_to_confirm:
            self.doubt.want_on_base([finding.case], made + reading.trials_to_confirm)
        if reading.status != "broke" or permutation_p([(on_base, finding.after)]) <= _LEVEL_TO_BLAME_EARLY:
            return False
        if made < critical.LAST_LOOK:
            self.doubt.want_on_base([finding.case], critical.LAST_LOOK)
            return False
        if len(self._pairing.after.trials_by_case[finding.case]) < critical.LAST_LOOK:
            self.doubt.want_here([finding.case], critical.LAST_LOOK)
            return False
        here = self._pairing.after.with_rechecks[finding.metric][finding.case]
        return self._is_no_worse(here, on_base) or permutation_p([(on_base, here)]) > _LEVEL_TO_BLAME

    def _is_no_worse(self, here: list[float], on_base: list[float]) -> bool:
        return not is_below(mean(here) - mean(on_base), self._settings.regression_threshold)

    def _base_passes_controls(self, metrics: list[Metric]) -> bool:
        """Tells whether the base works at all here. A control is a case that passes on both other sides."""
        controls = self._controls(metrics)
        untried = [case_id for _, case_id in controls if self.base.attempts(case_id) < _CONTROL_TRIALS]
        if untried:
            self.doubt.want_on_base(untried, _CONTROL_TRIALS)
            return False
        here = self._pairing.after
        tolerance = self._settings.regression_threshold
        failing = [
            case_id
            for key, case_id in controls
            if is_below(
                max(self.base.grades(key, case_id), default=0) - min(here.with_rechecks[key][case_id]),
                tolerance,
            )
        ]
        if 2 * len(failing) <= len(controls):
            return True
        # One pass here may have been luck.
        tried_once = [case_id for case_id in failing if len(here.trials_by_case[case_id]) <= _CONTROL_TRIALS]
        self.doubt.want_here(tried_once, _CONTROL_TRIALS + 1)
        if not tried_once:
            self.problem = _FAILS_CONTROLS
        return False

    def _controls(self, metrics: list[Metric]) -> list[tuple[str, str]]:
        """Returns a few metric keys and case ids from all over the suite. More trials don't change them."""
        tolerance = self._settings.regression_threshold
        passing = {
            case_id: metric.key
            for metric in metrics
            if metric.gate
            for case_id, (before, after) in self._pairing.pairs.get(metric.key, {}).items()
            if self.base.can_check(metric.key, case_id)
            and min(before) > 0
            and not is_below(after[0] - min(before), tolerance)
        }
        step = max(1, len(passing) // _CONTROLS)
        return [(key, case_id) for case_id, key in passing.items()][::step][:_CONTROLS]

    def _with_carriers(
        self, metrics: list[Metric], readings: dict[str, MeanReading], findings: list[Finding]
    ) -> list[Finding]:
        """Marks the cases that carry a drifted mean, where they did worse here and on the base alike."""
        by_place = {(finding.metric, finding.case): finding for finding in findings}
        for metric in metrics:
            if not metric.drift or not metric.drift.excuses_something:
                continue
            for case_id in cases_carrying_fall(readings[metric.key].drift_pairs):
                known = by_place.get((metric.key, case_id))
                before = self._pairing.before.for_comparing[metric.key][case_id]
                after = self._pairing.after.with_rechecks[metric.key][case_id]
                on_base = self.base.grades(metric.key, case_id)
                is_decided = known and (known.status in ("broke", "drifted") or known.ungraded)
                if (
                    not is_decided
                    and is_below(mean(after), mean(before))
                    and self._is_no_worse(after, on_base)
                ):
                    by_place[metric.key, case_id] = Finding(
                        case_id, metric.key, "drifted", after, before, on_base=on_base
                    )
        return list(by_place.values())


def _needs_an_excuse(metric: Metric) -> bool:
    """A threshold that the baseline missed too is no drift."""
    change = metric.change
    if not metric.gate or not change or not change.compared:
        return False
    return change.fell or (metric.under and not change.under_before)


def drifted_cases(suite: SuiteResult, findings: list[Finding], regressed: Collection[str]) -> list[str]:
    """Returns the ids of the cases that drifted, in the suite's order. One that also broke is not listed."""
    drifted = {finding.case for finding in findings if finding.status == "drifted"}
    return [case.id for case in suite.cases if case.id in drifted and case.id not in regressed]

"""Assesses one suite, against its baseline if it has one."""

from msgspec.structs import replace

from ai_eval.core.findings import GOT_WORSE, Change, Comparison, Finding, Metric, SliceResult, is_below
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Selection
from ai_eval.core.settings import GateSettings
from ai_eval.gate import cases, means
from ai_eval.gate.accounting import Uncompared, find_uncompared
from ai_eval.gate.baseline import BaselineSuite
from ai_eval.gate.classes import with_classifications
from ai_eval.gate.critical import CriticalCases
from ai_eval.gate.drift import DriftCheck, drifted_cases
from ai_eval.gate.errors import ErrorCount, cases_with_old_errors, count_errors
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.falls import cases_carrying_fall
from ai_eval.gate.findings import CaseFinder
from ai_eval.gate.keys import with_settled_keys
from ai_eval.gate.levels import Levels
from ai_eval.gate.pairing import Pairing
from ai_eval.gate.slices import SliceJudge
from ai_eval.gate.statistics import mean


class SuiteAssessor:
    """Assesses one suite. The levels depend on every suite's `pairing`, so `assess` is a second step."""

    def __init__(
        self, suite: SuiteResult, baseline: BaselineSuite | None, selection: Selection, settings: GateSettings
    ) -> None:
        self._suite = with_settled_keys(suite)
        self.evidence = Evidence(self._suite)
        self.baseline = baseline
        self._selection = selection
        self.settings = settings
        self.pairing = Pairing(baseline.current, self.evidence) if baseline else None
        self._uncompared = Uncompared()
        if self.pairing and baseline:
            self._uncompared = find_uncompared(self.pairing, baseline.stored)
        self._finder = CaseFinder(
            self.evidence, self.pairing, self._uncompared, settings.regression_threshold
        )
        self.suspects = self._finder.suspects
        self.critical = CriticalCases(self.evidence, self.pairing, settings.regression_threshold)
        self.slices = SliceJudge(self.pairing, settings) if self.pairing else None
        self.drift: DriftCheck | None = None
        """Set by `assess`, if the suite can be confirmed on the base."""

    def count_errors(self) -> ErrorCount:
        return count_errors(self._suite, self.baseline.stored if self.baseline else None)

    def assess(self, levels: Levels) -> SuiteResult:
        """Returns a copy of the suite with its means, findings and comparison."""
        suite = self._suite
        metrics = [self._assess_metric(metric, levels) for metric in suite.metrics]
        findings = [finding for metric in metrics for finding in self._finder.findings(metric, levels)]
        if levels.rechecks:
            findings = self.critical.applied_to(metrics, findings, levels.tested_critical_cases)
        if self.pairing and levels.for_case and self.settings.confirm_on_base and suite.gate:
            self.drift = DriftCheck(self.pairing, self.settings, levels.for_case, self.critical.ids)
            metrics, findings = self.drift.applied_to(metrics, findings)
        gating = {metric.key for metric in metrics if metric.gate}
        status_that_counts = "broke" if levels.rechecks else "unconfirmed"
        broken = [each for each in findings if each.status == status_that_counts and each.metric in gating]
        regressed = {finding.case for finding in broken}
        slices = self.slices.moved(metrics, broken, levels, self.drift) if self.slices else []
        comparison = self._comparison(metrics, findings, regressed, slices)
        if comparison and (comparison.too_many_broke or any(map(_dropped_beyond_noise, metrics))):
            # A case is called noise only in a suite that is within noise.
            findings = [
                replace(each, status="worse") if each.status == "noise" else each for each in findings
            ]
        if comparison and comparison.fall_carried_by:
            findings = self._with_carriers(findings, comparison, levels)
        return replace(
            suite,
            metrics=with_classifications(metrics, self.evidence, self.pairing, findings),
            findings=findings,
            regressed=[case.id for case in suite.cases if case.id in regressed],
            comparison=comparison,
            slices=slices,
            drifted=drifted_cases(suite, findings, regressed),
        )

    def _with_carriers(
        self, findings: list[Finding], comparison: Comparison, levels: Levels
    ) -> list[Finding]:
        """Calls each case that carries a fall worse, unless there is more to say of it."""
        by_place = {(finding.metric, finding.case): finding for finding in findings}
        for metric in self._suite.metrics:
            for case_id in comparison.fall_carried_by.get(metric.key, ()):
                known = by_place.get((metric.key, case_id))
                if not known or known.status not in GOT_WORSE:
                    by_place[metric.key, case_id] = self._finder.worse(metric, case_id, levels)
        return list(by_place.values())

    def _comparison(
        self, metrics: list[Metric], findings: list[Finding], regressed: set[str], slices: list[SliceResult]
    ) -> Comparison | None:
        pairing = self.pairing
        if not pairing or not self.baseline:
            return None
        compared = {case_id for metric in pairing.gating_metrics() for case_id in pairing.pairs[metric.key]}
        skipped = self._uncompared.cases("skipped")
        errored = self._uncompared.cases("errored")
        compared.update(skipped, errored)  # the case rule compares them, as 0
        served_before = pairing.before.served_models
        has_new_model = not set(pairing.after.served_models) <= set(served_before)
        return replace(
            self.baseline.empty_comparison(),
            compared=len(compared),
            new=pairing.new,
            gone=[] if self._selection.some_cases else pairing.gone,
            changed=pairing.changed,
            skipped=skipped,
            errored=errored,
            errored_before=self._uncompared.cases("errored_before"),
            graded_differently=self._uncompared.cases("graded_differently"),
            old_errors=cases_with_old_errors(self._suite, self.baseline.stored),
            fall_carried_by=_without_drifted(_fall_carriers(pairing, metrics, slices), findings),
            broken_critical=[case_id for case_id in self.critical.ids if case_id in regressed],
            critical_baseline_trials=self.critical.baseline_trials(),
            too_many_broke=len(regressed) > cases.allowed_breaks(self.settings, len(compared)),
            lost_metrics=[
                metric.key
                for metric in pairing.removed_metrics()
                if metric.gate and self._count_baseline_cases(metric.key)
            ],
            served_before=served_before if has_new_model else [],
            base_problem=self.drift.problem if self.drift else "",
        )

    def _count_baseline_cases(self, key: str) -> int:
        """Counts the baseline's cases that this run ought to compare on a metric."""
        if not self.baseline:
            return 0
        scored = self.baseline.stored.for_comparing[key]
        if self._selection.some_cases:
            return sum(case.id in scored for case in self._suite.cases)
        return len(scored)

    def _assess_metric(self, metric: Metric, levels: Levels) -> Metric:
        case_means = [mean(grades) for grades in self.evidence.for_means[metric.key].values()]
        overall = mean(case_means) if case_means else None
        return replace(
            metric,
            n=len(case_means),
            mean=overall,
            under=overall is not None and is_below(overall, metric.threshold),
            change=self._change(metric, levels),
            drift=None,
        )

    def _change(self, metric: Metric, levels: Levels) -> Change | None:
        if not self.pairing or metric.key not in self.pairing.pairs:
            return None
        rounds = self._suite.rounds
        mean_drop = self.settings.mean_drop
        change = self.pairing.change(metric, levels.for_mean(self.evidence), mean_drop)
        baseline_cases = self._count_baseline_cases(metric.key)
        pairs = list(self.pairing.pairs[metric.key].values())
        most_rounds = max(rounds, means.MAX_ROUNDS) if levels.rechecks else rounds
        return replace(
            change,
            baseline_cases=baseline_cases,
            lost=2 * change.compared < baseline_cases,
            visible_drop=means.smallest_visible_drop(pairs, most_rounds, mean_drop, levels.for_last_look),
        )


def _fall_carriers(
    pairing: Pairing, metrics: list[Metric], slices: list[SliceResult]
) -> dict[str, list[str]]:
    """Returns the cases that carry the fall of each mean, in the whole suite or else in its slices."""
    carriers: dict[str, list[str]] = {}
    for metric in metrics:
        if metric.gate and metric.regressed:
            carriers[metric.key] = cases_carrying_fall(pairing.pairs[metric.key])
        elif fallen := [result for result in slices if result.metric == metric.key and result.regressed]:
            carriers[metric.key] = list(
                dict.fromkeys(case for each in fallen for case in each.fall_carried_by)
            )
    return carriers


def _without_drifted(carriers: dict[str, list[str]], findings: list[Finding]) -> dict[str, list[str]]:
    """A case that drifted is not blamed for a fall, even where the rest of that fall is the change's own."""
    drifted = {(finding.metric, finding.case) for finding in findings if finding.status == "drifted"}
    return {key: [case for case in ids if (key, case) not in drifted] for key, ids in carriers.items()}


def _dropped_beyond_noise(metric: Metric) -> bool:
    change = metric.change
    return metric.gate and not metric.drift and change is not None and change.beyond_noise and change.drop > 0

"""Assesses one suite, against its baseline if it has one."""

from collections.abc import Iterator

from msgspec.structs import replace

from ai_eval.core.results import Change, Comparison, Finding, Metric, Status, SuiteResult, is_below
from ai_eval.core.run import Selection
from ai_eval.core.settings import GateSettings
from ai_eval.gate import cases, means
from ai_eval.gate.baseline import BaselineSuite
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.keys import with_settled_keys
from ai_eval.gate.levels import Levels
from ai_eval.gate.pairing import Pairing
from ai_eval.gate.rechecks import Suspicion
from ai_eval.gate.statistics import mean

_SHOWN_WITH_OLD_OUTPUT: tuple[Status, ...] = ("broke", "unconfirmed", "failing", "noise")


class SuiteAssessor:
    """Assesses one suite. The levels depend on every suite's `pairing`, so `assess` is a second step."""

    def __init__(
        self, suite: SuiteResult, baseline: BaselineSuite | None, selection: Selection, settings: GateSettings
    ) -> None:
        self._suite = with_settled_keys(suite)
        self.evidence = Evidence(self._suite)
        self._baseline = baseline
        self._selection = selection
        self._settings = settings
        self.suspects: dict[str, Suspicion] = {}
        self.pairing = Pairing(baseline.current, self.evidence) if baseline else None

    def assess(self, levels: Levels) -> SuiteResult:
        """Returns a copy of the suite with its means, findings and comparison."""
        suite = self._suite
        metrics = [self._assess_metric(metric, levels) for metric in suite.metrics]
        findings = [finding for metric in metrics for finding in self._findings(metric, levels)]
        gating = {metric.key for metric in metrics if metric.gate}
        status_that_counts = "broke" if levels.rechecks else "unconfirmed"
        regressed = {
            finding.case
            for finding in findings
            if finding.status == status_that_counts and finding.metric in gating
        }
        return replace(
            suite,
            metrics=metrics,
            findings=findings,
            regressed=[case.id for case in suite.cases if case.id in regressed],
            comparison=self._comparison(len(regressed)),
        )

    def _comparison(self, regressed_cases: int) -> Comparison | None:
        pairing = self.pairing
        if not pairing or not self._baseline:
            return None
        compared = {case_id for metric in pairing.gating_metrics() for case_id in pairing.pairs[metric.key]}
        served_before = pairing.before.served_models
        has_new_model = not set(pairing.after.served_models) <= set(served_before)
        return replace(
            self._baseline.empty_comparison(),
            compared=len(compared),
            new=pairing.new,
            gone=[] if self._selection.some_cases else pairing.gone,
            changed=pairing.changed,
            skipped=pairing.newly_skipped(),
            too_many_broke=regressed_cases > cases.allowed_breaks(self._settings, len(compared)),
            lost_metrics=[
                metric.key
                for metric in pairing.removed_metrics()
                if metric.gate and self._count_baseline_cases(metric.key)
            ],
            served_before=served_before if has_new_model else [],
        )

    def _count_baseline_cases(self, key: str) -> int:
        """Counts the baseline's cases that this run ought to compare on a metric."""
        if not self._baseline:
            return 0
        scored = self._baseline.stored.for_comparing[key]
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
        )

    def _change(self, metric: Metric, levels: Levels) -> Change | None:
        if not self.pairing or metric.key not in self.pairing.pairs:
            return None
        rounds = self._suite.rounds
        mean_drop = self._settings.mean_drop
        change = self.pairing.change(metric, levels.for_mean(rounds), mean_drop)
        baseline_cases = self._count_baseline_cases(metric.key)
        pairs = list(self.pairing.pairs[metric.key].values())
        most_rounds = max(rounds, means.MAX_ROUNDS) if levels.rechecks else rounds
        return replace(
            change,
            baseline_cases=baseline_cases,
            lost=2 * change.compared < baseline_cases,
            visible_drop=means.smallest_visible_drop(pairs, most_rounds, mean_drop, levels.for_last_look),
        )

    def _findings(self, metric: Metric, levels: Levels) -> Iterator[Finding]:
        """Yields what there is to say about each case on one metric, and notes the suspects."""
        key = metric.key
        grades = self.evidence.with_rechecks if levels.rechecks else self.evidence.for_comparing
        tolerance = self._settings.regression_threshold
        for case in self._suite.cases:
            after = grades[key].get(case.id)
            if not after:
                continue
            baseline = self._baseline_to_compare(key, case.id)
            if baseline:
                before = baseline.for_comparing[key][case.id]
                assessment = cases.assess_against(before, after, metric.threshold, tolerance, levels.for_case)
            else:
                before = []
                assessment = cases.assess_alone(after, metric.threshold)
            status = assessment.status or self._status_from_flags(key, case.id, baseline)
            if not status:
                continue
            if assessment.trials_to_confirm and metric.gate:
                suspicion = Suspicion(assessment.trials_to_confirm, mean(after) - mean(before))
                self.suspects[case.id] = min(suspicion, self.suspects.get(case.id, suspicion))
            finding = Finding(case=case.id, metric=key, status=status, after=after, before=before)
            if baseline and status in _SHOWN_WITH_OLD_OUTPUT:
                finding.output_before = baseline.best_output(key, case.id)
            yield finding

    def _baseline_to_compare(self, key: str, case_id: str) -> Evidence | None:
        """Returns the baseline's grades, if this case can be compared with them on this metric."""
        if self.pairing and case_id in self.pairing.pairs.get(key, ()):
            return self.pairing.before
        return None

    def _status_from_flags(self, key: str, case_id: str, baseline: Evidence | None) -> Status | None:
        """A case fails whatever its grade, if one of its `scoring` entries missed a threshold of its own."""
        if (key, case_id) not in self.evidence.flagged:
            return None
        if baseline and (key, case_id) in baseline.flagged:
            return "already_failing"
        return "failing"

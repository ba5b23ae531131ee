"""Pairs the cases and metrics of a suite in two runs, so that like is compared with like.

The verdict and the dashboard's Compare both use this pairing, and so show the same figures.
"""

from collections.abc import Iterable
from functools import cached_property

from ai_eval.core.findings import Change, Metric
from ai_eval.core.trial import SCORE
from ai_eval.gate import means
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.statistics import Pair, mean


class Pairing:
    """One suite before and after a change. Each case of either side is new, gone, changed or the same.

    Cases are paired by id, so `before` should have been through `renames.with_ids_of`.
    """

    def __init__(self, before: Evidence, after: Evidence) -> None:
        self.before = before
        self.after = after
        self.new: list[str] = []
        self.changed: list[str] = []
        """The cases whose input or expected value differs. They are compared on no metric."""
        self.same: list[str] = []
        self.rescored: set[str] = set()
        """The cases in `same` whose `scoring` list differs. They are compared on every metric but `score`."""
        unpaired = {case.id: case for case in before.suite.cases}
        for case in after.suite.cases:
            old_case = unpaired.pop(case.id, None)
            if old_case is None:
                self.new.append(case.id)
            elif not old_case.is_same_as(case):
                self.changed.append(case.id)
            else:
                self.same.append(case.id)
                if old_case.scoring_digest != case.scoring_digest:
                    self.rescored.add(case.id)
        self.gone = list(unpaired)
        self._old_metrics = {metric.key: metric for metric in before.suite.metrics}

    @cached_property
    def pairs(self) -> dict[str, dict[str, Pair]]:
        """The grades that can be compared, by metric key and case id, for each metric that both sides have.

        A metric whose evaluator differs has no pairs.
        """
        return {
            metric.key: self._pairs_by_case(metric)
            for metric in self.after.suite.metrics
            if metric.key in self._old_metrics
        }

    def has_same_evaluator(self, metric: Metric) -> bool:
        old_metric = self._old_metrics.get(metric.key)
        return old_metric is not None and old_metric.evaluator_digest == metric.evaluator_digest

    def scored_on_both_sides(self, key: str) -> list[str]:
        """Returns the unchanged cases that both sides graded on this metric without an error."""
        before = self.before.for_comparing[key]
        after = self.after.for_comparing[key]
        return [case_id for case_id in self.unchanged(key) if case_id in before and case_id in after]

    def gating_metrics(self) -> list[Metric]:
        """Returns the metrics that gate and that have at least one pair."""
        return [metric for metric in self.after.suite.metrics if metric.gate and self.pairs.get(metric.key)]

    def removed_metrics(self) -> list[Metric]:
        present = {metric.key for metric in self.after.suite.metrics}
        return [metric for key, metric in self._old_metrics.items() if key not in present]

    def change(self, metric: Metric, level: float, mean_drop: float) -> Change:
        """Returns how a metric changed. `means.measure_change` explains `level` and `mean_drop`."""
        pairs = list(self.pairs.get(metric.key, {}).values())
        if not pairs:
            return Change(compared=0, baseline_cases=0, uncompared_before=self._old_mean(metric))
        return means.measure_change(pairs, level, threshold=metric.threshold, mean_drop=mean_drop)

    def _old_mean(self, metric: Metric) -> float | None:
        """Returns the baseline's mean over the unchanged cases, if the same evaluator graded them."""
        if not self.has_same_evaluator(metric):
            return None
        grades = self.before.for_comparing[metric.key]
        case_means = [mean(grades[case_id]) for case_id in self.unchanged(metric.key) if case_id in grades]
        return mean(case_means) if case_means else None

    def unchanged(self, key: str) -> list[str]:
        """Returns the cases that this metric grades by the same input, expected value and `scoring`."""
        if key == SCORE:
            return [case_id for case_id in self.same if case_id not in self.rescored]
        return self.same

    def _pairs_by_case(self, metric: Metric) -> dict[str, Pair]:
        if not self.has_same_evaluator(metric):
            return {}
        before = self.before.for_comparing[metric.key]
        after = self.after.for_comparing[metric.key]
        pairs: dict[str, Pair] = {
            case_id: (before[case_id], after[case_id]) for case_id in self.scored_on_both_sides(metric.key)
        }
        for case_id in self.after.suite.replayed:
            if case_id in pairs and before[case_id] == after[case_id]:
                pairs[case_id] = means.known_unchanged(mean(after[case_id]))
        return pairs


def deciding_comparisons(pairings: Iterable[Pairing]) -> list[int]:
    """Returns the number of compared cases for each metric that can turn the run red."""
    return [
        len(pairing.pairs[metric.key])
        for pairing in pairings
        if pairing.after.suite.gate
        for metric in pairing.gating_metrics()
    ]

"""Accounts for the cases that both runs have, and that still can't be compared on some gating metric."""

from typing import Literal

from msgspec import Struct, field

from ai_eval.gate.evidence import Evidence
from ai_eval.gate.pairing import Pairing

Reason = Literal["skipped", "errored", "errored_before", "graded_differently"]


class Uncompared(Struct, frozen=True):
    """Why cases can't be compared. Each reason is a field of `Comparison`."""

    by_metric: dict[str, dict[str, Reason]] = field(default_factory=dict)
    """The reason for each case, by metric key and case id."""
    stored: Evidence | None = None
    """The baseline's grades of these cases."""

    def cases(self, reason: Reason) -> list[str]:
        """Returns the cases that have this reason on any metric."""
        found = (
            case_id
            for reasons in self.by_metric.values()
            for case_id in reasons
            if reasons[case_id] == reason
        )
        return list(dict.fromkeys(found))


def find_uncompared(pairing: Pairing, stored: Evidence) -> Uncompared:
    """Gives a reason for each case that the baseline scored on a gating metric, and that has no pair there.

    `stored` is the baseline before any regrading: an evaluator that now skips a case skips the baseline's
    output for it too, and that must not hide the case.
    """
    by_metric = {}
    for metric in pairing.after.suite.metrics:
        if not metric.gate or metric.key not in pairing.pairs:
            continue
        pairs = pairing.pairs[metric.key]
        scored = stored.for_means[metric.key]
        graded_alike = set(pairing.unchanged(metric.key)) if pairing.has_same_evaluator(metric) else set()
        by_metric[metric.key] = {
            case_id: _reason(pairing, stored, metric.key, case_id, case_id in graded_alike)
            for case_id in pairing.same
            # In a run that was cut off, a case may have no trial yet.
            if case_id not in pairs and case_id in scored and case_id in pairing.after.trials_by_case
        }
    return Uncompared(by_metric, stored)


def _reason(pairing: Pairing, stored: Evidence, key: str, case_id: str, is_graded_alike: bool) -> Reason:
    if case_id not in stored.for_comparing[key]:
        return "errored_before"
    if not is_graded_alike or case_id in pairing.after.for_comparing[key]:
        return "graded_differently"
    return "errored" if case_id in pairing.after.for_means[key] else "skipped"

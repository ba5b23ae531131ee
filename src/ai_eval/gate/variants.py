"""Compares each variant of a suite with its first variant. This informs, and never decides a verdict."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from ai_eval.core.findings import Change, is_below
from ai_eval.core.results import SuiteResult
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.means import measure_change
from ai_eval.gate.statistics import Pair, case_means

_FALSE_ALARMS_EACH_WAY = 0.05 / 2
"""A suite may show a false difference 5% of the time. Either variant may be the better, so each gets half."""


class Contest(Struct, frozen=True):
    """One metric of one variant against the first variant's, over the cases that both scored."""

    change: Change
    wins: int
    ties: int
    losses: int


def families(suites: Sequence[SuiteResult]) -> list[list[SuiteResult]]:
    """Returns the variants of each suite that has several, in the order of its matrix."""
    by_name: dict[str, list[SuiteResult]] = defaultdict(list)
    for suite in suites:
        by_name[suite.name].append(suite)
    return [variants for variants in by_name.values() if len(variants) > 1]


def level_between(variants: Sequence[SuiteResult]) -> float:
    """Returns the accepted chance of a false alarm for each comparison among these variants."""
    comparisons = sum(len(variant.metrics) for variant in variants[1:])
    return _FALSE_ALARMS_EACH_WAY / max(1, comparisons)


def contests(variants: Sequence[SuiteResult]) -> dict[tuple[str | None, str], Contest]:
    """Returns how each later variant does against the first, by the variant's name and the metric's key."""
    first, *others = map(Evidence, variants)
    level = level_between(variants)
    results = {}
    for other in others:
        for metric in other.suite.metrics:
            first_grades = first.for_comparing[metric.key]
            pairs: list[Pair] = [
                (first_grades[case_id], grades)
                for case_id, grades in other.for_comparing[metric.key].items()
                if case_id in first_grades
            ]
            if pairs:
                results[other.suite.variant, metric.key] = _contest(pairs, level)
    return results


def preference(variant: SuiteResult) -> Contest | None:
    """Returns how a variant does against the first in the eyes of the pairwise judge."""
    shares = [grade.grade or 0 for trial in variant.preferences for grade in trial.scores if not grade.error]
    if not shares:
        return None
    # The judge splits one point between the two, so the first variant has the rest.
    return _contest([([1 - share], [share]) for share in shares], _FALSE_ALARMS_EACH_WAY)


def _contest(pairs: list[Pair], level: float) -> Contest:
    means = list(zip(*case_means(pairs), strict=True))
    wins = sum(is_below(first, other) for first, other in means)
    losses = sum(is_below(other, first) for first, other in means)
    return Contest(measure_change(pairs, level), wins=wins, ties=len(pairs) - wins - losses, losses=losses)

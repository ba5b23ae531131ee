"""The variants of a suite, each against the first. This informs, and never decides a verdict."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ai_eval.core.results import Change, SuiteResult, is_below
from ai_eval.gate.evidence import ByCase, Evidence
from ai_eval.gate.means import describe_change
from ai_eval.gate.statistics import Pair, mean

FALSE_ALARMS = 0.05
"""The chance of calling a difference real when there is none, shared among all that a suite shows."""


@dataclass(frozen=True)
class Contest:
    """One metric of one variant against the first variant's, over the cases that both scored."""

    change: Change
    wins: int
    ties: int
    losses: int


def families(suites: Sequence[SuiteResult]) -> list[list[SuiteResult]]:
    """The variants of each suite that has several, in the order of its matrix."""
    by_name: dict[str, list[SuiteResult]] = defaultdict(list)
    for suite in suites:
        by_name[suite.name].append(suite)
    return [variants for variants in by_name.values() if len(variants) > 1]


def contests(variants: Sequence[SuiteResult]) -> dict[tuple[str | None, str], Contest]:
    """By variant and metric."""
    first, *others = map(Evidence, variants)
    level = FALSE_ALARMS / 2 / max(1, sum(len(other.suite.metrics) for other in others))
    found = {
        (other.suite.variant, metric.key): _contest(
            _shared(first.fair[metric.key], other.fair[metric.key]), level
        )
        for other in others
        for metric in other.suite.metrics
    }
    return {place: contest for place, contest in found.items() if contest}


def preference(variant: SuiteResult) -> Contest | None:
    """The pairwise judge's view. The first variant gets what this one does not: a win is 1 against 0."""
    grades = [grade for trial in variant.preferences for grade in trial.scores if not grade.error]
    return _contest([([1 - (each.grade or 0)], [each.grade or 0]) for each in grades], FALSE_ALARMS / 2)


def _shared(theirs: ByCase, ours: ByCase) -> list[Pair]:
    return [(theirs[id], grades) for id, grades in ours.items() if id in theirs]


def _contest(pairs: list[Pair], level: float) -> Contest | None:
    if not pairs:
        return None
    change = Change(len(pairs), len(pairs))
    describe_change(change, pairs, 0, 0, level)
    wins = sum(is_below(mean(before), mean(after)) for before, after in pairs)
    losses = sum(is_below(mean(after), mean(before)) for before, after in pairs)
    return Contest(change, wins, len(pairs) - wins - losses, losses)

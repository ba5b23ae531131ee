"""Shares a run's allowance of false alarms among its tests.

A test's level is the chance that it raises a false alarm when nothing changed. These chances add up, so the
more cases and metrics a run compares, the lower each test's level has to be.
"""

from collections.abc import Iterable

from msgspec import Struct

from ai_eval.gate import cases, means
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.pairing import Pairing, deciding_comparisons


class Levels(Struct, frozen=True):
    """The levels of one run's tests."""

    for_case: float | None
    """The level at which a case is confirmed as broken. None without rechecks, where none can be."""
    tested_means: int
    tested_slices: int = 1
    """The means of slices share an allowance of their own, so that slicing costs a suite's mean no power."""
    tested_critical_cases: int = 1

    @property
    def rechecks(self) -> bool:
        return self.for_case is not None

    def for_mean(self, evidence: Evidence) -> float:
        """Returns the level at which one of a suite's means is tested, after the rounds that it has."""
        if self.rechecks and not evidence.remembers_every_case:
            return means.level_after(evidence.suite.rounds, evidence.suite.repeats) / self.tested_means
        return self.for_last_look

    def for_slice(self, rounds: int, repeats: int) -> float:
        """Returns the level at which a slice's mean is tested after this many rounds."""
        return means.level_after(rounds, repeats) / 2 / self.tested_slices

    @property
    def for_last_look(self) -> float:
        """The level of a mean's last test. Without rechecks that is its only one."""
        return means.level_after(means.MAX_ROUNDS) / self.tested_means


def share_false_alarms(
    pairings: Iterable[Pairing], recheck: bool, slices: int = 0, critical_cases: int = 0
) -> Levels:
    """Returns the levels for a run whose suites are paired like this with a baseline's.

    `slices` and `critical_cases` count each of those once for every metric that gates.
    """
    compared_cases = deciding_comparisons(pairings)
    for_case = cases.FALSE_ALARMS / max(1, sum(compared_cases))
    return Levels(
        for_case=for_case if recheck else None,
        tested_means=max(1, len(compared_cases)),
        tested_slices=max(1, slices),
        tested_critical_cases=max(1, critical_cases),
    )

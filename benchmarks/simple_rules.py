"""Other ways to decide whether a PR is red, for comparison. Each takes main's subject and the PR's."""

import math

from simulated import Subject


def _first_trials(main: Subject, pr: Subject) -> list[float]:
    return [pr.grade(case, 1) - main.grade(case, 1) for case in range(len(main.means))]


def unconfirmed(main: Subject, pr: Subject) -> bool:
    """Over 5% of cases fell by more than 0.1, on one trial a side."""
    changes = _first_trials(main, pr)
    return sum(change < -0.1 for change in changes) > 0.05 * len(changes)


def any_drop(main: Subject, pr: Subject) -> bool:
    return sum(_first_trials(main, pr)) < 0


def mcnemar(main: Subject, pr: Subject) -> bool:
    """Exact and one-sided, at 0.05. On continuous grades it is the sign test."""
    changes = [change for change in _first_trials(main, pr) if change]
    worse = sum(change < 0 for change in changes)
    return sum(math.comb(len(changes), n) for n in range(worse, len(changes) + 1)) <= 0.05 * 2 ** len(changes)


def best_of_four(main: Subject, pr: Subject) -> bool:
    """A case with a steady history fails three trials in four, and still passes one in three on main."""

    def passes(subject: Subject, case: int, attempts: range) -> int:
        return sum(subject.grade(case, attempt) >= 0.5 for attempt in attempts)

    def is_steady(case: int) -> bool:
        nights = [passes(main, case, range(night, night + 3)) for night in range(100, 118, 3)]
        return min(nights) >= 2 and sum(nights) >= 0.8 * 18

    return any(
        passes(pr, case, range(1, 5)) <= 1 and is_steady(case) and passes(main, case, range(1, 4)) >= 1
        for case in range(len(main.means))
    )


RULES = {"5%, unconfirmed": unconfirmed, "Any drop": any_drop, "McNemar": mcnemar, "Best of 4": best_of_four}

"""Collects the further trials that a rule asks for."""

from collections.abc import Iterable

from msgspec import Struct


class Doubt(Struct):
    """The trials that would settle what one rule can't yet tell of a suite, counting those that exist."""

    rounds: int = 0
    """The number of trials for every case."""
    here: dict[str, int] = {}
    """A number of trials for some cases, by their id."""
    on_base: dict[str, int] = {}
    """The same for the base commit's code."""

    def want_rounds(self, rounds: int) -> None:
        self.rounds = max(self.rounds, rounds)

    def want_here(self, case_ids: Iterable[str], attempts: int) -> None:
        _raise_to(self.here, case_ids, attempts)

    def want_on_base(self, case_ids: Iterable[str], attempts: int) -> None:
        _raise_to(self.on_base, case_ids, attempts)


def _raise_to(wanted: dict[str, int], case_ids: Iterable[str], attempts: int) -> None:
    for case_id in case_ids:
        if attempts > wanted.get(case_id, 0):
            wanted[case_id] = attempts

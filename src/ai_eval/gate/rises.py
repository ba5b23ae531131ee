"""The arithmetic of a rise in cost or latency. A rise of 0.25 is a quarter more, and −0.5 is half as much."""

import math
from collections.abc import Sequence
from functools import cached_property

from ai_eval.gate.permutation import permutation_p
from ai_eval.gate.statistics import Pair, case_means, mean, variance


class Rise:
    """How the mean amount for a case changed. Each pair has one case's amounts before and after."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self._pairs = pairs
        self.before, self.after = map(mean, case_means(pairs))

    @cached_property
    def size(self) -> float:
        """The rise, as far as it also shows between the same attempts of both sides.

        First attempts are dearer and slower, with cold connections and an empty prompt cache. One of them
        against the baseline's five would look like a rise.
        """
        same_attempts = [(before[: len(after)], after[: len(before)]) for before, after in self._pairs]
        overall = _relative_change(self.before, self.after)
        like_for_like = _relative_change(*map(mean, case_means(same_attempts)))
        return min(overall, like_for_like, key=abs) if overall * like_for_like > 0 else 0.0

    @cached_property
    def margin(self) -> float:
        """Two standard errors of the rise: about as far as luck moves it."""
        if not self.before:
            return 0.0
        ratio = self.after / self.before
        noise = 0.0
        for before, after in self._pairs:
            # Amounts scatter in proportion to their size. A single trial shows no scatter of its own.
            scaled = [amount * ratio for amount in before]
            scatter = max(variance(scaled), variance(after))
            if min(len(before), len(after)) == 1:
                scatter = variance([*scaled, *after])
            noise += scatter * (1 / len(before) + 1 / len(after))
        return 2 * math.sqrt(noise) / len(self._pairs) / self.before

    def exceeds(self, limit: float) -> bool:
        return self.size > limit + 1e-9

    def is_near(self, limit: float) -> bool:
        """Tells whether more trials could well put the rise on the other side of the limit."""
        return self.size > limit / 2 and abs(self.size - limit) < self.margin

    def is_beyond_noise(self, level: float) -> bool:
        """Tells whether luck alone gives a change this large, this way, with a chance of at most `level`."""
        if not self.size:
            return False
        # The test looks for a drop, so for a rise the sides are swapped.
        falling = self._pairs if self.size < 0 else [(after, before) for before, after in self._pairs]
        return permutation_p(falling, enough=level) <= level


def _relative_change(before: float, after: float) -> float:
    if math.isclose(before, after):
        return 0.0
    return after / before - 1 if before else math.inf

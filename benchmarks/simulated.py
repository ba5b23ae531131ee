"""Subjects whose true quality is known, and the changes that a PR can make to them."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

# How many of CRUXEval-output's 800 problems a model passed 0, 1, ... 10 times in 10, at temperature 0.2
# (Gu et al., 2024; results published by crux-eval/eval-arena).
PROFILES = {
    "steady": (231, 7, 4, 2, 4, 5, 2, 6, 1, 8, 530),  # gpt-4-0613
    "typical": (108, 14, 22, 18, 14, 11, 17, 13, 20, 37, 526),  # the same, with chain of thought
    "noisy": (190, 42, 23, 25, 29, 27, 30, 35, 30, 50, 319),  # gpt-3.5-turbo-0613, with chain of thought
}
CONTINUOUS = "continuous"
ALL_AT_90 = "all at 90%"
# A continuous grade is Beta-distributed about its case's mean; this gives a deviation of 0.12 at 0.8.
_CONCENTRATION = 10


@dataclass(frozen=True)
class Subject:
    """`means` holds each case's true mean grade. A trial's grade depends on nothing but its place."""

    means: list[float]
    continuous: bool
    seed: str

    def grade(self, case: int, attempt: int) -> float:
        mean = self.means[case]
        if mean in (0, 1):
            return mean
        chance = random.Random(f"{self.seed}/{case}/{attempt}")
        if self.continuous:
            return chance.betavariate(mean * _CONCENTRATION, (1 - mean) * _CONCENTRATION)
        return float(chance.random() < mean)


def draw(profile: str, cases: int, seed: str) -> Subject:
    if profile == ALL_AT_90:
        return Subject([0.9] * cases, False, seed)
    chance = random.Random(seed)
    if profile == CONTINUOUS:
        return Subject([0.05 + 0.9 * chance.betavariate(5, 1.5) for _ in range(cases)], True, seed)
    return Subject(
        [tenths / 10 for tenths in chance.choices(range(11), PROFILES[profile], k=cases)], False, seed
    )


@dataclass(frozen=True)
class Change:
    """`planted` sets the first cases' means, as pairs of before and after; `others` maps the rest."""

    planted: tuple[tuple[float, float], ...] = ()
    others: Callable[[float, float], float] = lambda mean, overall: mean
    scaled: tuple[int, float] = (0, 1)
    """How many of the first cases have their means multiplied, and by what."""

    def sides(self, drawn: Subject) -> tuple[Subject, Subject]:
        rest = drawn.means[len(self.planted) :]
        overall = fmean(rest)
        before = [was for was, _ in self.planted] + rest
        after = [now for _, now in self.planted] + [self.others(mean, overall) for mean in rest]
        count, factor = self.scaled
        after[:count] = [mean * factor for mean in after[:count]]
        return (
            Subject(before, drawn.continuous, f"{drawn.seed}/main"),
            Subject(after, drawn.continuous, f"{drawn.seed}/pr"),
        )


CHANGES = {
    "none": Change(),
    "one solid case breaks": Change(((1, 0),)),
    "one case goes from 0.9 to 0": Change(((0.9, 0),)),
    "three break": Change(((1, 0),) * 3),
    "three break and three are fixed": Change(((1, 0), (0, 1)) * 3),
    "the mean falls 10 points": Change(others=lambda mean, overall: mean * (1 - 0.1 / overall)),
    "the mean falls 30 points": Change(others=lambda mean, overall: mean * (1 - 0.3 / overall)),
    "a slice of 12 breaks": Change(scaled=(12, 0)),
    "a slice of 12 falls to half": Change(scaled=(12, 0.5)),
    "one solid case falls to half": Change(((1, 0.5),)),
    "every case breaks": Change(others=lambda mean, overall: 0),
}

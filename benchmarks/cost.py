"""Drives the real loop and gate on subjects whose replies vary in length. Exits 1 if a target is missed."""

import argparse
import math
import random
import sys
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from simulated import Subject
from simulated_run import SimulatedSuite, simulate

from ai_eval.core.results import SuiteResult
from ai_eval.core.rules import SuiteRules
from ai_eval.core.trial import Trial, Usage

DEVIATIONS = {"ordinary": 0.3, "wild": 0.8}
"""How much one case's replies vary in length, as a share of their mean."""


class Row(NamedTuple):
    """One kind of pull request, with the shares of red runs that are allowed."""

    times: float
    noise: str
    cases: int
    least_red: float = 0
    most_red: float = 1


ROWS = [
    Row(1, "ordinary", 50, most_red=0.01),
    Row(1, "ordinary", 10, most_red=0.01),
    Row(1, "wild", 50, most_red=0.01),
    Row(1.15, "ordinary", 50),
    Row(1.5, "ordinary", 50),
    Row(2, "ordinary", 50, least_red=0.99),
    Row(2, "ordinary", 10, least_red=0.99),
    Row(2, "wild", 50, least_red=0.99),
]


@dataclass(frozen=True, kw_only=True)
class SpendingSuite(SimulatedSuite):
    """A suite that always passes, and pays for the length of each reply."""

    lengths: list[float]
    deviation: float
    chance: random.Random

    def empty_result(self, repeats: int) -> SuiteResult:
        result = super().empty_result(repeats)
        result.rules = SuiteRules(max_cost_rise=0.25)
        return result

    def trial(self, case: int, attempt: int) -> Trial:
        sigma = math.sqrt(math.log(1 + self.deviation**2))
        tokens = round(self.lengths[case] * self.chance.lognormvariate(0, sigma))
        trial = super().trial(case, attempt)
        trial.usage = Usage(calls=1, output_tokens=tokens, cost=tokens / 1e6)
        return trial


def experiment(row: Row, number: int) -> tuple[bool, bool, int]:
    """Returns whether the pull request was red, whether its cost was shown, and its trials a case."""
    chance = random.Random(f"{row}/{number}")
    lengths = [200 * chance.lognormvariate(0, 0.7) for _ in range(row.cases)]
    subjects = {"grade": Subject([1] * row.cases, False, "")}
    main = SpendingSuite("s", subjects, lengths=lengths, deviation=DEVIATIONS[row.noise], chance=chance)
    changed = replace(main, lengths=[length * row.times for length in lengths])
    run = simulate([changed], baseline=simulate([main], repeats=5))
    [suite] = run.suites
    return run.verdict == "fail", bool(suite.cost and suite.cost.moved), suite.rounds


def main() -> int:
    parser = argparse.ArgumentParser(description="Drives the rule for cost on simulated subjects.")
    parser.add_argument("--experiments", type=int, default=500, help="for each row")
    experiments = parser.parse_args().experiments
    print("| Cost | Noise | Cases | Red | Shown | Trials a case |\n|---|---|--:|--:|--:|--:|")
    missed = []
    for row in ROWS:
        results = [experiment(row, number) for number in range(experiments)]
        red, shown, trials = map(fmean, zip(*results, strict=True))
        change = "unchanged" if row.times == 1 else f"×{row.times}"
        print(
            f"| {change} | {row.noise} | {row.cases} | {red:.1%} | {shown:.1%} | {trials:.2f} |", flush=True
        )
        if not row.least_red <= red <= row.most_red:
            missed.append(f"Missed: {change}, {row.noise}, {row.cases} cases: red is {red:.1%}")
    print("\n" + ("\n".join(missed) or "Every target is met."))
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())

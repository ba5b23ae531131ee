"""Drives the real loop and gate on a simulated model that drifts. Exits 1 if a target is missed.

Each row has 50 typical cases. The base's trials are made up too, so no commit is checked out.
"""

import argparse
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

from simulated import CHANGES, Subject, draw
from simulated_run import SimulatedSuite, simulate

from ai_eval.core.results import OnBase
from ai_eval.runner.scheduler import Scheduler

CASES = 50
_DRIFT = 0.08


def _spread(means: list[float]) -> list[float]:
    overall = fmean(means)
    return [mean * (1 - _DRIFT / overall) for mean in means]


def _in_solid_cases(means: list[float]) -> list[float]:
    solid = [case for case, mean in enumerate(means) if mean == 1][-round(_DRIFT * CASES) :]
    return [0 if case in solid else mean for case, mean in enumerate(means)]


DRIFTS: dict[str, Callable[[list[float]], list[float]]] = {
    "none": list,
    "8 points, over all cases": _spread,
    "8 points, in four cases": _in_solid_cases,
}


@dataclass(frozen=True)
class Row:
    """A drift and a pull request's own change, with the least and the most that may be red."""

    drift: str
    change: str
    least: float = 0
    most: float = 1


ROWS = [
    Row("8 points, over all cases", "none", most=0.01),
    Row("8 points, in four cases", "none", most=0.01),
    Row("8 points, over all cases", "three break", least=0.99),
    Row("8 points, in four cases", "three break", least=0.99),
    Row("8 points, over all cases", "the mean falls 10 points"),
    Row("none", "the mean falls 10 points", least=0.9),
    Row("none", "three break", least=0.99),
]


def make_base_trials(
    base: SimulatedSuite, needed: Mapping[int, Mapping[str, int]], scheduler: Scheduler
) -> bool:
    [suite] = scheduler.run.suites
    if suite.on_base is None:
        suite.on_base = OnBase([case.id for case in suite.cases], base.empty_result(1).metrics)
    made = {(trial.case, trial.attempt) for trial in suite.on_base.trials}
    suite.on_base.trials += [
        base.trial(int(case), attempt)
        for case, attempts in needed[0].items()
        for attempt in range(1, attempts + 1)
        if (case, attempt) not in made
    ]
    return True


def experiment(row: Row, number: int) -> tuple[float, ...]:
    """Returns whether it is red without and with the setting, and the trials a case on each side with it."""
    main, pr = CHANGES[row.change].sides(draw("typical", CASES, f"typical/{CASES}/{number}"))
    base = replace(main, means=DRIFTS[row.drift](main.means), seed=f"{main.seed}/now")
    kept = [now / was if was else 1 for now, was in zip(base.means, main.means, strict=True)]
    pr = replace(pr, means=[mean * share for mean, share in zip(pr.means, kept, strict=True)])

    def suite_of(subject: Subject) -> SimulatedSuite:
        return SimulatedSuite("0", {"0": subject})

    baseline = simulate([suite_of(main)], repeats=5)
    without = simulate([suite_of(pr)], baseline=baseline)
    run = simulate([suite_of(pr)], baseline=baseline, base=partial(make_base_trials, suite_of(base)))
    [suite] = run.suites
    on_base = len(suite.on_base.trials) if suite.on_base else 0
    return without.verdict == "fail", run.verdict == "fail", len(suite.trials) / CASES, on_base / CASES


def main() -> int:
    parser = argparse.ArgumentParser(description="Drives the real gate on a simulated model that drifts.")
    parser.add_argument("--experiments", type=int, default=500, help="for each row")
    parser.add_argument("--workers", type=int, help="processes (default: one for each core)")
    arguments = parser.parse_args()
    print("| Drift | Change | Red without the setting | Red | Trials a case | On the base |")
    print("|---|---|--:|--:|--:|--:|")
    missed = []
    with ProcessPoolExecutor(arguments.workers) as pool:
        for row in ROWS:
            results = pool.map(partial(experiment, row), range(arguments.experiments), chunksize=10)
            without, red, here, on_base = map(fmean, zip(*results, strict=True))
            cells = [row.drift, row.change, f"{without:.1%}", f"{red:.1%}", f"{here:.1f}", f"{on_base:.1f}"]
            print(f"| {' | '.join(cells)} |", flush=True)
            if not row.least <= red <= row.most:
                missed.append(f"Missed: drift {row.drift}, change {row.change}: red is {red:.3f}")
    print("\n" + ("\n".join(missed) or "Every target is met."))
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())

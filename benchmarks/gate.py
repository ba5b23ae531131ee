"""Drives the real loop and gate on simulated subjects. Exits 1 if a target is missed.

To add a row, put a `Row` in one of `TABLES`. A new kind of change goes in `simulated.py`, a new kind of app
in `simulated_run.py`, and a new figure in `experiment`.
"""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean

from simple_rules import RULES
from simulated import ALL_AT_90, CHANGES, CONTINUOUS, PROFILES, Subject, draw
from simulated_run import SimulatedSuite, simulate

import ai_eval
from ai_eval.core.run import Run
from ai_eval.gate.verdict import Gate

SIZES = (20, 50, 200)
BASELINE_REPEATS = 5


@dataclass(frozen=True)
class Row:
    """One kind of pull request. Its change is to the first metric of the first suite.

    `most` and `least` are targets for the figures that `experiment` returns.
    """

    change: str
    profile: str = "typical"
    cases: int = 50
    suites: int = 1
    metrics: int = 1
    threshold: float = 0
    threshold_under_mean: float | None = None
    requests_changed: float | None = None
    """With a share here the PR reuses the baseline's replies, and that share of its requests is new."""
    caches: bool = False
    slices: int = 0
    critical: int = 0
    experiments: int = 1000
    most: dict[str, float] = field(default_factory=dict)
    least: dict[str, float] = field(default_factory=dict)

    @property
    def title(self) -> str:
        parts = [self.change]
        if self.suites > 1:
            parts.append(f"{self.suites} suites")
        if self.metrics > 1:
            parts.append(f"{self.metrics} metrics")
        if self.threshold:
            parts.append(f"threshold {self.threshold:.0%}")
        if self.threshold_under_mean:
            parts.append(f"threshold {self.threshold_under_mean * 100:.0f} points under the mean")
        if self.requests_changed is not None:
            parts.append(f"{self.requests_changed:.0%} of requests new")
        if self.caches:
            parts.append("the app caches")
        if self.slices:
            parts.append(f"{self.slices} slices")
        if self.critical:
            parts.append(f"{self.critical} critical")
        return "; ".join(parts)

    @property
    def name(self) -> str:
        return f"{self.title}, {self.profile}, {self.cases}"

    @property
    def has_threshold(self) -> bool:
        return bool(self.threshold or self.threshold_under_mean)

    @property
    def suits_simple_rules(self) -> bool:
        """The simpler rules know of one whole suite and one metric, and of no threshold or cache."""
        if self.slices or self.critical:
            return False
        return self.suites == self.metrics == 1 and not self.has_threshold and not self.caches


HEADLINE = [
    Row("none", most={"red": 0.01, "trials": 1.3}),
    Row("one solid case breaks", least={"named": 0.99}),
    Row("one case goes from 0.9 to 0", least={"named": 0.9}),
    Row("three break", least={"red": 0.99}),
    Row("three break and three are fixed", least={"red": 0.99}),
    Row("the mean falls 10 points", least={"red": 0.9}),
    Row("every case breaks", most={"trials": 3}),
    Row("none", threshold_under_mean=0.03, most={"red": 0.02}),
]
REUSE = [
    Row("none", requests_changed=0, most={"red": 0, "trials": 0}),
    Row("none", "noisy", requests_changed=0, most={"red": 0, "trials": 0}),
    Row("none", requests_changed=0.5, most={"red": 0.01}),
    Row("none", "noisy", requests_changed=0.5, most={"red": 0.01}),
    Row("none", requests_changed=0.5, threshold_under_mean=0.03, most={"red": 0.02}),
    Row("one solid case breaks", requests_changed=0, least={"named": 0.99}),
    Row("three break", requests_changed=0, least={"red": 0.99}),
    Row("three break", requests_changed=0.5, least={"red": 0.99}),
    Row("the mean falls 10 points", requests_changed=1, least={"red": 0.9}),
]
OTHER_SUITES = [
    *(
        Row("none", profile, cases, most={"red": 0.01})
        for profile in (*PROFILES, CONTINUOUS)
        for cases in SIZES
        if (profile, cases) != ("typical", 50)
    ),
    *(Row("the mean falls 10 points", cases=cases) for cases in (20, 200)),
    *(Row("the mean falls 10 points", profile) for profile in ("steady", "noisy", CONTINUOUS)),
]
SMALL_SUITES = [
    *(
        Row("none", ALL_AT_90, cases, suites=10, threshold=0.8, most={"red": 0.01, "main red": 0.01})
        for cases in (3, 5)
    ),
    Row("the mean falls 30 points", ALL_AT_90, 5, suites=10, threshold=0.8, experiments=300),
    Row("every case breaks", ALL_AT_90, 3, suites=10, threshold=0.8, experiments=300, least={"red": 1}),
]
MANY_METRICS = [
    *(
        Row("none", profile, 30, metrics=30, experiments=100, most={"red": 0.01, "trials": 3})
        for profile in ("noisy", ALL_AT_90, CONTINUOUS)
    ),
    Row("three break", "noisy", 30, metrics=30, experiments=50, least={"red": 0.98}),
    Row("the mean falls 30 points", "noisy", 30, metrics=30, experiments=50, least={"red": 0.9}),
]
CACHING = [
    *(Row("none", profile, caches=True, most={"red": 0.01}) for profile in ("typical", "noisy")),
    Row("three break", caches=True, experiments=300, least={"told": 1}),
    Row("the mean falls 30 points", caches=True, experiments=300, least={"red": 0.85}),
]
SLICES = [
    Row("none", cases=500, slices=20, experiments=300, most={"red": 0.01}),
    Row("a slice of 12 breaks", cases=500, slices=20, experiments=100, least={"red": 0.99}),
    Row("a slice of 12 falls to half", cases=500, slices=20, experiments=100, least={"red": 0.9}),
    Row("none", critical=10, experiments=200, most={"red": 0.01}),
    Row("one solid case breaks", critical=1, experiments=200, least={"red": 0.99}),
    Row("one solid case falls to half", critical=1, experiments=200, least={"red": 0.9}),
    Row("one solid case falls to half", critical=10, experiments=200, least={"red": 0.9}),
]
TABLES = {
    "headline": HEADLINE,
    "other": OTHER_SUITES,
    "reuse": REUSE,
    "small": SMALL_SUITES,
    "metrics": MANY_METRICS,
    "caching": CACHING,
    "slices": SLICES,
}


def both_sides(row: Row, number: int, position: int) -> tuple[SimulatedSuite, SimulatedSuite]:
    """Returns one of the row's suites as it is on main, and as it is on the pull request."""
    main = {}
    pr = {}
    for metric in range(row.metrics):
        seed = f"{row.profile}/{row.cases}/{number}"
        is_first = position == metric == 0
        drawn = draw(row.profile, row.cases, seed if is_first else f"{seed}/{position}/{metric}")
        main[str(metric)], pr[str(metric)] = CHANGES[row.change if is_first else "none"].sides(drawn)
    threshold = row.threshold
    if row.threshold_under_mean:
        threshold = fmean(main["0"].means) - row.threshold_under_mean
    on_main = SimulatedSuite(
        str(position), main, threshold, caches=row.caches, slices=row.slices, critical=row.critical
    )
    return on_main, replace(on_main, subjects=pr)


def live_trials_a_case(run: Run) -> float:
    live = sum(trial.paid is None for suite in run.suites for trial in suite.trials)
    return live / sum(len(suite.cases) for suite in run.suites)


def experiment(row: Row, number: int) -> dict[str, float]:
    """Runs main, then a pull request against it, and returns what came of them."""
    sides = [both_sides(row, number, position) for position in range(row.suites)]
    on_main = [suite for suite, _ in sides]
    on_pr = [suite for _, suite in sides]
    baseline = simulate(on_main, repeats=BASELINE_REPEATS)
    if row.requests_changed is not None:
        on_pr = [
            replace(suite, reused=old, new_requests=row.requests_changed)
            for suite, old in zip(on_pr, baseline.suites, strict=True)
        ]
    run = simulate(on_pr, baseline=baseline)
    assert run.verdict != "error"
    changed = run.suites[0]
    shown_as_worse = {each.case for each in changed.findings if each.status in ("broke", "unconfirmed")}
    figures = {
        "red": run.verdict == "fail",
        "named": "0" in changed.regressed,
        "told": "0" in shown_as_worse,
        "trials": live_trials_a_case(run),
        "main red": baseline.verdict == "fail",
        "main trials": live_trials_a_case(baseline),
    }
    if row.suits_simple_rules:
        main, pr = on_main[0].subjects["0"], on_pr[0].subjects["0"]
        figures |= {name: rule(main, pr) for name, rule in RULES.items()}
    return figures


def cells_of(row: Row, mean: dict[str, float]) -> list[str]:
    is_planted = bool(CHANGES[row.change].planted)
    return [
        row.title,
        row.profile,
        str(row.cases),
        f"{mean['red']:.1%}",
        f"{mean['named']:.1%}" if is_planted else "",
        f"{mean['told']:.1%}" if is_planted else "",
        f"{mean['trials']:.2f}",
        f"{mean['main red']:.1%}" if row.has_threshold else "",
        f"{mean['main trials']:.2f}" if row.has_threshold else "",
        *(f"{mean[name]:.1%}" if name in mean else "" for name in RULES),
    ]


def measure(rows: list[Row], experiments: int | None, pool: ProcessPoolExecutor) -> list[str]:
    """Prints a Markdown table, and returns the targets that were missed."""
    figures = ["Cases", "Red", "Named", "Told", "Trials a case", "Main red", "Main's trials", *RULES]
    print(f"\n| Change | Grades | {' | '.join(figures)} |")
    print("|---|---|" + "--:|" * len(figures))
    missed = []
    for row in rows:
        results = list(
            pool.map(partial(experiment, row), range(experiments or row.experiments), chunksize=10)
        )
        mean = {name: fmean(result[name] for result in results) for name in results[0]}
        print(f"| {' | '.join(cells_of(row, mean))} |", flush=True)
        wrong = [name for name, most in row.most.items() if mean[name] > most]
        wrong += [name for name, least in row.least.items() if mean[name] < least]
        missed += [f"{row.name}: {name} is {mean[name]:.3f}" for name in wrong]
    return missed


def real_suite(subject: Subject) -> ai_eval.Suite:
    return ai_eval.Suite(
        "simulated",
        [ai_eval.Case(case, id=str(case)) for case in range(len(subject.means))],
        task=lambda case, trial: subject.grade(case, trial.attempt),
        evaluators=[ai_eval.scorer("grade", lambda output: output)],
        threshold=0,
    )


def time_assessment() -> list[str]:
    print("\n| Assessing 10,000 cases | Seconds | Share of the baseline's own run |\n|---|--:|--:|")
    missed = []
    for profile in ("typical", CONTINUOUS):
        main, pr = CHANGES["none"].sides(draw(profile, 10_000, "large"))
        baseline = ai_eval.run(real_suite(main), repeats=BASELINE_REPEATS, concurrency=1)
        run = ai_eval.run(real_suite(pr), concurrency=1)
        started = time.process_time()
        Gate(baseline, recheck=True).assessment_of(run).apply_to(run)
        seconds = time.process_time() - started
        print(f"| {profile} | {seconds:.2f} | {seconds / baseline.seconds:.0%} |")
        missed += [f"assessing 10,000 {profile} cases took {seconds:.1f} s"] if seconds >= 2 else []
    return missed


def main() -> int:
    parts = [*TABLES, "time"]
    parser = argparse.ArgumentParser(description="Drives the real gate on simulated subjects.")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="only these tables")
    parser.add_argument("--rows", default="", metavar="TEXT", help="only rows whose name has this text")
    parser.add_argument("--experiments", type=int, help="for each row (default: the row's own number)")
    parser.add_argument("--workers", type=int, help="processes (default: one for each core)")
    arguments = parser.parse_args()
    tables = [
        [row for row in rows if arguments.rows in row.name]
        for name, rows in TABLES.items()
        if name in arguments.only
    ]
    if arguments.rows and not any(tables):
        parser.error(f"no row has '{arguments.rows}' in its name")
    missed = []
    with ProcessPoolExecutor(arguments.workers) as pool:
        for rows in filter(None, tables):
            missed += measure(rows, arguments.experiments, pool)
    if "time" in arguments.only and not arguments.rows:
        with tempfile.TemporaryDirectory() as empty:
            os.chdir(empty)  # so that no project's config applies
            missed += time_assessment()
    print("\n" + ("\n".join(f"Missed: {each}" for each in missed) or "Every target is met."))
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())

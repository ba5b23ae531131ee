"""Drives the real gate, through the library, on simulated subjects. Exits 1 if a target is missed."""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

from simple_rules import RULES
from simulated import CHANGES, CONTINUOUS, PROFILES, Subject, draw

import ai_eval
from ai_eval.gate.verdict import Gate
from ai_eval.replay import recorded

SIZES = (20, 50, 200)


@dataclass(frozen=True)
class Row:
    """`most` and `least` are targets for what an experiment measures: red, named or live trials."""

    change: str
    profile: str = "typical"
    cases: int = 50
    threshold_under_mean: float | None = None
    requests_changed: float | None = None
    """With a share here the PR reuses the baseline's replies, and that share of its requests is new."""
    most: dict[str, float] = field(default_factory=dict)
    least: dict[str, float] = field(default_factory=dict)

    @property
    def title(self) -> str:
        title = self.change + ("; threshold 3 points under the mean" if self.threshold_under_mean else "")
        return (
            title
            if self.requests_changed is None
            else f"{title}; {self.requests_changed:.0%} of requests new"
        )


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


def suite_of(subject: Subject, threshold: float = 0, new_prompts: float | None = None) -> ai_eval.Suite:
    """With `new_prompts`, grades come from a model call, and that share of the cases sends a new request."""

    @recorded
    def model(case: int, attempt: int, is_new_prompt: bool) -> float:  # `subject` is the provider's side
        return subject.grade(case, attempt)

    def task(case: int, trial: ai_eval.TrialContext) -> float:
        if new_prompts is None:
            return subject.grade(case, trial.attempt)
        grade = model(case, trial.attempt, case < new_prompts * len(subject.means))
        return grade if subject.means[case] else 0  # a break in the code after the call

    return ai_eval.Suite(
        "simulated",
        [ai_eval.Case(case, id=str(case)) for case in range(len(subject.means))],
        task=task,
        evaluators=[ai_eval.scorer("grade", lambda output: output)],
        threshold=threshold,
    )


def experiment(row: Row, number: int) -> dict[str, float]:
    main, pr = CHANGES[row.change].sides(draw(row.profile, row.cases, f"{row.profile}/{row.cases}/{number}"))
    threshold = fmean(main.means) - row.threshold_under_mean if row.threshold_under_mean else 0
    reuse = row.requests_changed is not None
    baseline = ai_eval.run(suite_of(main, threshold, 0 if reuse else None), repeats=5, concurrency=1)
    run = ai_eval.run(
        suite_of(pr, threshold, row.requests_changed), baseline=baseline, concurrency=1, reuse=reuse
    )
    assert run.verdict != "error"
    (suite,) = run.suites
    return {
        "red": run.verdict == "fail",
        "named": "0" in suite.regressed,
        "trials": sum(trial.paid is None for trial in suite.trials) / row.cases,
        **{name: rule(main, pr) for name, rule in RULES.items()},
    }


def measure(rows: list[Row], experiments: int, pool: ProcessPoolExecutor) -> list[str]:
    """Prints a Markdown table, and gives the targets that were missed."""
    print(f"\n| Change | Grades | Cases | Red | Named | Trials a case | {' | '.join(RULES)} |")
    print("|---|---|" + "--:|" * (4 + len(RULES)))
    missed = []
    for row in rows:
        results = list(pool.map(partial(experiment, row), range(experiments), chunksize=20))
        mean = {name: fmean(result[name] for result in results) for name in results[0]}
        named = f"{mean['named']:.1%}" if CHANGES[row.change].planted else ""
        others = ["" if row.threshold_under_mean else f"{mean[name]:.1%}" for name in RULES]
        cells = [row.title, row.profile, row.cases, f"{mean['red']:.1%}", named, f"{mean['trials']:.2f}"]
        print(f"| {' | '.join(map(str, cells + others))} |", flush=True)
        wrong = [name for name, most in row.most.items() if mean[name] > most]
        wrong += [name for name, least in row.least.items() if mean[name] < least]
        missed += [f"{row.title}, {row.profile}, {row.cases}: {name} is {mean[name]:.3f}" for name in wrong]
    return missed


def time_assessment() -> list[str]:
    print("\n| Assessing 10,000 cases | Seconds | Share of the baseline's own run |\n|---|--:|--:|")
    missed = []
    for profile in ("typical", CONTINUOUS):
        main, pr = CHANGES["none"].sides(draw(profile, 10_000, "large"))
        baseline = ai_eval.run(suite_of(main), repeats=5, concurrency=1)
        run = ai_eval.run(suite_of(pr), concurrency=1)
        started = time.process_time()
        Gate(baseline, recheck=True).assessment_of(run).apply_to(run)
        seconds = time.process_time() - started
        print(f"| {profile} | {seconds:.2f} | {seconds / baseline.seconds:.0%} |")
        missed += [f"assessing 10,000 {profile} cases took {seconds:.1f} s"] if seconds >= 2 else []
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=1000, help="for each row (default: 1000)")
    parser.add_argument("--headline", action="store_true", help="only 50 cases of the typical profile")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as empty:
        os.chdir(empty)  # so that no project's config applies
        with ProcessPoolExecutor() as pool:
            missed = measure(HEADLINE, arguments.experiments, pool)
            if not arguments.headline:
                for rows in (OTHER_SUITES, REUSE):
                    missed += measure(rows, arguments.experiments, pool)
                missed += time_assessment()
    print("\n" + ("\n".join(f"Missed: {each}" for each in missed) or "Every target is met."))
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())

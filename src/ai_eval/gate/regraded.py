"""An evaluator that has changed grades the baseline's outputs too, so that like is compared with like."""

from collections.abc import Collection

from msgspec.structs import replace

from ai_eval.core.results import SCORE, SuiteResult, Trial

Stale = list[tuple[Trial, set[str]]]
"""Trials of a baseline, each with the evaluators that would grade it otherwise now. `score` is one."""


def stale_trials(suite: SuiteResult, was: SuiteResult) -> Stale:
    """Only of cases that can be compared, and only attempts that enter a mean."""
    digests = {metric.key: metric.evaluator_digest for metric in was.metrics}
    changed = {
        metric.by or metric.key
        for metric in suite.metrics
        if digests.get(metric.key, metric.evaluator_digest) != metric.evaluator_digest
    }
    old = {case.id: case for case in was.cases}
    keys = {}
    for case in suite.cases:
        if not (then := old.get(case.id)):
            continue
        rescored = case.scoring_digest and then.scoring_digest not in ("", case.scoring_digest)
        if (changed or rescored) and then.is_same_as(case):
            keys[case.id] = changed | {SCORE} if rescored else changed
    return [
        (trial, keys[trial.case])
        for trial in (was.trials if keys else ())
        if trial.case in keys and trial.answered and trial.attempt <= was.rounds_of(trial.case)
    ]


def with_new_grades(
    suite: SuiteResult, was: SuiteResult, stale: Stale, made: Collection[Trial]
) -> SuiteResult:
    """The baseline as today's evaluators see it. A trial that could not be regraded is no evidence."""
    evaluator_of = {metric.key: metric.by or metric.key for metric in suite.metrics}
    fresh = {(trial.case, trial.attempt): trial.scores for trial in made}
    by_case = {trial.case: keys for trial, keys in stale}

    def regraded(trial: Trial) -> Trial:
        keys = by_case.get(trial.case, ())
        kept = [grade for grade in trial.scores if evaluator_of.get(grade.key) not in keys]
        new = fresh.get((trial.case, trial.attempt), ())
        return replace(trial, scores=kept + [grade for grade in new if (grade.by or grade.key) in keys])

    digests = {metric.key: metric.evaluator_digest for metric in suite.metrics}
    scoring = {case.id: case.scoring_digest for case in suite.cases if SCORE in by_case.get(case.id, ())}
    return replace(
        was,
        metrics=[replace(each, evaluator_digest=digests.get(each.key, "")) for each in was.metrics],
        cases=[replace(each, scoring_digest=scoring.get(each.id, each.scoring_digest)) for each in was.cases],
        trials=list(map(regraded, was.trials)),
    )

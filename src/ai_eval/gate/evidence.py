"""A suite's grades, arranged by metric and case."""

from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from ai_eval.core.results import Grade, Metric, SuiteResult, Trial

ByCase = dict[str, list[float]]


class Evidence:
    """`shown` has errors as 0. `fair` has none, and `rechecked` adds the trials that only suspects got."""

    def __init__(self, suite: SuiteResult, original: "Evidence | None" = None) -> None:
        """For a baseline that was regraded, `original` says which cases it ought to cover."""
        self.suite = suite
        self.regraded: list[str] = []
        self.not_regraded = ""
        self.shown: dict[str, ByCase] = defaultdict(lambda: defaultdict(list))
        self.fair: dict[str, ByCase] = defaultdict(lambda: defaultdict(list))
        self.recorded: dict[str, ByCase] = original.recorded if original else self.fair
        self.rechecked: dict[str, ByCase] = defaultdict(lambda: defaultdict(list))
        self.flagged: set[tuple[str, str]] = set()
        self.trials: dict[str, list[Trial]] = defaultdict(list)
        for trial in suite.trials:
            self.trials[trial.case].append(trial)
            in_round = trial.attempt <= suite.rounds_of(trial.case)
            for grade in trial.scores:
                if grade.grade is None:
                    continue
                if in_round:
                    self.shown[grade.key][trial.case].append(grade.grade)
                if not grade.error:
                    self.rechecked[grade.key][trial.case].append(grade.grade)
                    if in_round:
                        self.fair[grade.key][trial.case].append(grade.grade)
                    if grade.flagged:
                        self.flagged.add((grade.key, trial.case))

    def best_output(self, key: str, case: str) -> Any:
        def grade(trial: Trial) -> float:
            found = trial.grade(key)
            return -1 if found is None or found.error else found.grade or 0

        return max(self.trials[case], key=grade).output

    def served(self) -> list[str]:
        return sorted({model for trial in self.suite.trials for model in trial.served})


def settle_keys(suite: SuiteResult) -> None:
    """A bare function's metrics are the keys that it gave anywhere in the run, else its name."""
    declared = {metric.by: metric for metric in suite.metrics if metric.by}
    if not declared:
        return
    given: dict[str, set[str]] = {name: set() for name in declared}
    for trial in suite.trials:
        for grade in trial.scores:
            if grade.by in given and not grade.unkeyed:
                given[grade.by].add(grade.key)
    keys = {name: sorted(found) or [name] for name, found in given.items()}
    metrics: dict[str, Metric] = {}
    for metric in suite.metrics:
        for key in keys[metric.by] if metric.by else [metric.key]:
            metrics.setdefault(key, replace(metric, key=key))
    suite.metrics = list(metrics.values())
    for trial in suite.trials:
        if any(grade.unkeyed for grade in trial.scores):
            trial.scores = _under_keys(trial.scores, keys)


def _under_keys(scores: list[Grade], keys: dict[str, list[str]]) -> list[Grade]:
    settled = {grade.key: grade for grade in scores if not grade.unkeyed}
    for grade in scores:
        if grade.unkeyed:
            for key in keys.get(grade.by or "", [grade.key]):
                settled.setdefault(key, replace(grade, key=key))
    return list(settled.values())

"""Works out which metrics a bare function gives.

A bare function is an evaluator that declares no metrics: its keys are known only from what it returns. When
it raises or skips it returns no key, so that grade is marked `unkeyed` until the other trials reveal them.
"""

from msgspec.structs import replace

from ai_eval.core.findings import Metric
from ai_eval.core.results import SuiteResult
from ai_eval.core.trial import Grade, Trial

_KeysByFunction = dict[str, list[str]]


def with_settled_keys(suite: SuiteResult) -> SuiteResult:
    """Returns the suite with a metric for each key of a bare function, and its unkeyed grades under each."""
    keys = _keys_by_function(suite)
    if not keys:
        return suite
    metrics: dict[str, Metric] = {}
    for metric in suite.metrics:
        own_keys = keys[metric.by] if metric.by else [metric.key]
        for key in own_keys:
            metrics.setdefault(key, replace(metric, key=key))
    trials = [_with_keyed_grades(trial, keys) for trial in suite.trials]
    return replace(suite, metrics=list(metrics.values()), trials=trials)


def _keys_by_function(suite: SuiteResult) -> _KeysByFunction:
    """Returns the keys that each bare function gave in any trial. One that gave none goes by its name."""
    seen: dict[str, set[str]] = {metric.by: set() for metric in suite.metrics if metric.by}
    if not seen:
        return {}
    for trial in suite.trials:
        for grade in trial.scores:
            if grade.by in seen and not grade.unkeyed:
                seen[grade.by].add(grade.key)
    return {function: sorted(keys) or [function] for function, keys in seen.items()}


def _with_keyed_grades(trial: Trial, keys: _KeysByFunction) -> Trial:
    unkeyed = [grade for grade in trial.scores if grade.unkeyed]
    if not unkeyed:
        return trial
    grades: dict[str, Grade] = {grade.key: grade for grade in trial.scores if not grade.unkeyed}
    for grade in unkeyed:
        for key in keys.get(grade.by or "", [grade.key]):
            grades.setdefault(key, replace(grade, key=key))
    return replace(trial, scores=list(grades.values()))

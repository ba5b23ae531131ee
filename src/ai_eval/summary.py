"""A run in a few figures, for scripts, notebooks and tests."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any, Literal, overload

from ai_eval.core.results import CaseRecord, Grade, SuiteResult, Trial, is_below
from ai_eval.core.run import Run
from ai_eval.evaluators.text import normalized
from ai_eval.util.errors import EvalError, Problem, choose_from
from ai_eval.util.values import text_of

Grouping = Literal["suite", "variant", "metric"]
Classes = bool | Callable[[Any], Any]
_GROUPINGS = ("suite", "variant", "metric")


@dataclass(frozen=True)
class ClassSummary:
    """`expected` and `predicted` count trials. A share of no trials is None."""

    precision: float | None
    recall: float | None
    f1: float
    expected: int
    predicted: int


@dataclass(frozen=True)
class Summary:
    """Counts and shares of cases. A case counts once in each variant, and an error is a grade of 0."""

    total: int
    scored: int
    errored: int
    mean: float | None
    median: float | None
    pass_rate: float | None
    classes: dict[str, ClassSummary]


@dataclass(frozen=True)
class _Case:
    """A case's trials, and the thresholds of the metrics that are asked about."""

    record: CaseRecord
    trials: list[Trial]
    thresholds: dict[str, float]

    def attempts(self) -> list[list[Grade]]:
        graded = (
            [each for each in trial.scores if each.key in self.thresholds and each.grade is not None]
            for trial in self.trials
        )
        return [grades for grades in graded if grades]

    def passes(self, grade: Grade) -> bool:
        if grade.error or grade.flagged:
            return False
        if grade.passed is not None:
            return grade.passed
        return not is_below(grade.grade or 0, self.thresholds[grade.key])


@overload
def summarize(run: Run, *, by: None = None, classes: Classes = False) -> Summary: ...
@overload
def summarize(
    run: Run, *, by: Grouping | tuple[Grouping, ...], classes: Classes = False
) -> dict[Any, Summary]: ...
def summarize(
    run: Run, *, by: Grouping | tuple[Grouping, ...] | None = None, classes: Classes = False
) -> Summary | dict[Any, Summary]:
    """The figures of the whole run, or a dict of them `by` suite, variant, metric or a tuple of those.

    With `classes`, each summary has precision and recall for every `expected` value and every output.
    It may be a function that takes the class out of a stored output.
    """
    names = () if by is None else (by,) if isinstance(by, str) else tuple(by)
    for name in names:
        if name not in _GROUPINGS:
            raise EvalError(
                Problem(f"a run can't be summarized by '{name}'", fix=choose_from(name, _GROUPINGS))
            )
    if classes and run.private:
        raise EvalError("a private run has no outputs or expected values to count classes from")
    groups: dict[Any, list[_Case]] = defaultdict(list)
    for suite in run.suites:
        thresholds = {metric.key: metric.threshold for metric in suite.metrics}
        parts = [{key: bar} for key, bar in thresholds.items()] if "metric" in names else [thresholds]
        for part in parts:
            place = {"suite": suite.name, "variant": suite.variant, "metric": next(iter(part), None)}
            key = place[by] if isinstance(by, str) else tuple(place[name] for name in names)
            groups[key] += _cases(suite, part)
    if by is None:
        return _summary(groups[()], classes)
    return {key: _summary(cases, classes) for key, cases in groups.items()}


def _cases(suite: SuiteResult, thresholds: dict[str, float]) -> Iterator[_Case]:
    trials = defaultdict(list)
    for trial in suite.trials:
        if trial.attempt <= suite.rounds_of(trial.case):
            trials[trial.case].append(trial)
    return (_Case(record, trials[record.id], thresholds) for record in suite.cases)


def _summary(cases: list[_Case], classes: Classes) -> Summary:
    grades, passes, errored = [], [], 0
    for case in cases:
        if attempts := case.attempts():
            grades.append(fmean(fmean(each.grade or 0 for each in attempt) for attempt in attempts))
            passes.append(fmean(all(map(case.passes, attempt)) for attempt in attempts))
            errored += any(each.error for attempt in attempts for each in attempt)
    by_class = _classes(cases, classes) if classes else {}
    if not grades:
        return Summary(len(cases), 0, 0, None, None, None, by_class)
    return Summary(len(cases), len(grades), errored, fmean(grades), median(grades), fmean(passes), by_class)


def _classes(cases: list[_Case], classes: Classes) -> dict[str, ClassSummary]:
    spellings: dict[str, str] = {}

    def class_of(value: Any) -> str:
        return spellings.setdefault(normalized(text_of(value)), text_of(value).strip())

    # Expected values first, so that a class is spelt as the dataset has it.
    known = [(case, class_of(case.record.expected)) for case in cases if case.record.expected is not None]
    expected, predicted, right = Counter[str](), Counter[str](), Counter[str]()
    for case, truth in known:
        for trial in case.trials:
            expected[truth] += 1
            if trial.answered:
                guess = class_of(classes(trial.output) if callable(classes) else trial.output)
                predicted[guess] += 1
                right[guess] += guess == truth
    return {
        name: ClassSummary(
            right[name] / predicted[name] if predicted[name] else None,
            right[name] / expected[name] if expected[name] else None,
            2 * right[name] / (expected[name] + predicted[name]),
            expected[name],
            predicted[name],
        )
        for name in sorted(expected | predicted)
    }

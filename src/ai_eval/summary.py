"""Summarizes a run in a few figures, for scripts, notebooks and tests."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any, Literal, overload

from ai_eval.core.findings import is_below
from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Grade, Trial
from ai_eval.gate.confusions import ClassNames, ConfusionMatrix
from ai_eval.util.conversation import last_message
from ai_eval.util.errors import EvalError, Problem, choose_from
from ai_eval.util.values import text_of

Grouping = Literal["suite", "variant", "metric"]
Classes = bool | Callable[[Any], Any]
_GROUPINGS = ("suite", "variant", "metric")


@dataclass(frozen=True)
class ClassSummary:
    """How well the outputs match one class of expected values.

    `expected` and `predicted` count trials. Precision or recall is None if it would be a share of no trials.
    """

    precision: float | None
    recall: float | None
    f1: float
    expected: int
    predicted: int


@dataclass(frozen=True)
class Summary:
    """The figures for a group of cases. A case counts once in each variant, and an error is a grade of 0."""

    total: int
    scored: int
    errored: int
    mean: float | None
    median: float | None
    pass_rate: float | None
    classes: dict[str, ClassSummary]


@dataclass(frozen=True)
class _CaseTrials:
    """A case with its trials, and the thresholds of the metrics that are being summarized."""

    record: CaseRecord
    trials: list[Trial]
    thresholds: dict[str, float]

    def grades_by_trial(self) -> list[list[Grade]]:
        """Returns each trial's grades on those metrics. A trial with no such grade is left out."""
        by_trial = (
            [grade for grade in trial.scores if grade.key in self.thresholds and grade.grade is not None]
            for trial in self.trials
        )
        return [grades for grades in by_trial if grades]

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
    """Returns the whole run's figures, or a dict of them `by` suite, variant, metric or a tuple of those.

    With `classes`, each summary has precision and recall for every `expected` value and every output.
    `classes` may also be a function that takes a stored output and returns its class.
    """
    groupings = _checked_groupings(by)
    if classes and run.private:
        raise EvalError("a private run has no outputs or expected values to count classes from")
    groups: dict[Any, list[_CaseTrials]] = defaultdict(list)
    for suite in run.suites:
        for metric, thresholds in _metric_groups(suite, split="metric" in groupings).items():
            labels = {"suite": suite.name, "variant": suite.variant, "metric": metric}
            key = labels[by] if isinstance(by, str) else tuple(labels[grouping] for grouping in groupings)
            groups[key] += _cases_with_trials(suite, thresholds)
    if by is None:
        return _summarize_cases(groups[()], classes)
    return {key: _summarize_cases(cases, classes) for key, cases in groups.items()}


def _checked_groupings(by: Grouping | tuple[Grouping, ...] | None) -> tuple[Grouping, ...]:
    if by is None:
        return ()
    groupings = (by,) if isinstance(by, str) else tuple(by)
    for grouping in groupings:
        if grouping not in _GROUPINGS:
            message = f"a run can't be summarized by '{grouping}'"
            raise EvalError(Problem(message, fix=choose_from(grouping, _GROUPINGS)))
    return groupings


def _metric_groups(suite: SuiteResult, split: bool) -> dict[str | None, dict[str, float]]:
    """Returns the suite's thresholds: with `split` in one group for each metric, or else all under None."""
    if split:
        return {metric.key: {metric.key: metric.threshold} for metric in suite.metrics}
    return {None: {metric.key: metric.threshold for metric in suite.metrics}}


def _cases_with_trials(suite: SuiteResult, thresholds: dict[str, float]) -> Iterator[_CaseTrials]:
    """Yields each case with its trials, except the extra ones that it got because it looked suspect."""
    trials_by_case = defaultdict(list)
    for trial in suite.trials:
        if trial.attempt <= suite.rounds_of(trial.case):
            trials_by_case[trial.case].append(trial)
    for record in suite.cases:
        yield _CaseTrials(record, trials_by_case[record.id], thresholds)


def _summarize_cases(cases: list[_CaseTrials], classes: Classes) -> Summary:
    case_means = []
    case_pass_rates = []
    errored = 0
    for case in cases:
        by_trial = case.grades_by_trial()
        if not by_trial:
            continue
        trial_means = [fmean(grade.grade or 0 for grade in grades) for grades in by_trial]
        trial_passes = [all(map(case.passes, grades)) for grades in by_trial]
        case_means.append(fmean(trial_means))
        case_pass_rates.append(fmean(trial_passes))
        if any(grade.error for grades in by_trial for grade in grades):
            errored += 1
    return Summary(
        total=len(cases),
        scored=len(case_means),
        errored=errored,
        mean=fmean(case_means) if case_means else None,
        median=median(case_means) if case_means else None,
        pass_rate=fmean(case_pass_rates) if case_pass_rates else None,
        classes=_summarize_classes(cases, classes) if classes else {},
    )


def _answer_of(trial: Trial) -> Any:
    """Returns the last message if the trial's output is a conversation, and otherwise the output."""
    answer = last_message(trial.output) if trial.answer is None else trial.answer
    return trial.output if answer is None else answer


def _summarize_classes(cases: list[_CaseTrials], classes: Classes) -> dict[str, ClassSummary]:
    names = ClassNames()
    # The expected values are read first, so that each class is spelt as in the dataset.
    labelled = [
        (case, names.add(text_of(case.record.expected))) for case in cases if case.record.expected is not None
    ]
    matrix: ConfusionMatrix[str | None] = ConfusionMatrix()
    for case, expected_class in labelled:
        for trial in case.trials:
            chosen = None
            if trial.answered:
                chosen = names.add(text_of(classes(trial.output) if callable(classes) else _answer_of(trial)))
            matrix.add(expected_class, chosen)
    seen = {name for expected, row in matrix.rows.items() for name in (expected, *row) if name is not None}
    return {
        name: ClassSummary(
            precision=matrix.precision(name),
            recall=matrix.recall(name),
            f1=matrix.f1(name),
            expected=round(matrix.times_expected(name)),
            predicted=round(matrix.times_chosen(name)),
        )
        for name in sorted(seen)
    }

"""Describes the steps that a subject took, their grades, and whether it ended below its own peak."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Grade, Step, Trial
from ai_eval.gate.statistics import mean
from ai_eval.report.words import Name, Sentence, percent, say
from ai_eval.trial.steps import Peak, peak_of
from ai_eval.util.values import pluralize, quote_briefly

_BARS = "▁▂▃▄▅▆▇█"
_CHART_WIDTH = 40


class _GradedPath(NamedTuple):
    """A trial whose every step one metric graded."""

    trial: Trial
    grade: Grade
    peak: Peak


def _bar(score: float) -> str:
    return _BARS[round(score * (len(_BARS) - 1))]


def _sparkline(grade: Grade) -> str:
    """Returns a bar for each graded step and one for the output. A shared bar shows its best step."""
    scores = [score for score in grade.steps if score is not None]
    steps_per_bar = math.ceil(len(scores) / _CHART_WIDTH)
    bars = [
        _bar(max(scores[start : start + steps_per_bar])) for start in range(0, len(scores), steps_per_bar)
    ]
    return f"{''.join(bars)} → {_bar(grade.grade or 0)}"


def peak_summary(grade: Grade, peak: Peak) -> str:
    """Returns a line such as "▂█▄ → ▄  final 0.4, best 1 at step 2 of 3"."""
    when = "at the end" if peak.step is None else f"at step {peak.step} of {len(grade.steps)}"
    return f"{_sparkline(grade)}  final {peak.final:.3g}, best {peak.best:.3g} {when}"


def numbered_steps(trial: Trial) -> str:
    """Returns a numbered line for each step."""
    checkpoints = {checkpoint.step for checkpoint in trial.checkpoints}
    lines = enumerate(trial.steps, 1)
    return "\n".join(f"{number}. {_step_line(step, number in checkpoints)}" for number, step in lines)


def _step_line(step: Step, kept_files: bool) -> str:
    parts = []
    if step.tool is not None:
        arguments = "" if step.args is None else quote_briefly(step.args)
        parts.append(f"{step.tool}({arguments})")
    if step.result is not None:
        parts.append(f"→ {quote_briefly(step.result)}")
    if step.output is not None:
        parts.append(quote_briefly(step.output))
    if kept_files:
        parts.append("(checkpoint)")
    return " ".join(parts)


def _graded_paths(suite: SuiteResult) -> Iterator[_GradedPath]:
    """Yields each trial and metric whose steps were graded. Rechecks are left out."""
    for trial in suite.trials:
        for grade in trial.scores:
            if grade.steps and (peak := peak_of(grade)) and trial.attempt <= suite.rounds_of(trial.case):
                yield _GradedPath(trial, grade, peak)


def peak_remarks(suite: SuiteResult, case_name: Callable[[CaseRecord], Name]) -> Iterator[Sentence]:
    """Yields a remark for each metric that grades every step. Its example is the trial that lost most."""
    by_metric: dict[str, list[_GradedPath]] = defaultdict(list)
    for path in _graded_paths(suite):
        by_metric[path.grade.key].append(path)
    for key, paths in by_metric.items():
        final = percent(mean([path.peak.final for path in paths]))
        best = percent(mean([path.peak.best for path in paths]))
        lost = sum(path.peak.was_lost for path in paths)
        how_many = f"{lost:,} of {pluralize(len(paths), 'trial')}" if lost else "No trial"
        whose = "their" if lost > 1 else "its"
        example = max(paths, key=lambda path: path.peak.best - path.peak.final)
        example_case = next(case for case in suite.cases if case.id == example.trial.case)
        yield say(
            f"{{}} in {{}} is {final} at the end and {best} at best. {how_many} ended below {whose} own "
            f"peak. {{}}: {peak_summary(example.grade, example.peak)}.",
            key,
            suite.title,
            case_name(example_case),
        )


def best_steps(run: Run) -> bytes:
    """Returns JSON Lines with the best step's output, for each trial and metric whose steps were graded."""
    rows = (
        {
            "suite": suite.name,
            "variant": suite.variant,
            "case": trial.case,
            "attempt": trial.attempt,
            "metric": grade.key,
            "step": peak.step,
            "best": peak.best,
            "final": peak.final,
            "output": peak.output_of(trial),
        }
        for suite in run.suites
        for trial, grade, peak in _graded_paths(suite)
    )
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()

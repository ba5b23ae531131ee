"""How a subject got to its output: its steps, their grades, and whether it ended below its own peak."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator

from ai_eval.core.results import CaseRecord, Grade, Step, SuiteResult, Trial
from ai_eval.core.run import Run
from ai_eval.gate.statistics import mean
from ai_eval.report.words import Name, Sentence, percent, say
from ai_eval.trial.steps import Peak, peak_of
from ai_eval.util.values import pluralize, quote_briefly

_BARS = "▁▂▃▄▅▆▇█"
_CHART_WIDTH = 40


def chart(grade: Grade) -> str:
    """A bar for each graded step, and one for the final output. Where steps share a bar, the best shows."""
    grades = [each for each in grade.steps if each is not None]
    size = -(-len(grades) // _CHART_WIDTH)
    bars = [max(grades[start : start + size]) for start in range(0, len(grades), size)]
    *steps, final = (_BARS[round(each * (len(_BARS) - 1))] for each in (*bars, grade.grade or 0))
    return f"{''.join(steps)} → {final}"


def summary(grade: Grade, peak: Peak) -> str:
    when = "at the end" if peak.step is None else f"at step {peak.step} of {len(grade.steps)}"
    return f"{chart(grade)}  final {peak.final:.3g}, best {peak.best:.3g} {when}"


def listing(steps: tuple[Step, ...]) -> str:
    def line(step: Step) -> str:
        call = (
            ""
            if step.tool is None
            else f"{step.tool}({'' if step.args is None else quote_briefly(step.args)})"
        )
        result = "" if step.result is None else f"→ {quote_briefly(step.result)}"
        return " ".join(
            filter(None, (call, result, "" if step.output is None else quote_briefly(step.output)))
        )

    return "\n".join(f"{number}. {line(step)}" for number, step in enumerate(steps, 1))


def _peaks(suite: SuiteResult) -> Iterator[tuple[Trial, Grade, Peak]]:
    for trial in suite.trials:
        for grade in trial.scores:
            if grade.steps and (peak := peak_of(grade)) and trial.attempt <= suite.rounds_of(trial.case):
                yield trial, grade, peak


def peak_remarks(suite: SuiteResult, case_name: Callable[[CaseRecord], Name]) -> Iterator[Sentence]:
    """For each metric that grades every step, with the trial that lost the most as the example."""
    by_metric: dict[str, list[tuple[Trial, Grade, Peak]]] = defaultdict(list)
    for each in _peaks(suite):
        by_metric[each[1].key].append(each)
    for key, found in by_metric.items():
        peaks = [peak for _, _, peak in found]
        trial, grade, worst = max(found, key=lambda each: each[2].best - each[2].final)
        final, best = (percent(mean([getattr(peak, part) for peak in peaks])) for part in ("final", "best"))
        lost = sum(peak.was_lost for peak in peaks)
        told = f"{lost:,} of {pluralize(len(peaks), 'trial')}" if lost else "No trial"
        yield say(
            f"{{}} in {{}} is {final} at the end and {best} at best. {told} ended below its own peak. "
            f"{{}}: {summary(grade, worst)}.",
            key,
            suite.title,
            case_name(next(case for case in suite.cases if case.id == trial.case)),
        )


def best_steps(run: Run) -> bytes:
    """JSON Lines: for each trial and metric whose steps were graded, the output of the best one."""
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
        for trial, grade, peak in _peaks(suite)
    )
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()

"""Has a suite's pairwise judge compare each variant's outputs with the first variant's."""

from typing import Any

from ai_eval.core.results import SuiteResult
from ai_eval.engine.trial import SuiteRunner
from ai_eval.gate.variants import families
from ai_eval.runner.observer import FinishedTrial
from ai_eval.runner.scheduler import Scheduler
from ai_eval.util.values import text_of


def judge_pairs(scheduler: Scheduler) -> bool:
    """Adds the judgements that the run lacks. Returns False if the run was cut off first."""
    run = scheduler.run
    if run.private or run.selection.shard:
        return True
    positions = {suite.identity: index for index, suite in enumerate(run.suites)}
    jobs = {}
    for first, *others in families(run.suites):
        for suite in others:
            if suite.pairwise and (pairs := _unjudged_pairs(suite, first)):
                jobs[positions[suite.identity]] = pairs
    if not jobs:
        return True

    def keep(judgements: list[FinishedTrial]) -> None:
        for index, judgement in judgements:
            run.suites[index].preferences.append(judgement)

    finished = scheduler.run_batch(jobs, SuiteRunner.preference, keep)
    for index in jobs:
        run.suites[index].preferences.sort(key=lambda judgement: judgement.case)
    return finished


def _unjudged_pairs(suite: SuiteResult, first: SuiteResult) -> list[tuple[str, tuple[Any, Any]]]:
    """Returns each case that both variants answered and that has no judgement yet, with both outputs."""
    outputs = _first_outputs(suite)
    first_outputs = _first_outputs(first)
    judged = {judgement.case for judgement in suite.preferences}
    return [
        (case, (output, first_outputs[case]))
        for case, output in outputs.items()
        if case in first_outputs and case not in judged
    ]


def _first_outputs(suite: SuiteResult) -> dict[str, Any]:
    """Returns each case's output at its first attempt, followed by any changes to its workdir."""
    return {
        trial.case: trial.image_at()
        or (f"{text_of(trial.output)}\n\n{trial.work.diff}" if trial.work else trial.output)
        for trial in suite.trials
        if trial.attempt == 1 and trial.answered
    }

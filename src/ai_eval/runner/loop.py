"""The loop from planned suites to a verdict: make trials, assess them, and make more where in doubt."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from ai_eval.core.run import Run
from ai_eval.gate.rechecks import TrialsNeeded
from ai_eval.gate.request_changes import note_request_changes
from ai_eval.gate.verdict import Gate
from ai_eval.integrity.sealing import seal
from ai_eval.recording.modes import RecordingMode
from ai_eval.runner.endpoint_check import reopen_if_endpoints_work
from ai_eval.runner.observer import Observer
from ai_eval.runner.pairwise import judge_pairs
from ai_eval.runner.plan import RunPlan
from ai_eval.runner.regrading import regrade_baseline
from ai_eval.runner.scheduler import Scheduler

BaseTrials = Callable[[Mapping[int, Mapping[str, int]], Scheduler], bool]
"""Gives cases a number of trials on the base, for each suite's position. False means it was cut off."""


def complete(
    run: Run,
    get_plan: Callable[[], RunPlan],
    gate: Gate,
    mode: RecordingMode,
    observers: Sequence[Observer],
    stop: threading.Event,
    make_base_trials: BaseTrials | None = None,
) -> None:
    """Makes the trials that the run lacks and those that the gate asks for, and gives it its verdict.

    The run may be new, resumed, or joined from shards; `get_plan` is called only if a trial is needed.
    If `stop` is set or the budget runs out, the run ends unfinished, with the trials that it has.
    """
    started = time.monotonic() - run.seconds
    is_resumed = not run.finished
    run.finished = False
    run.verdict = "error"
    run.stopped = ""
    run.baseline = gate.against
    if mode.answers != "live":
        run.answers = mode.answers
    for observer in observers:
        observer.began(run)
    with closing(Scheduler(run, get_plan, mode, observers, stop, is_resumed)) as scheduler:
        make_trials_until_settled(run, gate, scheduler, mode, make_base_trials)
        while reopen_if_endpoints_work(scheduler):
            make_trials_until_settled(run, gate, scheduler, mode, make_base_trials)
    scheduler.mask_late_secrets()
    scheduler.note_unmetered_subjects()
    note_request_changes(run, gate.baseline_suites)
    run.seconds = round(time.monotonic() - started, 3)
    seal(run)
    for observer in observers:
        observer.ended(run)
    mode.finish(run)


def make_trials_until_settled(
    run: Run,
    gate: Gate,
    scheduler: Scheduler,
    mode: RecordingMode,
    make_base_trials: BaseTrials | None = None,
) -> None:
    """Makes the planned trials, and then further ones for as long as the gate is in doubt."""
    planned = {index: TrialsNeeded(suite.rounds) for index, suite in enumerate(run.suites)}
    run.finished = scheduler.make_trials(planned, rechecking=False)

    # A case that was answered wholly from recordings gets its further attempts at no cost.
    for suite in run.suites:
        suite.replayed |= mode.free_attempts(suite)
    if run.finished and any(suite.replayed for suite in run.suites):
        run.finished = scheduler.make_trials(planned, rechecking=False)

    if run.finished:
        run.finished = regrade_baseline(gate.baseline_suites, scheduler)
    while True:
        assessment = gate.assessment_of(run)
        assessment.apply_to(run)
        if assessment.trials_needed:
            run.finished = scheduler.make_trials(assessment.trials_needed, rechecking=True)
        elif assessment.base_trials_needed and make_base_trials:
            run.finished = make_base_trials(assessment.base_trials_needed, scheduler)
        else:
            break
    if run.finished and not judge_pairs(scheduler):
        run.finished = False
        gate.assessment_of(run).apply_to(run)

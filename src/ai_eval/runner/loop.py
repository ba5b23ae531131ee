"""The one path from planned suites to a verdict. The command line, the Action and the library all take it."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import UTC, datetime

from msgspec.structs import replace

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run, Selection, new_run_id
from ai_eval.gate.suite import TrialsNeeded
from ai_eval.gate.verdict import Gate
from ai_eval.integrity.sealing import seal
from ai_eval.planning.selection import shard_of
from ai_eval.recording.modes import RecordingMode
from ai_eval.runner.scheduler import Observer, RunPlan, Scheduler


def new_run(execution: RunPlan, selection: Selection) -> Run:
    """A run with its cases and metrics, and no trials yet."""
    suites = shard_of(execution.suites, *selection.shard) if selection.shard else execution.suites
    controls = any(case.control for suite in execution.suites for case in suite.cases[:1])
    return Run(
        format=1,
        id=new_run_id(),
        verdict=None,
        started=datetime.now(UTC),
        selection=selection,
        plan_digest=execution.digest,
        gate=execution.settings.gate,
        report=execution.settings.report,
        fail=execution.settings.fail,
        controls=controls,
        suites=[
            SuiteResult(
                name=suite.name,
                variant=suite.variant,
                regressed=[],
                # Of controls, a metric is how often its evaluator was right, and it has to be every time.
                metrics=[
                    replace(each, threshold=1.0 if controls else each.threshold) for each in suite.metrics
                ],
                cases=[case.record for case in suite.cases],
                trials=[],
                repeats=suite.repeats,
                rounds=suite.repeats,
                module=suite.module,
                line=suite.line,
                gate=suite.gate,
                subject_digest=suite.subject_digest,
                pairwise=suite.pairwise is not None,
            )
            for suite in suites
        ],
    )


def complete(
    run: Run,
    gate: Gate,
    execution: Callable[[], RunPlan],
    observers: Sequence[Observer] = (),
    stop: threading.Event | None = None,
    source: RecordingMode | None = None,
) -> Run:
    """Make the trials that the run lacks and those that the gate asks for, and give it its verdict.

    The run may be new, resumed, or joined from shards; `execution` is called only if a trial is needed.
    If `stop` is set or the budget runs out, the run ends unfinished, with the trials that it has.
    """
    source = source or RecordingMode()
    clock = time.monotonic() - run.seconds
    batches = Scheduler(run, execution, source, observers, stop or threading.Event())
    run.finished, run.verdict, run.stopped = False, "error", ""
    run.baseline = gate.against
    run.answers = run.answers if source.answers == "live" else source.answers
    for observer in observers:
        observer.began(run)
    with closing(batches):
        _make_trials(run, gate, batches, source)
    batches.note_unmetered()
    run.seconds = round(time.monotonic() - clock, 3)
    seal(run)
    for observer in observers:
        observer.ended(run)
    source.finish(run)
    return run


def _make_trials(run: Run, gate: Gate, batches: Scheduler, source: RecordingMode) -> None:
    wanted = {index: TrialsNeeded(suite.rounds) for index, suite in enumerate(run.suites)}
    run.finished = batches.make(wanted, rechecking=False)
    for suite in run.suites:
        suite.replayed |= source.free_attempts(suite)
    if run.finished and any(suite.replayed for suite in run.suites):
        run.finished = batches.make(wanted, rechecking=False)
    run.finished = run.finished and batches.regrade_baseline(gate)
    while wanted := gate.assess(run):
        run.finished = batches.make(wanted, rechecking=True)
    if run.finished and not batches.judge_pairs():
        run.finished = False
        gate.assess(run)

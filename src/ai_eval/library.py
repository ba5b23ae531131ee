"""Evals from Python: a script, a notebook or pytest. Nothing is printed, and nothing is written."""

import os
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ai_eval.core.run import Run, Selection
from ai_eval.core.suite import Place, Suite
from ai_eval.engine import threads
from ai_eval.engine.loops import LoopHost
from ai_eval.engine.originals import Originals
from ai_eval.gate.verdict import Gate
from ai_eval.loading.project import Project, open_project
from ai_eval.loading.schema import validate
from ai_eval.planning.context import Overrides, PlanningContext
from ai_eval.planning.planner import Planner
from ai_eval.recording.cassette import Cassette
from ai_eval.recording.modes import Record, RecordingMode, Replay, Reuse
from ai_eval.runner import loop
from ai_eval.runner.regrading import check_regradable, start_regrade
from ai_eval.runner.scheduler import RunPlan
from ai_eval.util.errors import EvalError
from ai_eval.util.values import quote_briefly, to_json

Suites = Suite[Any, Any] | Iterable[Suite[Any, Any]]
Baseline = Run | str | os.PathLike[str] | None


def run(
    suites: Suites,
    *,
    repeats: int | None = None,
    baseline: Baseline = None,
    concurrency: int | None = None,
    threshold: float | None = None,
    record: bool | Cassette = False,
    replay: bool | Cassette = False,
    reuse: bool | Cassette = False,
    controls: bool = False,
) -> Run:
    """Run one suite or several, against `baseline` (a run, or its file) if given.

    A failing eval is a `Run` whose verdict says so. `EvalError` means that the run could not start.
    `record` and `replay` use the cassette beside each suite's file, and `reuse` the baseline's replies,
    unless they are given a cassette. `controls` runs the suites' controls in place of their subjects.
    """
    request = _Request(suites, repeats, baseline, concurrency, threshold, record, replay, reuse, controls)
    return request.evaluate()


def regrade(
    source: Run | str | os.PathLike[str],
    suites: Suites,
    *,
    baseline: Baseline = None,
    concurrency: int | None = None,
) -> Run:
    """A new run, of the outputs of `source` (a run, or its file) under these suites' evaluators."""
    stored = source if isinstance(source, Run) else Run.load(source)
    check_regradable(stored)
    return _Request(suites, baseline=baseline, concurrency=concurrency, stored=stored).evaluate()


async def arun(
    suites: Suites,
    *,
    repeats: int | None = None,
    baseline: Baseline = None,
    concurrency: int | None = None,
    threshold: float | None = None,
    record: bool | Cassette = False,
    replay: bool | Cassette = False,
    reuse: bool | Cassette = False,
    controls: bool = False,
) -> Run:
    """`run`, with async tasks and evaluators on the caller's event loop."""
    import asyncio

    request = _Request(suites, repeats, baseline, concurrency, threshold, record, replay, reuse, controls)
    host, stop, context = LoopHost(asyncio.get_running_loop()), threading.Event(), copy_context()
    future: Future[Run] = Future()
    threads.start(lambda: threads.settle(future, lambda: context.run(request.evaluate, host, stop)))
    try:
        return await asyncio.wrap_future(future)
    finally:
        stop.set()


@dataclass(frozen=True)
class PlannedTrial:
    """A trial that `run` would make."""

    suite: str
    variant: str | None
    case: str
    attempt: int
    input: Any
    params: dict[str, Any]


def plan(suites: Suites, *, repeats: int | None = None) -> list[PlannedTrial]:
    """Validate the suites and list their trials, without running any. Raises `EvalError`."""
    return [
        PlannedTrial(suite.name, suite.variant, case.record.id, attempt, case.case.input, dict(case.params))
        for suite in _Request(suites, repeats).prepare(_project(), live=False).suites
        for case in suite.cases
        for attempt in range(1, suite.repeats + 1)
    ]


@dataclass(frozen=True)
class _Request:
    suites: Suites
    repeats: int | None = None
    baseline: Baseline = None
    concurrency: int | None = None
    threshold: float | None = None
    record: bool | Cassette = False
    replay: bool | Cassette = False
    reuse: bool | Cassette = False
    controls: bool = False
    stored: Run | None = None

    def evaluate(self, host: LoopHost | None = None, stop: threading.Event | None = None) -> Run:
        project, given = _project(), self.baseline
        baseline = given if given is None or isinstance(given, Run) else Run.load(given)
        if self.controls and (baseline or self.record):
            raise EvalError("`controls` takes no `baseline` and no `record`")
        source = self._source(project, baseline)
        execution = self.prepare(project, host)
        if self.stored:
            run, execution = start_regrade(self.stored, execution)
        else:
            run = loop.new_run(execution, Selection())
        vars(run)["_originals"] = execution.originals
        gate = Gate(baseline, execution.settings.gate.recheck and not self.replay and not self.stored)
        return loop.complete(run, gate, lambda: execution, stop=stop, source=source)

    def _source(self, project: Project, baseline: Run | None) -> RecordingMode:
        asked = [each for each in (self.record, self.replay, self.reuse) if each]
        if len(asked) > 1:
            raise EvalError("`record`, `replay` and `reuse` exclude each other")
        given = asked[0] if asked and isinstance(asked[0], Cassette) else None
        if self.record:
            return Record(project.root, given)
        if self.replay or given:
            return Replay(project.root, given, strict=bool(self.replay), baseline=baseline)
        if self.reuse and not baseline:
            raise EvalError("`reuse` needs a `baseline` to take replies from")
        return Reuse(baseline) if self.reuse and baseline else RecordingMode()

    def prepare(self, project: Project, host: LoopHost | None = None, live: bool = True) -> RunPlan:
        _check_arguments("suite", name="run", threshold=self.threshold, repeats=self.repeats)
        _check_arguments("config", concurrency=self.concurrency)
        project, suites = project.with_settings(concurrency=self.concurrency), self.suites
        overrides = Overrides(
            self.threshold,
            self.repeats,
            replay=bool(self.replay),
            controls=self.controls,
            regrade=bool(self.stored),
        )
        mask = project.masker(os.environ)
        planner = Planner(PlanningContext(project, os.environ, mask, overrides, live, host=host))
        for suite in suites if isinstance(suites, Iterable) and not isinstance(suites, str) else [suites]:
            if not isinstance(suite, Suite):
                raise EvalError(f"{quote_briefly(suite)} is not a Suite")
            planner.add(suite)
        if not (planned := planner.finish()):
            raise EvalError("there is no suite to run")
        originals = Originals(mask)
        for case in (case for each in planned for case in each.cases):
            originals.keep(case.record, input=case.case.input, expected=case.case.expected)
        return RunPlan(planned, project.settings, mask, host=host, originals=originals)


def _project() -> Project:
    return open_project(Path.cwd(), os.environ)


def _check_arguments(schema: str, **arguments: Any) -> None:
    given = {name: to_json(value) for name, value in arguments.items() if value is not None}
    validate(given, schema, lambda _: Place())

"""Evals from Python: a script, a notebook or pytest. Nothing is printed, and nothing is written."""

import asyncio
import os
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ai_eval import pipeline
from ai_eval.core.errors import EvalError
from ai_eval.core.run import Run, Selection
from ai_eval.core.suite import Place, Suite
from ai_eval.core.values import brief, to_json
from ai_eval.engine import threads
from ai_eval.engine.loops import Host
from ai_eval.gate.verdict import Gate
from ai_eval.loading.project import open_project
from ai_eval.loading.schema import validate
from ai_eval.planning.context import Overrides, PlanningContext
from ai_eval.planning.planner import Planner

Suites = Suite[Any, Any] | Iterable[Suite[Any, Any]]
Baseline = Run | str | os.PathLike[str] | None


def run(
    suites: Suites,
    *,
    repeats: int | None = None,
    baseline: Baseline = None,
    concurrency: int | None = None,
    threshold: float | None = None,
) -> Run:
    """Run one suite or several, against `baseline` (a run, or its file) if given.

    A failing eval is a `Run` whose verdict says so. `EvalError` means that the run could not start.
    """
    return _evaluate(suites, Overrides(threshold, repeats), baseline, concurrency)


async def arun(
    suites: Suites,
    *,
    repeats: int | None = None,
    baseline: Baseline = None,
    concurrency: int | None = None,
    threshold: float | None = None,
) -> Run:
    """`run`, with async tasks and evaluators on the caller's event loop."""
    host, stop, context = Host(asyncio.get_running_loop()), threading.Event(), copy_context()
    future: Future[Run] = Future()

    def evaluate() -> Run:
        return context.run(
            _evaluate, suites, Overrides(threshold, repeats), baseline, concurrency, host, stop
        )

    threads.start(lambda: threads.settle(future, evaluate))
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
        for suite in _prepare(suites, Overrides(repeats=repeats), live=False).suites
        for case in suite.cases
        for attempt in range(1, suite.repeats + 1)
    ]


def _evaluate(
    suites: Suites,
    overrides: Overrides,
    baseline: Baseline,
    concurrency: int | None,
    host: Host | None = None,
    stop: threading.Event | None = None,
) -> Run:
    execution = _prepare(suites, overrides, concurrency, host)
    recorded = baseline if baseline is None or isinstance(baseline, Run) else Run.load(baseline)
    gate = Gate(recorded, execution.settings.gate.recheck)
    return pipeline.complete(pipeline.new_run(execution, Selection()), gate, lambda: execution, stop=stop)


def _prepare(
    suites: Suites,
    overrides: Overrides,
    concurrency: int | None = None,
    host: Host | None = None,
    live: bool = True,
) -> pipeline.Execution:
    _check_arguments("suite", name="run", threshold=overrides.threshold, repeats=overrides.repeats)
    _check_arguments("config", concurrency=concurrency)
    project = open_project(Path.cwd(), os.environ).with_concurrency(concurrency)
    context = PlanningContext(project, os.environ, project.masker(os.environ), overrides, live, host=host)
    planner = Planner(context)
    for suite in suites if isinstance(suites, Iterable) and not isinstance(suites, str) else [suites]:
        if not isinstance(suite, Suite):
            raise EvalError(f"{brief(suite)} is not a Suite")
        planner.add(suite)
    if not (planned := planner.finish()):
        raise EvalError("there is no suite to run")
    return pipeline.Execution(planned, project.settings, context.mask, host=host)


def _check_arguments(schema: str, **arguments: Any) -> None:
    given = {name: to_json(value) for name, value in arguments.items() if value is not None}
    validate(given, schema, lambda _: Place())

"""Evals from Python: a script, a notebook or pytest. Nothing is printed, and nothing is written."""

import os
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Any

from ai_eval.core.run import Run
from ai_eval.core.suite import Place, Suite
from ai_eval.engine import threads
from ai_eval.engine.loops import LoopHost
from ai_eval.loading.schema import validate
from ai_eval.recording.cassette import Cassette
from ai_eval.runner.preview import preview
from ai_eval.runner.request import RunRequest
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
    request = _request(
        suites,
        repeats=repeats,
        baseline=baseline,
        concurrency=concurrency,
        threshold=threshold,
        controls=controls,
    )
    request = _with_recording(request, record=record, replay=replay, reuse=reuse)
    return _execute(request)


def regrade(
    source: Run | str | os.PathLike[str],
    suites: Suites,
    *,
    baseline: Baseline = None,
    concurrency: int | None = None,
) -> Run:
    """Grade the outputs of `source` (a run, or its file) with these suites' evaluators, as a new run."""
    request = _request(suites, baseline=baseline, concurrency=concurrency)
    return _execute(replace(request, regrade=_as_run(source)))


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
    """Do what `run` does, with async tasks and evaluators on the caller's event loop."""
    import asyncio

    request = _request(
        suites,
        repeats=repeats,
        baseline=baseline,
        concurrency=concurrency,
        threshold=threshold,
        controls=controls,
    )
    request = _with_recording(request, record=record, replay=replay, reuse=reuse)
    request = replace(request, host=LoopHost(asyncio.get_running_loop()))
    stop = threading.Event()
    context = copy_context()
    future: Future[Run] = Future()
    threads.start(lambda: threads.settle(future, lambda: context.run(_execute, request, stop)))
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
        for suite in preview(_request(suites, repeats=repeats)).suites
        for case in suite.cases
        for attempt in range(1, suite.repeats + 1)
    ]


def _execute(request: RunRequest, stop: threading.Event | None = None) -> Run:
    from ai_eval.runner.entry import prepare_run  # Every module imports this file, also under --check.

    with prepare_run(request) as prepared:
        return prepared.complete(stop=stop)


def _request(
    suites: Suites,
    *,
    repeats: int | None = None,
    baseline: Baseline = None,
    concurrency: int | None = None,
    threshold: float | None = None,
    controls: bool = False,
) -> RunRequest:
    """Checks the arguments, and returns them as a request."""
    _check_arguments("suite", name="run", threshold=threshold, repeats=repeats)
    _check_arguments("config", concurrency=concurrency)
    return RunRequest(
        suites=_as_list(suites),
        repeats=repeats,
        baseline=None if baseline is None else _as_run(baseline),
        settings={"concurrency": concurrency},
        threshold=threshold,
        controls=controls,
        keep_originals=True,
    )


def _with_recording(
    request: RunRequest, *, record: bool | Cassette, replay: bool | Cassette, reuse: bool | Cassette
) -> RunRequest:
    """Checks the three arguments on recorded answers, and adds them to the request."""
    if request.controls and (request.baseline or record):
        raise EvalError("`controls` takes no `baseline` and no `record`")
    chosen = [argument for argument in (record, replay, reuse) if argument]
    if len(chosen) > 1:
        raise EvalError("`record`, `replay` and `reuse` exclude each other")
    cassette = chosen[0] if chosen and isinstance(chosen[0], Cassette) else None
    if reuse and not cassette and not request.baseline:
        raise EvalError("`reuse` needs a `baseline` to take replies from")
    return replace(request, record=bool(record), replay=bool(replay), reuse=bool(reuse), cassette=cassette)


def _as_run(run_or_file: Run | str | os.PathLike[str]) -> Run:
    return run_or_file if isinstance(run_or_file, Run) else Run.load(run_or_file)


def _as_list(suites: Suites) -> list[Suite[Any, Any]]:
    items = suites if isinstance(suites, Iterable) and not isinstance(suites, str) else [suites]
    checked = []
    for item in items:
        if not isinstance(item, Suite):
            raise EvalError(f"{quote_briefly(item)} is not a Suite")
        checked.append(item)
    return checked


def _check_arguments(schema: str, **arguments: Any) -> None:
    """Holds arguments to the limits that the same names have in a module or in the config."""
    values = {name: to_json(value) for name, value in arguments.items() if value is not None}
    validate(values, schema, lambda _: Place())

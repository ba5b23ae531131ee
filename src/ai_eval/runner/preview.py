"""Shows what a request would run. `--check` needs only this, and so loads neither the engine nor the gate."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from ai_eval.planning.selection import shard_of
from ai_eval.runner.request import RunRequest
from ai_eval.runner.session import Session, ignore_warning, requested_modules
from ai_eval.trial.plan import PlannedSuite


class RunPreview(Struct, frozen=True):
    """The modules that a request would load, and the suites that it would run."""

    modules: list[Path]
    suites: list[PlannedSuite]


def preview(request: RunRequest, warn: Callable[[str], None] = ignore_warning) -> RunPreview:
    """Validates and plans the request's suites. It needs no key, and calls no model."""
    with Session(request, warn, live=False) as session:
        modules = requested_modules(session.project, request) if request.suites is None else []
        suites = session.plan(request.selection, lambda: modules).suites
    return RunPreview(modules, shard_of(suites, *request.shard) if request.shard else suites)

"""A stored suite's way from text to a plan. It is a module's way, with the ways out of the process shut."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from ai_eval.core.settings import Settings
from ai_eval.core.suite import Place, Suite
from ai_eval.loading.code import Siblings
from ai_eval.loading.document import read_document
from ai_eval.loading.modules import load_module
from ai_eval.loading.project import Project
from ai_eval.models.catalog import StoredEndpoints
from ai_eval.planning.context import Overrides, PlanningContext
from ai_eval.planning.planner import Planner
from ai_eval.runner.scheduler import RunPlan
from ai_eval.server.confinement import check_confined
from ai_eval.store.database import Store
from ai_eval.store.endpoints import stored_endpoints
from ai_eval.store.suites import Launch, StoredSuite, Suites
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.secrets import Masker

_ANY_NAME = StoredEndpoints(lambda name: ("http://stored.invalid", ""), only=True)


class _NoSiblings(Siblings):
    def enter(self, folder: Path) -> None:
        """Nothing is imported, so the folder stays off the import path."""


def import_suite(store: Store, settings: Settings, file_name: str, text: str) -> StoredSuite:
    """Check it as `--check` would, and store it in place of any of its name. Endpoints may come later."""
    file_name, mask = _safe_name(file_name), Masker({})
    with _loaded(file_name, text, settings) as (project, suite, module):
        named = any("endpoint" in part for part in (module, suite.matrix or {}, suite.params or {}))
        overrides = Overrides(endpoint=None if named else "chosen-later")
        planner = Planner(PlanningContext(project, {}, mask, overrides, live=False, stored=_ANY_NAME))
        planner.add(suite)
        planned = planner.finish()
    model, endpoint = (
        None if key in (suite.matrix or {}) else module.get(key) for key in ("model", "endpoint")
    )
    first = planned[0]
    listed = StoredSuite(
        first.name, len(first.cases), len(planned), model and mask(model), endpoint, file_name
    )
    Suites(store).put(listed, text)
    return listed


def plan_launch(
    launch: Launch, source: tuple[str, str], folder: Path, settings: Settings, environ: Mapping[str, str]
) -> RunPlan:
    mask = Masker(environ)
    overrides = Overrides(repeats=launch.repeats, model=launch.model, endpoint=launch.endpoint)
    stored = stored_endpoints(folder, environ, mask, only=True)
    with _loaded(*source, settings) as (project, suite, _):
        planner = Planner(PlanningContext(project, {}, mask, overrides, stored=stored))
        planner.add(suite)
        return RunPlan(planner.finish(), project.settings, mask)


@contextmanager
def _loaded(
    file_name: str, text: str, settings: Settings
) -> Iterator[tuple[Project, Suite[Any, Any], dict[str, Any]]]:
    """In an empty project of its own, which has the config's numbers but not its code or endpoints."""
    with TemporaryDirectory() as folder:
        project = Project(Path(folder), replace(settings, endpoints={}, methods={}), lambda key: Place())
        path = project.root / file_name
        path.write_bytes(text.encode())
        document = read_document(path, file_name)
        check_confined(document, file_name)
        (suite,) = load_module(path, project, _NoSiblings())
        yield project, suite, document.value


def _safe_name(file_name: str) -> str:
    name = re.sub(r"[^\w.-]", "_", re.split(r"[/\\]", file_name)[-1], flags=re.ASCII)[-100:]
    if Path(name).suffix.lower() not in (".yaml", ".yml", ".toml", ".json"):
        fix = "Give a .yaml, .toml or .json file. A Python module runs from its project."
        raise EvalError(Problem("a stored suite must be a data module", name, fix=fix))
    return name

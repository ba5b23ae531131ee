"""Turns a stored suite into a request. It loads as a module does, but can reach no code, file or variable."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from ai_eval.core.settings import Settings
from ai_eval.core.suite import Place, Suite
from ai_eval.loading.document import read_document
from ai_eval.loading.modules import load_module
from ai_eval.loading.project import Project
from ai_eval.models.catalog import StoredEndpoints
from ai_eval.patches.import_path import Siblings
from ai_eval.runner.preview import preview
from ai_eval.runner.request import Confinement, RunRequest
from ai_eval.server.confinement import check_confined
from ai_eval.server.errors import ConflictError
from ai_eval.store.database import Store
from ai_eval.store.suites import Launch, StoredSuite, StoredSuites
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.secrets import Masker

# An import accepts any endpoint's name, since the endpoint may be stored later.
_ANY_NAME = StoredEndpoints(lambda name: ("http://stored.invalid", ""), only=True)


class _NoSiblings(Siblings):
    def enter(self, folder: Path) -> None:
        """Nothing is imported, so the folder stays off the import path."""


def import_suite(
    store: Store, settings: Settings, file_name: str, text: str, may_replace: str | None = None
) -> StoredSuite:
    """Checks the suite as `--check` would, and stores it in place of any suite of its name.

    If `may_replace` is given, any other name that is in use is refused.
    """
    file_name = _safe_name(file_name)
    mask = Masker({})
    with _loaded(file_name, text, settings) as (project, suite, module):
        names_endpoint = any("endpoint" in part for part in (module, suite.matrix or {}, suite.params or {}))
        request = RunRequest(
            suites=[suite],
            confinement=Confinement(project, mask, _ANY_NAME),
            endpoint=None if names_endpoint else "chosen-later",
        )
        variants = preview(request).suites
    matrix = suite.matrix or {}
    model = None if "model" in matrix else module.get("model")
    stored = StoredSuite(
        name=variants[0].name,
        cases=len(variants[0].cases),
        variants=len(variants),
        model=mask(model) if model else model,
        endpoint=None if "endpoint" in matrix else module.get("endpoint"),
        file_name=file_name,
    )
    if may_replace not in (None, stored.name) and StoredSuites(store).source(stored.name):
        fix = "Give this one another `name`, or press Edit beside the stored one."
        raise ConflictError(Problem(f"a suite named '{stored.name}' is stored already", fix=fix))
    StoredSuites(store).put(stored, text)
    return stored


@lru_cache(2)
def parsed(source: tuple[str, str]) -> dict[str, Any]:
    """Returns the values in a stored suite's text. They are shared, so they must not be changed."""
    file_name, text = source
    with TemporaryDirectory() as folder:
        path = Path(folder, file_name)
        path.write_bytes(text.encode())
        module: dict[str, Any] = read_document(path, file_name).value
    return module


def named_in(module: dict[str, Any], key: str) -> list[str]:
    """Returns the subject's own values of `model` or `endpoint`, wherever in the suite they are set."""
    if axis := module.get("matrix", {}).get(key):
        for_suite = list(axis.values() if isinstance(axis, dict) else axis)
    else:
        for_suite = [module.get("params", {}).get(key, module.get(key))]
    for_cases = [case.get("params", {}).get(key) for case in module.get("cases", ())]
    return list(dict.fromkeys(str(name) for name in (*for_suite, *for_cases) if name))


@contextmanager
def launch_request(
    launch: Launch, source: tuple[str, str], settings: Settings, mask: Masker, endpoints: StoredEndpoints
) -> Iterator[RunRequest]:
    """Yields the request that runs a stored suite. Its files exist only inside the `with` block."""
    with _loaded(*source, settings) as (project, suite, _):
        yield RunRequest(
            suites=[suite],
            confinement=Confinement(project, mask, endpoints),
            repeats=launch.repeats,
            model=launch.model,
            endpoint=launch.endpoint,
        )


@contextmanager
def _loaded(
    file_name: str, text: str, settings: Settings
) -> Iterator[tuple[Project, Suite[Any, Any], dict[str, Any]]]:
    """Loads the suite in an empty project, which has the config's numbers but not its code or endpoints.

    Yields that project, the suite, and the module's parsed text.
    """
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

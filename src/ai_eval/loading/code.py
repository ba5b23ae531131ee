"""Imports the project's code, and turns whatever it raises into a problem with a file and a line."""

import importlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from ai_eval.core.suite import Case, Place, Suite
from ai_eval.engine.failures import describe, user_frames
from ai_eval.loading.project import Project
from ai_eval.patches.import_path import register_module
from ai_eval.util.errors import EvalError, Problem, did_you_mean
from ai_eval.util.values import digest


@contextmanager
def user_code(project: Project, place: Place, doing: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise
    except EvalError as error:
        raise EvalError(*(each.at(place) for each in error.problems)) from None
    except BaseException as error:
        raise EvalError(_problem(error, project, place, doing)) from None


def _problem(error: BaseException, project: Project, place: Place, doing: str) -> Problem:
    found = [Place(frame.filename, frame.lineno) for frame in user_frames(error)]
    cause = describe(error)
    if isinstance(error, SyntaxError) and error.filename:
        found.append(Place(error.filename, error.lineno))
        cause = f"SyntaxError: {error.msg}"
    trail = [Place(project.shown(file), line) for file, line in found if file and "site-packages" not in file]
    own = [each for each in trail if each.file == place.file]
    here = own[-1] if own else place
    if trail and trail[-1] != here:
        cause += f" (at {trail[-1].file}:{trail[-1].line})"
    return Problem(f"{doing}: {cause.rstrip('.')}", *here, _likely_fix(error))


def _likely_fix(error: BaseException) -> str | None:
    if isinstance(error, ModuleNotFoundError):
        return "Install it in this environment, or add its folder to `pythonpath` in the config."
    if isinstance(error, SystemExit):
        return "Put that call under `if __name__ == '__main__':`."
    wrong = isinstance(error, TypeError) and re.match(
        r"(Suite|Case)\..* keyword argument '(\w+)'", str(error)
    )
    if wrong and "Did you mean" not in str(error):
        return did_you_mean(wrong[2], [each.name for each in fields(Suite if wrong[1] == "Suite" else Case)])
    return None


def import_file(path: Path, project: Project) -> ModuleType:
    name = f"ai_eval_module_{digest(project.shown(path))}"
    module = ModuleType(name)
    module.__file__ = str(path)
    package = _package_of(path.parent)
    module.__package__ = package
    register_module(module)
    # Compiled each time: cached bytecode misses an edit of the same size within one second.
    exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    return module


def _package_of(folder: Path) -> str:
    """The dotted name of the folder, if it is an importable package, so that relative imports work."""
    names: list[str] = []
    while (folder / "__init__.py").exists():
        names.insert(0, folder.name)
        folder = folder.parent
    return ".".join(names) if str(folder) in sys.path else ""


def resolve(reference: str) -> Any:
    """What `pkg.mod:name` names."""
    module_name, _, attribute = reference.partition(":")
    module = importlib.import_module(module_name)
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        fix = did_you_mean(attribute, vars(module))
        raise EvalError(Problem(f"{module_name} has no '{attribute}'", fix=fix)) from None

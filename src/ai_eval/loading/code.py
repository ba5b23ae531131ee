"""Imports the project's code, and turns whatever it raises into a problem with a file and a line."""

import importlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from ai_eval.core.suite import Case, Place, Suite
from ai_eval.engine.failures import describe, user_frames
from ai_eval.loading.project import Project
from ai_eval.patches.import_path import register_module
from ai_eval.patches.keys import retrying_with_placeholders
from ai_eval.util.errors import EvalError, Problem, did_you_mean
from ai_eval.util.values import digest


@contextmanager
def user_code(project: Project, place: Place, headline: str) -> Iterator[None]:
    """Turns whatever the user's code raises into an `EvalError`, at `place` unless a better one is known.

    The message starts with `headline`, such as "the factory failed".
    """
    try:
        yield
    except KeyboardInterrupt:
        raise
    except EvalError as error:
        raise EvalError(*(problem.at(place) for problem in error.problems)) from None
    except BaseException as error:
        raise EvalError(_as_problem(error, project, place, headline)) from None


def _as_problem(error: BaseException, project: Project, place: Place, headline: str) -> Problem:
    """Returns the error as a problem, placed at the traceback's last frame in `place`'s file.

    If the error was raised in another of the project's files, the message names that line too.
    """
    frames = [Place(frame.filename, frame.lineno) for frame in user_frames(error)]
    cause = describe(error)
    if isinstance(error, SyntaxError) and error.filename:
        frames.append(Place(error.filename, error.lineno))
        cause = f"SyntaxError: {error.msg}"
    project_frames = [
        Place(project.shown(file), line) for file, line in frames if file and "site-packages" not in file
    ]
    frames_in_file = [frame for frame in project_frames if frame.file == place.file]
    reported_at = frames_in_file[-1] if frames_in_file else place
    raised_at = project_frames[-1] if project_frames else reported_at
    if raised_at != reported_at:
        cause += f" (at {raised_at.file}:{raised_at.line})"
    return Problem(f"{headline}: {cause.rstrip('.')}", *reported_at, _likely_fix(error))


def _likely_fix(error: BaseException) -> str | None:
    """Returns advice for the errors whose usual cause is known."""
    if isinstance(error, ModuleNotFoundError):
        return "Install it in this environment, or add its folder to `pythonpath` in the config."
    if isinstance(error, SystemExit):
        return "Put that call under `if __name__ == '__main__':`."
    # Newer versions of Python suggest the right keyword themselves.
    if isinstance(error, TypeError) and "Did you mean" not in str(error):
        unknown_keyword = re.match(r"(Suite|Case)\..* keyword argument '(\w+)'", str(error))
        if unknown_keyword:
            class_name, keyword = unknown_keyword.groups()
            known_fields = fields(Suite if class_name == "Suite" else Case)
            return did_you_mean(keyword, [field.name for field in known_fields])
    return None


def import_file(path: Path, project: Project) -> ModuleType:
    """Runs a Python file as a new module, under a name that no other file in the project has."""
    name = f"ai_eval_module_{digest(project.shown(path))}"
    module = ModuleType(name)
    module.__file__ = str(path)
    module.__package__ = _package_of(path.parent)
    register_module(module)
    # The file is compiled each time, because cached bytecode misses a quick edit of the same size.
    code = compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
    # A client that is built on import may fail for want of an API key, and then gets a placeholder.
    retrying_with_placeholders(lambda: exec(code, vars(module)))
    return module


def _package_of(folder: Path) -> str:
    """Returns the folder's dotted name if it is an importable package, so that relative imports work."""
    names: list[str] = []
    while (folder / "__init__.py").exists():
        names.insert(0, folder.name)
        folder = folder.parent
    return ".".join(names) if str(folder) in sys.path else ""


def resolve(reference: str) -> Any:
    """Imports and returns the object that a reference such as `package.module:name` names."""
    module_name, _, attribute = reference.partition(":")
    try:
        module = retrying_with_placeholders(lambda: importlib.import_module(module_name))
    except ModuleNotFoundError as error:
        if error.name != module_name or not module_name.endswith(".py"):
            raise
        message = f"'{reference}' names a file, not a Python module"
        meant = f"{module_name.removesuffix('.py')}:{attribute}"
        raise EvalError(Problem(message, fix=f"Write '{meant}'.")) from None
    try:
        return attrgetter(attribute)(module)
    except AttributeError:
        fix = did_you_mean(attribute, vars(module))
        raise EvalError(Problem(f"{module_name} has no '{attribute}'", fix=fix)) from None

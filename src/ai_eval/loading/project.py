"""Finds a project's root, reads its config, and lists the eval modules in it."""

import fnmatch
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ai_eval.core.settings import Settings
from ai_eval.core.suite import Place
from ai_eval.loading.document import read_document, read_text
from ai_eval.loading.schema import Locate, validate
from ai_eval.util.errors import EvalError, Problem, did_you_mean
from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.secrets import Masker
from ai_eval.util.values import to_json

CONFIG_FILE = "ai-eval.toml"
_MODULE_NAME = re.compile(r"[^.].*\.eval\.(py|ya?ml|toml|json)", re.IGNORECASE)
_NEVER_SEARCHED = ("node_modules", "__pycache__", "site-packages")
_SETTING_VARIABLES: dict[str, tuple[KeyPath, Callable[[str], float]]] = {
    "EVAL_CONCURRENCY": (("concurrency",), int),
    "EVAL_CASE_TIMEOUT_MS": (("timeout",), lambda text: float(text) / 1000),
    "EVAL_REGRESSION_THRESHOLD": (("gate", "regression_threshold"), float),
}
"""The environment variables that override a setting, each with the setting's path and a parser."""


class Project(Struct, frozen=True):
    """A folder of eval modules, with its settings."""

    root: Path
    settings: Settings
    config_line: Callable[[str], Place]
    """Finds the file and line of a top-level key of the config."""

    def shown(self, path: str | os.PathLike[str]) -> str:
        """Returns a path as messages and runs give it: relative to the root if it is inside the project."""
        full = Path(os.path.normpath(Path(path).absolute()))
        return (full.relative_to(self.root) if full.is_relative_to(self.root) else full).as_posix()

    def with_settings(self, **flags: object) -> "Project":
        """Returns the project with these settings replaced. A flag that is None changes nothing."""
        changes = {name: value for name, value in flags.items() if value is not None}
        return Project(self.root, replace(self.settings, **changes), self.config_line)

    def masker(self, environ: Mapping[str, str], secrets: Sequence[str] = ()) -> Masker:
        """Returns a masker of the environment's secrets, the endpoints' keys and `secrets`."""
        keys = [
            environ.get(endpoint.api_key_env, "").strip() for endpoint in self.settings.endpoints.values()
        ]
        return Masker(environ, [*keys, *secrets])

    def modules(self) -> list[Path]:
        """Returns every eval module under the root that the config does not exclude."""
        found = []
        for folder, subfolders, files in os.walk(self.root):
            here = Path(folder)
            subfolders[:] = [name for name in subfolders if self._is_searched(here / name)]
            found += [here / name for name in files if _MODULE_NAME.fullmatch(name)]
        return sorted(path for path in found if not self._is_excluded(path))

    def _is_searched(self, folder: Path) -> bool:
        if folder.name.startswith(".") or folder.name in _NEVER_SEARCHED or self._is_excluded(folder):
            return False
        is_environment = any(os.path.lexists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))
        return not is_environment

    def _is_excluded(self, path: Path) -> bool:
        return any(
            fnmatch.fnmatch(self.shown(path), pattern.rstrip("/")) for pattern in self.settings.exclude
        )

    def select(self, selectors: Sequence[str]) -> list[Path]:
        """Returns the modules that the selectors match. Each is a path, or a case-sensitive part of one."""
        modules = self.modules()
        names = [self.shown(module) for module in modules]
        chosen: set[Path] = set()
        problems = []
        for selector in selectors:
            path = Path(os.path.normpath(Path(selector).absolute()))
            if os.path.isfile(path) and _MODULE_NAME.fullmatch(path.name):  # noqa: PTH113 - never raises
                matches = [path]
            else:
                in_folder = [module for module in modules if module.is_relative_to(path)]
                matches = in_folder or [self.root / name for name in names if selector in name]
            if not matches or not selector:
                stems = [Path(name).name.partition(".")[0] for name in names]
                fix = (
                    _fix_for_name(path, names)
                    or did_you_mean(selector, [*stems, *names])
                    or "Run `ai-eval --list` to see the modules."
                )
                problems.append(Problem(f"no module matches '{selector}'", fix=fix))
            chosen.update(matches)
        if problems:
            raise EvalError(*problems)
        return sorted(chosen)


def _fix_for_name(path: Path, modules: Sequence[str]) -> str | None:
    """Returns what to do about a file name that lacks only the `.eval` of a module's."""
    name = f"{path.stem}.eval{path.suffix}"
    if ".eval" in path.name or not _MODULE_NAME.fullmatch(name):
        return None
    # `app.py` beside `app.eval.yaml` is the code under test, which must not be renamed.
    if existing := [module for module in modules if Path(module).stem == Path(name).stem]:
        return f"Did you mean '{existing[0]}'?"
    if os.path.isfile(path):  # noqa: PTH113 - never raises
        return f"A module's name has `.eval` in it: rename the file to '{name}'."
    return None


def find_root(start: Path) -> tuple[Path, list[Path]]:
    """Returns the nearest folder with a config and its config files, or else `start` and no files.

    The search goes no higher than the top of the repository.
    """
    for folder in (start, *start.parents):
        files = [folder / CONFIG_FILE] if (folder / CONFIG_FILE).is_file() else []
        pyproject = folder / "pyproject.toml"
        if pyproject.is_file() and re.search(r"tool\.\W?ai-eval\b", read_text(pyproject, str(pyproject))):
            files.append(pyproject)
        if files:
            return folder, files
        if (folder / ".git").exists():
            break
    return start, []


def open_project(start: Path, environ: Mapping[str, str]) -> Project:
    """Returns the project that `start` is in, with its config read and validated."""
    root, files = find_root(start)
    if len(files) > 1:
        raise EvalError(
            Problem(f"{CONFIG_FILE} and [tool.ai-eval] both exist", "pyproject.toml", fix="Keep one.")
        )
    values, locate = _read_config(files[0]) if files else ({}, _nowhere)
    for variable, (path, parse) in _SETTING_VARIABLES.items():
        if text := environ.get(variable, "").strip():
            values = _with_variable(values, variable, text, path, parse)
    settings = msgspec.convert(to_json(values), Settings, strict=False)
    return Project(root, settings, config_line=lambda key: locate((key,)))


def _nowhere(path: KeyPath) -> Place:
    """Locates the settings of a project that has no config file."""
    return Place()


def _read_config(file: Path) -> tuple[dict[str, Any], Locate]:
    """Returns the validated settings in `ai-eval.toml` or `pyproject.toml`, and a way to find their lines."""
    document = read_document(file, file.name)
    values = document.value
    table: KeyPath = ()
    if file.name != CONFIG_FILE:
        values = values.get("tool", {}).get("ai-eval", {})
        table = ("tool", "ai-eval")

    def locate(path: KeyPath) -> Place:
        return Place(file.name, document.line_of((*table, *path)))

    validate(values, "config", locate)
    _check_volatile(values.get("recording", {}).get("volatile", ()), locate)
    return values, locate


def _check_volatile(patterns: Sequence[str], locate: Locate) -> None:
    for index, pattern in enumerate(patterns):
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            message = f"'{pattern}' in `volatile` is not a regular expression ({error})"
            fix = "Put a backslash before a character that is meant as it is."
            raise EvalError(Problem(message, *locate(("recording", "volatile", index)), fix)) from None


def _with_variable(
    values: dict[str, Any], variable: str, text: str, path: KeyPath, parse: Callable[[str], float]
) -> dict[str, Any]:
    """Returns the settings with the one at `path` taken from an environment variable's text."""
    try:
        value = to_json(parse(text))
    except ValueError:
        value = text  # The schema refuses it below, in the same words as in a file.
    key = str(path[0])
    if len(path) > 1:
        value = {**values.get(key, {}), path[1]: value}
    values = {**values, key: value}
    validate(values, "config", lambda _: Place(variable))
    return values

"""The project: its root, its config, and the modules in it."""

import fnmatch
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ai_eval.core.settings import Settings
from ai_eval.core.suite import Place
from ai_eval.loading.document import read_document, read_text
from ai_eval.loading.schema import validate
from ai_eval.util.errors import EvalError, Problem, did_you_mean
from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.secrets import Masker
from ai_eval.util.values import to_json

CONFIG_FILE = "ai-eval.toml"
_MODULE_NAME = re.compile(r"[^.].*\.eval\.(py|ya?ml|toml|json)", re.IGNORECASE)
_NEVER_SEARCHED = ("node_modules", "__pycache__", "site-packages")
_VARIABLES: dict[str, tuple[KeyPath, Callable[[str], float]]] = {
    "EVAL_CONCURRENCY": (("concurrency",), int),
    "EVAL_CASE_TIMEOUT_MS": (("timeout",), lambda text: float(text) / 1000),
    "EVAL_REGRESSION_THRESHOLD": (("gate", "regression_threshold"), float),
}


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    config_line: Callable[[str], Place]

    def shown(self, path: str | os.PathLike[str]) -> str:
        """A path as messages and runs give it: from the root, where it is inside."""
        full = Path(os.path.normpath(Path(path).absolute()))
        return (full.relative_to(self.root) if full.is_relative_to(self.root) else full).as_posix()

    def with_settings(self, **flags: object) -> "Project":
        given = {name: value for name, value in flags.items() if value is not None}
        return Project(self.root, replace(self.settings, **given), self.config_line)

    def masker(self, environ: Mapping[str, str], secrets: Sequence[str] = ()) -> Masker:
        keys = [environ.get(each.api_key_env, "").strip() for each in self.settings.endpoints.values()]
        return Masker(environ, [*keys, *secrets])

    def modules(self) -> list[Path]:
        found = []
        for folder, folders, files in os.walk(self.root):
            here = Path(folder)
            folders[:] = [name for name in folders if self._is_searched(here / name)]
            found += [here / name for name in files if _MODULE_NAME.fullmatch(name)]
        return sorted(path for path in found if not self._is_excluded(path))

    def _is_searched(self, folder: Path) -> bool:
        if folder.name.startswith(".") or folder.name in _NEVER_SEARCHED or self._is_excluded(folder):
            return False
        return not any(os.path.lexists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))

    def _is_excluded(self, path: Path) -> bool:
        return any(fnmatch.fnmatch(self.shown(path), each.rstrip("/")) for each in self.settings.exclude)

    def select(self, selectors: Sequence[str]) -> list[Path]:
        """A selector is a path, or a case-sensitive part of one."""
        modules = self.modules()
        names = [self.shown(module) for module in modules]
        chosen: set[Path] = set()
        problems = []
        for selector in selectors:
            path = Path(os.path.normpath(Path(selector).absolute()))
            if os.path.isfile(path) and _MODULE_NAME.fullmatch(path.name):  # noqa: PTH113 - never raises
                matches = [path]
            else:
                inside = [module for module in modules if module.is_relative_to(path)]
                matches = inside or [self.root / name for name in names if selector in name]
            if not matches or not selector:
                stems = [Path(name).name.partition(".")[0] for name in names]
                fix = did_you_mean(selector, [*stems, *names]) or "Run `ai-eval --list` to see the modules."
                problems.append(Problem(f"no module matches '{selector}'", fix=fix))
            chosen.update(matches)
        if problems:
            raise EvalError(*problems)
        return sorted(chosen)


def find_root(start: Path) -> tuple[Path, list[Path]]:
    """The nearest folder with a config, up to the top of the repository, and its config files."""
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
    root, files = find_root(start)
    if len(files) > 1:
        raise EvalError(
            Problem(f"{CONFIG_FILE} and [tool.ai-eval] both exist", "pyproject.toml", fix="Keep one.")
        )
    values: dict[str, Any] = {}
    locate: Callable[[KeyPath], Place] = lambda path: Place()  # noqa: E731
    if files:
        values, locate = _read_config(files[0])
        validate(values, "config", locate)
    for variable, (path, parse) in _VARIABLES.items():
        if text := environ.get(variable, "").strip():
            values = _with_variable(values, variable, text, path, parse)
    return Project(root, msgspec.convert(to_json(values), Settings, strict=False), lambda key: locate((key,)))


def _read_config(file: Path) -> tuple[dict[str, Any], Callable[[KeyPath], Place]]:
    document = read_document(file, file.name)
    prefix = () if file.name == CONFIG_FILE else ("tool", "ai-eval")
    values = document.value.get("tool", {}).get("ai-eval", {}) if prefix else document.value
    return values, lambda path: Place(file.name, document.line_of((*prefix, *path)))


def _with_variable(
    values: dict[str, Any], variable: str, text: str, path: KeyPath, parse: Callable[[str], float]
) -> dict[str, Any]:
    try:
        value = to_json(parse(text))
    except ValueError:
        value = text
    key = str(path[0])
    values = {**values, key: {**values.get(key, {}), path[1]: value} if len(path) > 1 else value}
    validate(values, "config", lambda _: Place(variable))
    return values

"""Checks the files that an import wrote, without running any of the project's code."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ai_eval.core.suite import Chat, Suite
from ai_eval.loading.modules import check_without_importing, load_module
from ai_eval.loading.project import open_project
from ai_eval.patches.import_path import Siblings
from ai_eval.runner.preview import preview
from ai_eval.runner.request import RunRequest


def check_modules(files: Mapping[Path, Any]) -> None:
    """Raises `EvalError` for what `--check` would refuse. Python is compiled, and not imported."""
    project = open_project(Path.cwd(), os.environ)
    tasks = [path for path, content in files.items() if isinstance(content, str)]
    modules = {path: content for path, content in files.items() if isinstance(content, dict)}
    check_without_importing([*tasks, *modules], project)
    if not tasks:  # Loading a module would import its task, and planning it the functions of its checks.
        suites = [suite for path in modules for suite in load_module(path.absolute(), project, Siblings())]
        preview(RunRequest(suites=suites))


def check_dataset(path: Path) -> None:
    """Raises `EvalError` for what `--check` would refuse in a module of a model and this dataset."""
    preview(RunRequest(suites=[Suite(path.name, path.absolute(), task=Chat("any-model"))]))

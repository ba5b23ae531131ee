"""Renders the GitHub workflow for a project's branch, its installer and its folder in the repository."""

import json
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ai_eval.loading.document import read_document
from ai_eval.templates import fill


@dataclass(frozen=True)
class ProjectLocation:
    """A project's folder, and the repository that holds it."""

    folder: Path
    repository: Path
    branch: str

    @property
    def subfolder(self) -> str | None:
        """The project's path in the repository, or None if the project is at the top."""
        if self.folder == self.repository:
            return None
        return self.folder.relative_to(self.repository).as_posix()

    @property
    def title(self) -> str:
        """The name of the workflow and of its check."""
        return f"AI eval ({self.subfolder})" if self.subfolder else "AI eval"

    @property
    def workflow_file(self) -> Path:
        """The workflow's path. It ends in `.yml`, unless the project already has it as `.yaml`."""
        words = ["ai-eval", *re.findall(r"\w+", self.subfolder or "")]
        path = self.repository / ".github" / "workflows" / f"{'-'.join(words)}.yaml"
        return path if path.exists() else path.with_suffix(".yml")

    @property
    def example_file(self) -> Path:
        """The path for the example module."""
        backend = self.pyproject.get("build-system", {}).get("build-backend", "setuptools")
        is_flat = not any((self.folder / name).is_dir() for name in ("src", "evals"))
        if self.is_package and is_flat and "setuptools" in backend:
            # setuptools would take a new top-level folder for a second package, and refuse to build.
            return self.folder / "tests" / "evals" / "example.eval.py"
        return self.folder / "evals" / "example.eval.py"

    @property
    def is_package(self) -> bool:
        """Whether pip can install the project itself."""
        return "project" in self.pyproject or (self.folder / "setup.py").exists()

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        """The contents of pyproject.toml, which are empty if there is no such file."""
        path = self.folder / "pyproject.toml"
        return dict(read_document(path, path.name).value) if path.is_file() else {}


def quoted(text: str) -> str:
    """Returns the text as a quoted YAML string."""
    return json.dumps(text, ensure_ascii=False)


def render_workflow(project: ProjectLocation, action: str) -> str:
    """Returns the workflow's text. `action` is the value for `uses:`, such as `owner/name@v1`."""
    is_pinned_to_commit = re.search(r"@[0-9a-f]{40}$", action)
    if not is_pinned_to_commit:
        action += " # zizmor: ignore[unpinned-uses]"
    inputs = ""
    if project.subfolder:
        inputs += f"\n          name: {quoted(project.subfolder)}"
        inputs += f"\n          working-directory: {quoted(project.subfolder)}"
    return fill(
        "workflow",
        title=quoted(project.title),
        branch=quoted(project.branch),
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        install=_install_step(project),
        action=action,
        inputs=inputs,
    )


def _install_step(project: ProjectLocation) -> str:
    command = _install_command(project)
    if command is None:
        return "      # Install the project's packages here, as for its tests."
    step = f"      - name: Install the project\n        run: {command}"
    if project.subfolder:
        step += f"\n        working-directory: {quoted(project.subfolder)}"
    return step


def _install_command(project: ProjectLocation) -> str | None:
    if (project.folder / "uv.lock").exists() or (project.repository / "uv.lock").exists():
        return "pipx install uv && uv sync --locked"
    if (project.folder / "poetry.lock").exists():
        return "pipx install poetry && python -m venv .venv && poetry install"
    if (project.folder / "requirements.txt").exists():
        return "python -m pip install -r requirements.txt"
    for name in ("environment.yml", "environment.yaml"):
        if (project.folder / name).exists():
            return f"conda env create --file {name} --prefix .venv"
    if project.is_package:
        return "python -m pip install -e ."
    return None

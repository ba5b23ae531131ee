"""The workflow, fitted to a project: its branch, its installer and its place in the repository."""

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
        return None if self.folder == self.repository else self.folder.relative_to(self.repository).as_posix()

    @property
    def title(self) -> str:
        return f"AI eval ({self.subfolder})" if self.subfolder else "AI eval"

    @property
    def workflow_file(self) -> Path:
        words = ["ai-eval", *re.findall(r"\w+", self.subfolder or "")]
        path = self.repository / ".github" / "workflows" / f"{'-'.join(words)}.yaml"
        return path if path.exists() else path.with_suffix(".yml")

    @property
    def example_file(self) -> Path:
        # setuptools takes a new folder at the top for a second package, and then refuses to build.
        backend = self.pyproject.get("build-system", {}).get("build-backend", "setuptools")
        is_flat = not any((self.folder / name).is_dir() for name in ("src", "evals"))
        hidden = self.is_package and is_flat and "setuptools" in backend
        return self.folder / ("tests/evals" if hidden else "evals") / "example.eval.py"

    @property
    def is_package(self) -> bool:
        return "project" in self.pyproject or (self.folder / "setup.py").exists()

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        path = self.folder / "pyproject.toml"
        return dict(read_document(path, path.name).value) if path.is_file() else {}


def quoted(text: str) -> str:
    """As a YAML string."""
    return json.dumps(text, ensure_ascii=False)


def render_workflow(place: ProjectLocation, action: str) -> str:
    if not re.search(r"@[0-9a-f]{40}$", action):
        action += " # zizmor: ignore[unpinned-uses]"
    inputs = ("name", "working-directory") if place.subfolder else ()
    return fill(
        "workflow",
        title=quoted(place.title),
        branch=quoted(place.branch),
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        install=_install_step(place),
        action=action,
        inputs="".join(f"\n          {name}: {quoted(place.subfolder or '')}" for name in inputs),
    )


def _install_step(place: ProjectLocation) -> str:
    command = _install_command(place)
    if command is None:
        return "      # Install the project's packages here, as for its tests."
    step = f"      - name: Install the project\n        run: {command}"
    return f"{step}\n        working-directory: {quoted(place.subfolder)}" if place.subfolder else step


def _install_command(place: ProjectLocation) -> str | None:
    if (place.folder / "uv.lock").exists() or (place.repository / "uv.lock").exists():
        return "pipx install uv && uv sync --locked"
    if (place.folder / "poetry.lock").exists():
        return "pipx install poetry && python -m venv .venv && poetry install"
    if (place.folder / "requirements.txt").exists():
        return "python -m pip install -r requirements.txt"
    if place.is_package:
        return "python -m pip install -e ."
    return None

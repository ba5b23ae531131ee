"""The workflow, fitted to a project: its branch, its installer and its place in the repository."""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from ai_eval.templates import fill


@dataclass(frozen=True)
class Place:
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
        return self.repository / ".github" / "workflows" / f"{'-'.join(words)}.yml"

    def pyproject_has(self, table: str) -> bool:
        path = self.folder / "pyproject.toml"
        text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
        return re.search(rf"(?m)^\s*\[{re.escape(table)}[].]", text) is not None


def quoted(text: str) -> str:
    """As a YAML string."""
    return json.dumps(text, ensure_ascii=False)


def render_workflow(place: Place, action: str) -> str:
    if not re.search(r"@[0-9a-f]{40}$", action):
        action += " # zizmor: ignore[unpinned-uses]"
    if place.subfolder:
        folder = quoted(place.subfolder)
        action += f"\n        with:\n          name: {folder}\n          working-directory: {folder}"
    return fill(
        "workflow",
        title=quoted(place.title),
        branch=quoted(place.branch),
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        install=_install_step(place),
        action=action,
    )


def _install_step(place: Place) -> str:
    command = _install_command(place)
    if command is None:
        return "      # Install the project's packages here, as for its tests."
    step = f"      - name: Install the project\n        run: {command}"
    return f"{step}\n        working-directory: {quoted(place.subfolder)}" if place.subfolder else step


def _install_command(place: Place) -> str | None:
    if (place.folder / "uv.lock").exists() or (place.repository / "uv.lock").exists():
        return "pipx install uv && uv sync --locked"
    if (place.folder / "poetry.lock").exists():
        return "pipx install poetry && python -m venv .venv && poetry install"
    if (place.folder / "requirements.txt").exists():
        return "python -m pip install -r requirements.txt"
    if place.pyproject_has("project") or (place.folder / "setup.py").exists():
        return "python -m pip install -e ."
    return None

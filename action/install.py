"""Make ai-eval importable in the project's Python environment, and tell the next step which Python that is.

This runs before anything is installed, on whatever Python the runner has: standard library only.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ACTION = Path(__file__).resolve().parent.parent
DISTRIBUTION = "ai-eval-action"
LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "requirements*.txt")

DESCRIBE = r"""
import importlib.metadata, importlib.util, json, os, re, sys, sysconfig
found = {}
for each in importlib.metadata.distributions():
    found.setdefault(re.sub(r"[-_.]+", "-", each.metadata["Name"] or "").lower(), each)
found.pop("", None)
ours = found.get(sys.argv[1])
marker = os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")
print(json.dumps({
    "version": sys.version_info[:2],
    "packages": {name: each.version for name, each in found.items()},
    "source": ours and ours.read_text("direct_url.json") or "",
    "has_pip": importlib.util.find_spec("pip") is not None,
    "belongs_to_system": sys.prefix == sys.base_prefix and os.path.exists(marker),
}))
"""


class InstallError(Exception):
    pass


class Environment(NamedTuple):
    python: str
    version: list[int]
    packages: dict[str, str]
    source: str
    has_pip: bool
    belongs_to_system: bool

    @property
    def has_own_ai_eval(self) -> bool:
        # On a runner that is kept between jobs, a copy from the runner's `_actions` folder is an earlier
        # job's, perhaps of another release, and no choice of the project's.
        return DISTRIBUTION in self.packages and "/_actions/" not in self.source


def project_folders() -> list[Path]:
    """The working directory, then its parents as far as the workspace."""
    here = Path.cwd().resolve()
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or here).resolve()
    return [here, *(folder for folder in here.parents if folder == workspace or workspace in folder.parents)]


def project_python() -> str:
    """The activated environment, else the one that uv or the like made, else the Python on PATH."""
    names = [name for name in (os.environ.get("UV_PROJECT_ENVIRONMENT"), ".venv") if name]
    candidates = [folder / name for folder in project_folders() for name in names]
    if os.environ.get("VIRTUAL_ENV"):
        candidates.insert(0, Path(os.environ["VIRTUAL_ENV"]).absolute())
    return next(filter(None, map(python_in, candidates)), sys.executable)


def python_in(folder: Path) -> str | None:
    return next(
        (str(folder / at) for at in ("bin/python", "Scripts/python.exe") if (folder / at).exists()), None
    )


def describe(python: str) -> Environment:
    # From an empty folder, so that no file of the project's is taken for a module or a distribution.
    with tempfile.TemporaryDirectory() as empty:
        done = subprocess.run(
            [python, "-c", DESCRIBE, DISTRIBUTION], cwd=empty, capture_output=True, text=True
        )
    if done.returncode:
        raise InstallError(f"{python} does not run: {done.stderr.strip()[-300:]}")
    return Environment(python, **json.loads(done.stdout.splitlines()[-1]))


def succeeds(*command: str) -> bool:
    return subprocess.run(command).returncode == 0


def layered_on(system: Environment) -> Environment:
    """An environment that sees the system's packages, which pip may not change."""
    folder = Path(tempfile.mkdtemp(prefix="ai-eval-env-", dir=os.environ.get("RUNNER_TEMP")))
    succeeds(system.python, "-m", "venv", "--system-site-packages", "--without-pip", str(folder))
    python = python_in(folder)
    if python is None:
        raise InstallError(
            "The system's Python takes no packages. Add actions/setup-python before this step."
        )
    return describe(python)


def installer(environment: Environment) -> list[str]:
    python = environment.python
    uv = None if environment.has_pip else shutil.which("uv")
    if uv:
        return [uv, "pip", "install", "--quiet", "--python", python, "--reinstall-package", DISTRIBUTION]
    if not environment.has_pip and not succeeds(python, "-m", "ensurepip"):
        raise InstallError(f"{python} has no pip, and uv is not on PATH. Install either before this step.")
    return [python, "-P", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]


def install(before: Environment) -> str:
    """Install the Action's own copy. Gives a sentence for the report if that changed other packages."""
    command = [*installer(before), str(ACTION)]
    kept = {name: version for name, version in before.packages.items() if name != DISTRIBUTION}
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "constraints.txt")
        constraints.write_text("".join(f"{name}=={version}\n" for name, version in kept.items()))
        if not succeeds(*command, "--constraint", str(constraints)):
            print(
                "ai-eval does not install beside the versions that are here. Trying again without them fixed."
            )
            if not succeeds(*command):
                raise InstallError(f"ai-eval could not be installed for {before.python}; the log says why.")
    after = describe(before.python).packages
    changes = [
        f"`{name}` from {version} to {after.get(name, 'none')}"
        for name, version in sorted(kept.items())
        if after.get(name) != version
    ]
    if not changes:
        return ""
    return (
        f"Installing ai-eval changed {', '.join(changes)}, so the evals did not run on the project's own "
        f"versions. Add `{DISTRIBUTION}` to the project's dependencies to choose versions that suit both."
    )


def unused_pin() -> str:
    for folder in project_folders():
        for path in (path for pattern in LOCK_FILES for path in sorted(folder.glob(pattern))):
            if path.is_file() and DISTRIBUTION.encode() in path.read_bytes():
                return (
                    f"`{path.name}` names `{DISTRIBUTION}`, but the job did not install it, so the Action's "
                    "own copy ran. Install it before this step to use the pinned one."
                )
    return ""


def prepare() -> tuple[str, str]:
    environment = describe(project_python())
    if environment.version < [3, 11]:
        found = ".".join(map(str, environment.version))
        raise InstallError(
            f"ai-eval needs Python 3.11 or newer, and {environment.python} is {found}. "
            "Choose one with actions/setup-python before this step."
        )
    if environment.has_own_ai_eval:
        print(f"Using ai-eval {environment.packages[DISTRIBUTION]}, which {environment.python} already has.")
        return environment.python, ""
    if environment.belongs_to_system:
        environment = layered_on(environment)
    print(f"Installing ai-eval for {environment.python}.", flush=True)
    return environment.python, " ".join(filter(None, [install(environment), unused_pin()]))


def one_line(text: object) -> str:
    return " ".join(str(text).split())


def main() -> int:
    with suppress(OSError):  # The next step reports it, in the comment too.
        os.chdir(os.environ.get("AI_EVAL_FOLDER") or ".")
    try:
        python, note = prepare()
    except (InstallError, OSError) as error:
        print(f"::error title=AI eval::{one_line(error)}")
        return 2
    if note:
        print(f"::warning title=AI eval::{one_line(note)}")
    with Path(os.environ["GITHUB_OUTPUT"]).open("a", encoding="utf-8") as outputs:
        outputs.write(f"python={Path(python).as_posix()}\nnote={one_line(note)}\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""Makes ai-eval importable in the project's Python environment, and tells the next step which Python that is.

This runs before anything is installed, on whatever Python the runner has, so it needs only the standard
library.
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

ACTION_FOLDER = Path(__file__).resolve().parent.parent
DISTRIBUTION = "ai-eval-action"
LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "requirements*.txt")

# The project's Python runs this script, which prints the fields of `Environment` as JSON.
DESCRIBE_SCRIPT = r"""
import importlib.metadata, importlib.util, json, os, re, sys, sysconfig
installed = {}
for distribution in importlib.metadata.distributions():
    name = re.sub(r"[-_.]+", "-", distribution.metadata["Name"] or "").lower()
    if name:
        installed.setdefault(name, distribution)
ai_eval = installed.get(sys.argv[1])
direct_url = ai_eval.read_text("direct_url.json") if ai_eval else None
marker = os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")
print(json.dumps({
    "version": sys.version_info[:2],
    "packages": {name: distribution.version for name, distribution in installed.items()},
    "ai_eval_source": direct_url or "",
    "has_pip": importlib.util.find_spec("pip") is not None,
    "belongs_to_system": sys.prefix == sys.base_prefix and os.path.exists(marker),
}))
"""


class InstallError(Exception):
    """ai-eval can't be installed. The message is shown to the user."""


class Environment(NamedTuple):
    """A Python environment and what is installed in it."""

    python: str
    """The path of the interpreter."""
    version: list[int]
    packages: dict[str, str]
    """The version of each installed package, by its normalized name."""
    ai_eval_source: str
    """pip's record of the URL or folder that ai-eval was installed from, if there is one."""
    has_pip: bool
    belongs_to_system: bool
    """Whether the operating system manages the environment, so that pip refuses to change it."""

    @property
    def has_own_ai_eval(self) -> bool:
        """Whether the project has installed ai-eval itself.

        A copy from the runner's `_actions` folder does not count. An earlier job left it on a runner that is
        kept between jobs, and it may be of another release.
        """
        return DISTRIBUTION in self.packages and "/_actions/" not in self.ai_eval_source


def project_folders() -> list[Path]:
    """Returns the working directory, and then its parents up to and including the workspace."""
    here = Path.cwd().resolve()
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or here).resolve()
    return [here, *(folder for folder in here.parents if folder == workspace or workspace in folder.parents)]


def project_python() -> str:
    """Returns the Python of the activated virtual environment, or else the project's, conda's or PATH's."""
    names = [name for name in (os.environ.get("UV_PROJECT_ENVIRONMENT"), ".venv") if name]
    candidates = [folder / name for folder in project_folders() for name in names]
    if os.environ.get("VIRTUAL_ENV"):
        candidates.insert(0, Path(os.environ["VIRTUAL_ENV"]).absolute())
    for folder in candidates:
        python = python_in(folder)
        if python:
            return python
    return conda_python() or sys.executable


def conda_python() -> str | None:
    """Returns the Python of the job's conda environment, or None if there is none."""
    prefix = os.environ.get("CONDA_PREFIX")
    # A job that has run actions/setup-python, which sets this variable, has chosen its Python.
    if not prefix and not os.environ.get("pythonLocation"):  # noqa: SIM112
        prefix = conda_prefix_of_login_shell()
    # Conda's base environment holds conda itself, and many machines activate it for everyone.
    if not prefix or Path(prefix, "condabin").is_dir():
        return None
    return python_in(Path(prefix))


def conda_prefix_of_login_shell() -> str:
    """Returns the conda environment that a login shell activates, or an empty string.

    setup-miniconda and setup-micromamba activate theirs in the shell's profile, which our steps do not read.
    """
    command = [shutil.which("bash") or "bash", "--login", "-c", r'printf "\nprefix=%s" "${CONDA_PREFIX:-}"']
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout).partition("\nprefix=")[2]  # The profile may print before it.


def python_in(folder: Path) -> str | None:
    """Returns the interpreter of the virtual or conda environment in `folder`, or None if there is none."""
    for python in (folder / "bin/python", folder / "Scripts/python.exe", folder / "python.exe"):
        if python.exists():
            return str(python)
    return None


def describe(python: str) -> Environment:
    """Asks an interpreter about its environment."""
    # Run in an empty folder, so that no project file is taken for a module or a distribution.
    with tempfile.TemporaryDirectory() as empty:
        done = subprocess.run(
            [python, "-c", DESCRIBE_SCRIPT, DISTRIBUTION], cwd=empty, capture_output=True, text=True
        )
    if done.returncode:
        raise InstallError(f"{python} does not run: {done.stderr.strip()[-300:]}")
    return Environment(python, **json.loads(done.stdout.splitlines()[-1]))


def succeeds(*command: str) -> bool:
    return subprocess.run(command).returncode == 0


def create_environment_over(system: Environment) -> Environment:
    """Creates a virtual environment that sees the system's packages, and that pip may install into."""
    folder = Path(tempfile.mkdtemp(prefix="ai-eval-env-", dir=os.environ.get("RUNNER_TEMP")))
    succeeds(system.python, "-m", "venv", "--system-site-packages", "--without-pip", str(folder))
    python = python_in(folder)
    if python is None:
        raise InstallError(
            "The system's Python takes no packages. Add actions/setup-python before this step."
        )
    return describe(python)


def install_command(environment: Environment) -> list[str]:
    """Returns the command that installs into the environment. If that has no pip, uv or ensurepip is used."""
    python = environment.python
    uv = None if environment.has_pip else shutil.which("uv")
    if uv:
        return [uv, "pip", "install", "--quiet", "--python", python, "--reinstall-package", DISTRIBUTION]
    if not environment.has_pip and not succeeds(python, "-m", "ensurepip"):
        raise InstallError(f"{python} has no pip, and uv is not on PATH. Install either before this step.")
    return [python, "-P", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]


def install(before: Environment) -> str:
    """Installs the Action's own copy of ai-eval, if possible without changing the version of any package.

    Returns a note for the report if versions did change, and otherwise an empty string.
    """
    command = [*install_command(before), str(ACTION_FOLDER)]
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


def unused_pin_note() -> str:
    """Returns a note for the report if a lock file names ai-eval, and otherwise an empty string."""
    for folder in project_folders():
        lock_files = [path for pattern in LOCK_FILES for path in sorted(folder.glob(pattern))]
        for path in lock_files:
            if path.is_file() and DISTRIBUTION.encode() in path.read_bytes():
                return (
                    f"`{path.name}` names `{DISTRIBUTION}`, but the job did not install it, so the Action's "
                    "own copy ran. Install it before this step to use the pinned one."
                )
    return ""


def prepare() -> tuple[str, str]:
    """Installs ai-eval if it is missing. Returns the Python to run it with, and a note for the report."""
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
        environment = create_environment_over(environment)
    print(f"Installing ai-eval for {environment.python}.", flush=True)
    notes = [install(environment), unused_pin_note()]
    return environment.python, " ".join(note for note in notes if note)


def one_line(text: object) -> str:
    return " ".join(str(text).split())


def main() -> int:
    with suppress(OSError):  # The next step reports a missing folder, and can put that in the comment.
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

"""Finds the changes that reach the base too, because both sides run in one environment.

Such a change would make the base fail as the working tree does, and so would look like drift.
"""

import re
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from ai_eval.runner.base.checkout import BaseError, Checkout

_DEPENDENCIES = """
    *requirements*.txt *requirements*.in *constraints*.txt requirements/* setup.py setup.cfg pipfile *.lock
    pylock*.toml uv.toml poetry.toml pixi.toml pip.conf environment*.yml environment*.yaml conda*.yml
    conda*.yaml *.whl *.pth .python-version .tool-versions mise.toml .nvmrc package.json package-lock.json
    npm-shrinkwrap.json pnpm-lock.yaml go.mod go.sum cargo.toml gemfile pom.xml build.gradle*
""".split()
_SURROUNDINGS = """
    .github/workflows/* .github/actions/* action.yml action.yaml .gitlab-ci.yml .circleci/* .buildkite/*
    jenkinsfile azure-pipelines*.yml bitbucket-pipelines.yml *dockerfile* containerfile *compose*.yml
    *compose*.yaml .devcontainer/* .env .env.* *.env .envrc makefile *.mk justfile taskfile.y*ml tox.ini
    noxfile.py procfile *.sh *.nix .gitmodules .ai-eval/*
""".split()
_PROJECT_KEYS = ("dependencies", "optional-dependencies", "requires-python", "scripts", "entry-points")
_INSTALLERS = ("uv", "poetry", "pdm", "hatch", "pixi", "setuptools", "rye")
_INSTALLED_FOLDERS = {"site-packages", "node_modules"}


def check_same_dependencies(checkout: Checkout, changed: list[str]) -> None:
    """Raises `BaseError` if the base asks for other packages than the working tree does."""
    for path in _own_files(changed):
        is_pyproject = PurePosixPath(path).name == "pyproject.toml"
        if _matches(path, _DEPENDENCIES) or (
            is_pyproject and _packaging(checkout.top / path) != _packaging(checkout.tree.top / path)
        ):
            raise BaseError(f"`{_shown(path)}` changed, and both sides would run with the same packages")


def check_same_surroundings(checkout: Checkout, changed: list[str], workflow: str | None) -> None:
    """Raises `BaseError` if a file changed that sets up the machine, or that a step of `workflow` names."""
    named = _words_in_steps(checkout.top / workflow) if workflow else set()
    for path in _own_files(changed):
        file = PurePosixPath(path)
        as_module = ".".join(file.with_suffix("").parts) if file.suffix == ".py" else path
        is_named = any(f"/{path}".endswith(f"/{word}") for word in named) or as_module in named
        if is_named or _matches(path, _SURROUNDINGS):
            raise BaseError(f"`{_shown(path)}` changed, and both sides would run in what it sets up")


def _own_files(changed: list[str]) -> Iterator[str]:
    """Leaves out what was installed into a folder that git does not ignore."""
    return (path for path in changed if _INSTALLED_FOLDERS.isdisjoint(path.split("/")))


def _matches(path: str, patterns: list[str]) -> bool:
    """A pattern with a slash matches the end of the path, and any other the file's name."""
    path = path.lower()
    name = path.rpartition("/")[2]
    return any(
        fnmatchcase(f"/{path}", f"*/{pattern}") if "/" in pattern else fnmatchcase(name, pattern)
        for pattern in patterns
    )


def _shown(path: str) -> str:
    return re.sub(r"[^\w./ +@-]", "?", path)


def _packaging(pyproject: Path) -> Any:
    """Returns the parts of a `pyproject.toml` that decide what is installed."""
    content = pyproject.read_bytes() if pyproject.is_file() else b""
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
        return [
            [document.get("project", {}).get(key) for key in _PROJECT_KEYS],
            [document.get("tool", {}).get(name) for name in _INSTALLERS],
            [document.get(table) for table in ("dependency-groups", "build-system")],
        ]
    except (ValueError, AttributeError):
        return content


def _words_in_steps(workflow: Path) -> set[str]:
    """Returns the words in the `run` steps of a workflow. Some of them are the paths of scripts."""
    import yaml

    try:
        jobs = yaml.safe_load(workflow.read_bytes())["jobs"].values()
        scripts = [str(step.get("run", "")) for job in jobs for step in job.get("steps", ())]
    except FileNotFoundError:
        return set()
    except (OSError, yaml.YAMLError, LookupError, TypeError, AttributeError):
        raise BaseError("the workflow can't be read, so it is unknown what both sides share") from None
    return {word.lstrip("/").removeprefix("./") for word in re.findall(r"[\w./-]+", "\n".join(scripts))}

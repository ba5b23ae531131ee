"""`ai-eval init` writes an example module, the config, the workflow and the pre-commit entry."""

import argparse
import os
import re
import shlex
import textwrap
from importlib import metadata
from pathlib import Path

from ai_eval.cli.options import Parser
from ai_eval.cli.output import say
from ai_eval.github.acceptance import LABEL
from ai_eval.loading.project import CONFIG_FILE, open_project
from ai_eval.templates import fill
from ai_eval.templates.workflow import ProjectLocation, quoted, render_workflow
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.git import Git
from ai_eval.util.values import pluralize

PLACEHOLDER_ACTION = "org/ai-eval-action@v1"


def main(argv: list[str]) -> int:
    parser = Parser("init", "Set up the project in this folder. Nothing is overwritten.")
    parser.add_argument(
        "--action",
        metavar="OWNER/REPO@REF",
        type=_action_reference,
        help="where the workflow finds the Action (default: where this copy was installed from)",
    )
    action = parser.parse_args(argv).action or _installed_from() or PLACEHOLDER_ACTION
    place = _locate()
    _write_config(place)
    steps = [
        _write_example(place),
        *_write_workflow(place, action),
        _write_hook(place),
        f"Merge these files into `{place.branch}`. Its run records the first baseline.",
        f"In the repository's settings, make `{place.title}` a required check.",
        f"Create the label `{LABEL}`, with which a pull request accepts an intended drop.",
    ]
    say("\n".join(["", "Next:", *(f"{number}. {step}" for number, step in enumerate(steps, 1))]))
    return 0


def _write_config(place: ProjectLocation) -> None:
    if "ai-eval" in place.pyproject.get("tool", {}):
        say("kept   pyproject.toml, which holds the config")
    else:
        _create(place.folder / CONFIG_FILE, fill("config"))


def _write_example(place: ProjectLocation) -> str:
    """Writes an example unless the project has modules, and returns what the user should do next."""
    if modules := open_project(place.folder, {}).modules():
        say(f"kept   {pluralize(len(modules), 'eval module')}, so no example is needed")
        return "Run `ai-eval --all`."
    _create(place.example_file, fill("example"))
    return f"Run `ai-eval --all`, then put your own program and cases in {_shown(place.example_file)}."


def _write_workflow(place: ProjectLocation, action: str) -> list[str]:
    """Writes the workflow, and returns what the user should do next."""
    if not _create(place.workflow_file, render_workflow(place, action)):
        return []
    where = f"In {_shown(place.workflow_file)},"
    steps = [f"{where} check how the project is installed, and pass your model's key in `env`."]
    if action == PLACEHOLDER_ACTION:
        steps.insert(0, f"{where} replace `{action}` with the repository that holds the Action.")
    return steps


def _write_hook(place: ProjectLocation) -> str:
    """Writes the pre-commit config if there is none, and returns what the user should do next."""
    config = place.repository / ".pre-commit-config.yaml"
    entry = _hook_entry(place)
    _create(config, f"repos:\n{textwrap.indent(entry, '  ')}")
    text = _read(config)
    uses_published_hook = "/ai-eval-action" in text and not place.subfolder
    if quoted(place.title) in text or uses_published_hook:
        return "Run `pre-commit install`, to check the modules at each commit in this environment."
    # YAML wants the entries of one list at one depth.
    first = re.search(r"(?m)^( *)- +repo:", text)
    pasted = textwrap.indent(entry, first[1] if first else "  ")
    return f"Add this under `repos` in {_shown(config)}, and run `pre-commit install`:\n\n{pasted}"


def _action_reference(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*/[\w./-]+@[\w./-]+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not like {PLACEHOLDER_ACTION}")
    return text


def _installed_from() -> str | None:
    """Returns the repository and commit, if this copy was installed by a GitHub URL."""
    try:
        source = metadata.distribution("ai-eval-action").read_text("direct_url.json") or ""
    except metadata.PackageNotFoundError:
        return None
    repository = re.search(r'[/@]github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?/?"', source)
    commit = re.search(r'"commit_id":\s*"([0-9a-f]{40})"', source)
    return f"{repository[1]}@{commit[1]}" if repository and commit else None


def _locate() -> ProjectLocation:
    folder = Path.cwd().resolve()
    top = Path(Git().ask("rev-parse", "--show-toplevel") or folder).resolve()
    return ProjectLocation(folder, top if folder.is_relative_to(top) else folder, _default_branch())


def _default_branch() -> str:
    if remote := Git().ask("symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return remote.removeprefix("origin/")
    usual = Git().ask("branch", "--list", "--format=%(refname:short)", "main", "master").split()
    return usual[0] if usual else Git().ask("branch", "--show-current") or "main"


def _hook_entry(place: ProjectLocation) -> str:
    command = "ai-eval --all --check"
    if place.subfolder:
        # pre-commit runs hooks at the top of the repository.
        command = shlex.join(["sh", "-c", f"cd {shlex.quote(place.subfolder)} && {command}"])
    return fill("pre-commit", title=quoted(place.title), entry=quoted(command))


def _create(path: Path, text: str) -> bool:
    """Writes a new file. Returns False, and changes nothing, if the file exists."""
    if os.path.lexists(path):
        say(f"kept   {_shown(path)}, which was there already")
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        fix = "Mend that and run `ai-eval init` again; it keeps what it has written."
        raise EvalError(Problem(f"can't be written: {error.strerror}", _shown(path), fix=fix)) from None
    say(f"wrote  {_shown(path)}")
    return True


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _shown(path: Path) -> str:
    return os.path.relpath(path)

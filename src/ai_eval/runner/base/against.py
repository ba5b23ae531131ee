"""`--against REV`: measures a commit, so that its run can be the baseline."""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from importlib.metadata import distributions
from pathlib import Path

from msgspec.structs import replace

from ai_eval.core.run import Origin, Run, load_run
from ai_eval.core.trial import Usage
from ai_eval.loading.project import Project, open_project
from ai_eval.runner.base.checkout import BaseError, Checkout, WorkingTree
from ai_eval.runner.base.process import BaseProcess, base_root
from ai_eval.runner.base.shared import check_same_dependencies
from ai_eval.runner.request import RunRequest
from ai_eval.runner.session import chosen_modules
from ai_eval.store.folder import data_folder, make_data_folder
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import digest

_KEPT_RUNS = 5
_PASSED_ON = ("cases", "tags", "repeats", "model", "endpoint", "jobs", "timeout")
# These differ from one terminal or command to the next, and no subject depends on them.
_SESSION_VARIABLES = tuple(
    "_ PWD OLDPWD SHLVL COLUMNS LINES TERM ITERM TMUX SSH_ XDG_SESSION WINDOWID VSCODE_ GIT_ WT_".split()
)


def measure_against(request: RunRequest, warn: Callable[[str], None]) -> tuple[Run, Usage | None]:
    """Returns the run of the commit that the request names, and its cost, or None if it was kept before."""
    revision = request.against or ""
    project = open_project(Path.cwd(), os.environ).with_settings(**request.settings)
    try:
        tree = WorkingTree.around(project.root, os.environ)
        origin = _resolve(tree, revision)
        with closing(Checkout(tree, origin.commit or "")) as checkout:
            checkout.fill({})
            check_same_dependencies(checkout, checkout.changed_files())
            return _kept_or_measured(request, project, checkout, origin, warn)
    except BaseError as error:
        message = project.masker(os.environ, request.secrets)(f"`{revision}` can't be measured: {error}")
        fix = "Run it in its own checkout with --json FILE, and give that file as --baseline."
        raise EvalError(Problem(message.rstrip("."), fix=fix)) from None


def _resolve(tree: WorkingTree, revision: str) -> Origin:
    """A whole commit id needs no lookup, so one that a shallow clone lacks can be fetched."""
    verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
    commit = tree.git.ask(*verify, f"{revision}^{{commit}}")
    is_whole_id = len(revision) in (40, 64) and set(revision) <= set("0123456789abcdef")
    if not commit and not is_whole_id:
        fix = "Name a branch, tag or commit of this clone. `git fetch` gets one that it lacks."
        raise EvalError(Problem(f"--against: git knows no commit '{revision}'", fix=fix))
    return Origin(commit or revision, revision[:7] if is_whole_id else revision)


def _kept_or_measured(
    request: RunRequest, project: Project, checkout: Checkout, origin: Origin, warn: Callable[[str], None]
) -> tuple[Run, Usage | None]:
    root = base_root(checkout, project.root)
    modules = _modules_on_base(request, project, root)
    fields = {name: getattr(request, name) for name in _PASSED_ON}
    keys = checkout.share_keys(project.root, project.settings.env_file)
    folder = data_folder(project.root)
    identity = [origin.commit, str(Path.cwd()), modules, fields, keys, _surroundings(checkout.tree.environ)]
    file = folder / "bases" / f"{digest(identity)}.json"
    with suppress(EvalError):  # It is missing or damaged, and is measured anew.
        kept = load_run(file)
        kept.origin = origin
        # A kept run is always confirmed on the base, which must not show as an edit to the evals.
        kept.gate = replace(kept.gate, confirm_on_base=True)
        warn(f"{origin.branch} is unchanged, so its run {kept.id} is used again")
        return kept, None

    warn(f"Measuring {origin.branch} at {checkout.commit[:7]}")
    make_data_folder(folder)
    with closing(BaseProcess(checkout, root, Path.cwd(), folder, request.secrets)) as process:
        never = threading.Event()  # Ctrl-C is still an exception here.
        answer = process.start(
            modules, project.settings, never, whole_run=True, record_baseline=True, **fields
        )
    run = answer.run
    assert run
    for index, reason in answer.unfit_suites.items():
        if run.suites[index].gate:
            raise BaseError(f"in `{run.suites[index].title}`, {reason}")
    _check_worked(run)
    run.origin = origin
    trials = [trial for suite in run.suites for trial in (*suite.trials, *suite.preferences)]
    if not any(trial.call_failed for trial in trials):
        _keep(run, file)
    return run, sum((trial.spent for trial in trials), Usage())


def _modules_on_base(request: RunRequest, project: Project, root: Path) -> list[str]:
    """Returns the base's modules that the request selects, or none if it selects all."""
    if request.all or not request.selectors:
        return []
    chosen = [project.shown(path) for path in chosen_modules(project, request.selectors)]
    modules = [name for name in chosen if (root / name).is_file()]
    if len(modules) < len(chosen):  # One of them may have been moved.
        base = open_project(root, {})
        modules += [name for name in map(base.shown, base.modules()) if not (project.root / name).exists()]
    if not modules:
        raise EvalError(Problem(f"`{request.against}` has none of these modules", fix="Leave --against out."))
    return modules


def _surroundings(environ: Mapping[str, str]) -> object:
    """Returns what the base's run depends on besides its commit: Python, the packages and the variables."""
    packages = sorted(f"{package.name} {package.version}" for package in distributions())
    variables = {name: value for name, value in environ.items() if not name.startswith(_SESSION_VARIABLES)}
    return [sys.version, packages, variables]


def _check_worked(run: Run) -> None:
    """Raises `BaseError` for a run that would let anything pass, since it has little to compare with."""
    if not run.finished:
        raise BaseError("its run stopped early", run.stopped)
    for suite in run.suites:
        errors = [trial.error for trial in suite.trials if trial.error]
        if suite.gate and 2 * len(errors) > len(suite.trials):
            raise BaseError(f"most trials of `{suite.title}` errored", errors[0].partition("\n")[0])


def _keep(run: Run, file: Path) -> None:
    with suppress(EvalError, OSError):  # Then the next use measures again.
        run.save(file)
        newest_first = sorted(file.parent.glob("*.json"), key=lambda kept: -kept.stat().st_mtime)
        for old in newest_first[_KEPT_RUNS:]:
            old.unlink()

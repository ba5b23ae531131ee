"""Writes the files of each case's best step to a folder, for `ai-eval export --best-files`."""

import re
from pathlib import Path
from typing import NamedTuple

from ai_eval.cli.output import say, warn
from ai_eval.core.blobs import FINAL
from ai_eval.core.errors import CallError
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import LOSSES, Trial
from ai_eval.report.words import visible
from ai_eval.trial.steps import Peak, peak_of
from ai_eval.util.errors import EvalError, Problem, choose_from
from ai_eval.util.images import image_type
from ai_eval.util.values import digest
from ai_eval.workdirs.archive import WorkdirArchive
from ai_eval.workdirs.checkpoints import tree_at
from ai_eval.workdirs.tree import Tree, TreeEntry, Workdir, write_tree


class _Best(NamedTuple):
    """A case's trial with the highest peak."""

    trial: Trial
    peak: Peak


def write_best_files(run: Run, folder: Path, metric: str | None, archive: WorkdirArchive) -> bool:
    """Writes FOLDER/SUITE/CASE for each case whose steps were graded. Returns whether all were written."""
    if run.private:
        fix = "Export a run that was made without `private`."
        raise EvalError(Problem(f"run {run.id} is private, so it holds no files", fix=fix))
    key = _chosen_metric(run, metric)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EvalError(Problem("it is not an empty folder", str(folder), fix="Name a new one."))
    wrote_all = True
    for suite in run.suites:
        for trial, peak in _best_trials(suite, key):
            target = folder / _folder_name(suite.title) / _folder_name(trial.case)
            try:
                tree = _files_of(trial, peak.step or FINAL, archive)
                target.parent.mkdir(parents=True, exist_ok=True)
                write_tree(tree, target)
            except (CallError, OSError, ValueError) as error:
                warn(visible(f"{target} can't be written: {error}"))
                wrote_all = False
            else:
                when = f"step {peak.step}" if peak.step else "the end"
                say(visible(f"{target}: {key} {peak.best:.3g} at {when} of trial {trial.attempt}"))
    return wrote_all


def _chosen_metric(run: Run, metric: str | None) -> str:
    trials = (trial for suite in run.suites for trial in suite.trials)
    keys = sorted({grade.key for trial in trials for grade in trial.scores if peak_of(grade)})
    if not keys:
        fix = "It needs steps that keep `files`, and an evaluator with `each_step: true`."
        raise EvalError(Problem(f"run {run.id} holds no graded step", fix=fix))
    if metric is None and len(keys) > 1:
        fix = f"Choose with --metric: {', '.join(keys)}."
        raise EvalError(Problem("several metrics graded the steps", fix=fix))
    if metric is not None and metric not in keys:
        raise EvalError(Problem(f"no metric '{metric}' graded the steps", fix=choose_from(metric, keys)))
    return metric or keys[0]


def _best_trials(suite: SuiteResult, key: str) -> list[_Best]:
    by_case: dict[str, _Best] = {}
    for trial in suite.trials:
        grade = trial.grade(key)
        peak = peak_of(grade) if grade else None
        if peak and (trial.case not in by_case or peak.best > by_case[trial.case].peak.best):
            by_case[trial.case] = _Best(trial, peak)
    return list(by_case.values())


def _files_of(trial: Trial, step: int, archive: WorkdirArchive) -> Tree:
    """Returns the files that a step kept, or else its image. Raises `CallError` if there is neither."""
    checkpoint = next((each for each in trial.checkpoints if each.step == step), None)
    if checkpoint and trial.work:
        start = Workdir({}) if trial.work.start == Workdir({}).digest else archive.find(trial.work.start)
        if start is None:
            warn(visible(f"warning: {trial.case}: its workdir is not stored here; only changes are written."))
        return tree_at(checkpoint, start.tree if start else {}, trial.blobs)
    image = trial.image_at(step)
    if media_type := image_type(image):
        return {f"output.{media_type.removeprefix('image/')}": TreeEntry("file", image)}
    raise CallError(LOSSES[trial.loss] if trial.loss else "its best step kept no files")


def _folder_name(name: str) -> str:
    """Returns a name that is safe as one folder. If it had to change, a digest keeps it apart from others."""
    safe = re.sub(r"[^\w.=-]+", "-", name).strip(".-")[:50]
    return name if safe and safe == name else f"{safe}-{digest(name)[:6]}".lstrip("-")

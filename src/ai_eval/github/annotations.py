"""Marks on the lines of broken cases and invalid modules."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from statistics import fmean

from ai_eval.core.results import SuiteResult
from ai_eval.github.artifacts import Contents
from ai_eval.github.runner import Annotation, Level
from ai_eval.report.words import bar

_Mark = tuple[str, str | None, int | None]


def annotations_for(contents: Contents, project: Path, workspace: Path) -> Iterator[Annotation]:
    """Worst first, since the runner shows ten of a level."""
    place = cache(partial(_in_repository, project, workspace))
    for problem in contents.job.problems:
        yield Annotation("error", str(problem), place(problem.file), problem.line)
    if run := contents.run:
        for describe in (_errored_cases, _broken_cases, _missed_thresholds):
            for suite in run.suites:
                level: Level = "error" if suite.gate and run.verdict != "pass" else "warning"
                for message, file, line in describe(suite):
                    yield Annotation(level, f"{suite.title}: {message}", place(file), line)


def _in_repository(project: Path, workspace: Path, file: str | None) -> str | None:
    """A project's file as GitHub names it: from the top of the repository."""
    try:
        path = (project / (file or "")).resolve()
        return path.relative_to(workspace.resolve()).as_posix() if path.is_file() else None
    except (OSError, ValueError):
        return None


def _on_cases(suite: SuiteResult, messages: dict[str, str]) -> Iterator[_Mark]:
    for case in suite.cases:
        if case.id in messages:
            line = case.line or (None if case.file else suite.line)
            yield f"case {case.id} {messages[case.id]}", case.file or suite.module, line


def _errored_cases(suite: SuiteResult) -> Iterator[_Mark]:
    kinds = {trial.case: trial.error.partition(":")[0] for trial in suite.trials if trial.error}
    return _on_cases(suite, {case: f"errored ({kind})" for case, kind in kinds.items()})


def _broken_cases(suite: SuiteResult) -> Iterator[_Mark]:
    regressed = set(suite.regressed)
    verb = {"broke": "broke", "unconfirmed": "is worse (unconfirmed)"}
    messages = {}
    for each in suite.findings:
        if each.case in regressed and each.status in verb and each.before and each.after:
            change = f"from {fmean(each.before):.0%} to {fmean(each.after):.0%}"
            messages[each.case] = f"{verb[each.status]} on {each.metric}, {change}"
    return _on_cases(suite, messages)


def _missed_thresholds(suite: SuiteResult) -> Iterator[_Mark]:
    for metric in suite.metrics:
        if metric.gate and metric.under:
            yield f"{metric.key} is under its threshold of {bar(metric.threshold)}", suite.module, suite.line

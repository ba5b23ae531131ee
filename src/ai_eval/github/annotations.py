"""Builds the annotations that GitHub shows on the lines of broken cases and invalid modules."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from ai_eval.core.results import SuiteResult
from ai_eval.github.artifacts import ArtifactContents
from ai_eval.github.runner import Annotation, Level
from ai_eval.report.words import bar

_STATUS_PHRASES = {"broke": "broke", "unconfirmed": "is worse (unconfirmed)"}


class _LineMessage(NamedTuple):
    """A message about a line of a project file."""

    message: str
    file: str | None
    line: int | None


def annotations_for(contents: ArtifactContents, project: Path, workspace: Path) -> Iterator[Annotation]:
    """Yields a job's annotations. The worst come first, because GitHub shows only ten of each level."""
    repository_path = cache(partial(_repository_path, project, workspace))
    for problem in contents.job.problems:
        yield Annotation("error", str(problem), repository_path(problem.file), problem.line)
    run = contents.run
    if run is None:
        return
    for find_messages in (_errored_cases, _broken_cases, _missed_thresholds):
        for suite in run.suites:
            level: Level = "error" if suite.gate and run.verdict != "pass" else "warning"
            for message, file, line in find_messages(suite):
                yield Annotation(level, f"{suite.title}: {message}", repository_path(file), line)


def _repository_path(project: Path, workspace: Path, file: str | None) -> str | None:
    """Returns a project file's path from the top of the repository, or None if it is not a file in there."""
    try:
        path = (project / (file or "")).resolve()
        return path.relative_to(workspace.resolve()).as_posix() if path.is_file() else None
    except (OSError, ValueError):
        return None


def _at_case_lines(suite: SuiteResult, messages_by_case: dict[str, str]) -> Iterator[_LineMessage]:
    """Puts each message at the line that defines its case, or at the suite's line if that is unknown."""
    for case in suite.cases:
        if case.id not in messages_by_case:
            continue
        message = f"case {case.id} {messages_by_case[case.id]}"
        if case.file:
            yield _LineMessage(message, case.file, case.line)
        else:
            yield _LineMessage(message, suite.module, case.line or suite.line)


def _errored_cases(suite: SuiteResult) -> Iterator[_LineMessage]:
    messages = {trial.case: f"errored ({trial.error_kind})" for trial in suite.trials if trial.error}
    return _at_case_lines(suite, messages)


def _broken_cases(suite: SuiteResult) -> Iterator[_LineMessage]:
    regressed = set(suite.regressed)
    messages = {}
    for finding in suite.findings:
        phrase = _STATUS_PHRASES.get(finding.status)
        if phrase and finding.case in regressed and finding.before and finding.after:
            change = f"from {fmean(finding.before):.0%} to {fmean(finding.after):.0%}"
            messages[finding.case] = f"{phrase} on {finding.metric}, {change}"
    return _at_case_lines(suite, messages)


def _missed_thresholds(suite: SuiteResult) -> Iterator[_LineMessage]:
    for metric in suite.metrics:
        if metric.gate and metric.under:
            message = f"{metric.key} is under its threshold of {bar(metric.threshold)}"
            yield _LineMessage(message, suite.module, suite.line)

"""Builds the annotations that GitHub shows on the lines of broken cases and invalid modules."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.github.artifacts import ArtifactContents
from ai_eval.github.runner import Annotation, Level
from ai_eval.report.dumps import places_carrying_fall, worst_findings
from ai_eval.report.errors import ErrorGroup, error_groups
from ai_eval.report.words import bar
from ai_eval.util.values import pluralize

_STATUS_PHRASES = {"broke": "broke", "unconfirmed": "is worse (unconfirmed)", "worse": "fell"}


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

    def annotation(suite: SuiteResult, found: _LineMessage, may_decide: bool = True) -> Annotation:
        level: Level = "error" if may_decide and suite.gate and run.verdict != "pass" else "warning"
        return Annotation(level, f"{suite.title}: {found.message}", repository_path(found.file), found.line)

    for group in error_groups(run):
        yield annotation(group.suite, _error_message(group), not group.is_old or run.mostly_errors)
    for find_messages in (_worse_cases, _missed_thresholds):
        for suite in run.suites:
            yield from (annotation(suite, found) for found in find_messages(suite))


def _repository_path(project: Path, workspace: Path, file: str | None) -> str | None:
    """Returns a project file's path from the top of the repository, or None if it is not a file in there."""
    try:
        path = (project / (file or "")).resolve()
        return path.relative_to(workspace.resolve()).as_posix() if path.is_file() else None
    except (OSError, ValueError):
        return None


def _at_case_line(suite: SuiteResult, case: CaseRecord, what: str) -> _LineMessage:
    """Puts a message at the line that defines its case, or at the suite's line if that is unknown."""
    message = f"case {case.id} {what}"
    if case.file:
        return _LineMessage(message, case.file, case.line)
    return _LineMessage(message, suite.module, case.line or suite.line)


def _error_message(group: ErrorGroup) -> _LineMessage:
    """Tells one cause of errors once, at the first case that has it."""
    first, *others = group.cases.values()
    what = f"errored ({group.example.error_kind})"
    if others:
        what += f", and so did {pluralize(len(others), 'more case')}"
    if group.is_old:
        what += ", as on the baseline"
    return _at_case_line(group.suite, first, what)


def _worse_cases(suite: SuiteResult) -> Iterator[_LineMessage]:
    """Yields the cases that regressed or that carry a fall, worst first. An error has its own message."""
    cases = {case.id: case for case in suite.cases}
    regressed = set(suite.regressed)
    carrying_fall = places_carrying_fall(suite)
    for case_id, finding in worst_findings(suite).items():
        phrase = _STATUS_PHRASES.get(finding.status)
        is_blamed = case_id in regressed or (finding.metric, case_id) in carrying_fall
        if not (phrase and is_blamed and finding.before and finding.after) or finding.ungraded == "errored":
            continue
        now = "skipped" if finding.ungraded else f"{fmean(finding.after):.0%}"
        change = f"from {fmean(finding.before):.0%} to {now}"
        yield _at_case_line(suite, cases[case_id], f"{phrase} on {finding.metric}, {change}")


def _missed_thresholds(suite: SuiteResult) -> Iterator[_LineMessage]:
    for metric in suite.metrics:
        if metric.gate and metric.fails_threshold:
            message = f"{metric.key} is under its threshold of {bar(metric.threshold)}"
            yield _LineMessage(message, suite.module, suite.line)

"""Where a job's result goes: the artifact's folder, the summary, annotations and the comment."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ai_eval.core.run import Run
from ai_eval.gate.causes import causes
from ai_eval.github.acceptance import LABEL
from ai_eval.github.artifacts import RUN_FILE, ArtifactNames, Contents
from ai_eval.github.client import ApiError, DeniedError
from ai_eval.github.comment import REPORT_LIMIT, PullComment, Stamp
from ai_eval.github.context import Context
from ai_eval.github.repository import Repository
from ai_eval.github.runner import SUMMARY_LIMIT, Annotation, write_summary
from ai_eval.report.escaping import inline
from ai_eval.report.markdown import Links, render_markdown, render_problems
from ai_eval.report.words import name
from ai_eval.util.errors import EvalError, Problem


def stage_artifact(context: Context, artifact_name: str, contents: Contents) -> dict[str, str]:
    """Write the folder that a later step uploads. Gives the outputs that describe it."""
    try:
        # Outside the workspace, and not hidden: upload-artifact skips hidden folders.
        folder = Path(tempfile.mkdtemp(prefix="ai-eval-", dir=context.temp))
    except OSError as error:
        raise EvalError(Problem(f"can't be written: {error.strerror}", str(context.temp))) from None
    contents.write(folder)
    run_file = str(folder / RUN_FILE) if contents.run else ""
    return {"artifact-name": artifact_name, "artifact-path": str(folder), "run-file": run_file}


@dataclass(frozen=True)
class Report:
    """The Markdown for one job's result."""

    context: Context
    names: ArtifactNames
    contents: Contents
    stamp: Stamp

    @cached_property
    def summary(self) -> str:
        return self._render(SUMMARY_LIMIT, summary_has_more=False)

    def comment(self, limit: int = REPORT_LIMIT) -> str:
        fits = len(self.summary.encode()) <= limit
        return self.summary if fits else self._render(limit, summary_has_more=True)

    def _render(self, limit: int, summary_has_more: bool) -> str:
        run, page = self.contents.run, self.context.run_url(self.stamp.run_id)
        links = Links(self.context.repository_url, page if summary_has_more else None, f"{page}#artifacts")
        if run is None:
            return render_problems(
                self.contents.job.problems, limit=limit, links=links, footer=self._footer(page)
            )
        return render_markdown(run, limit=limit, links=links, footer=self._advice(run) + self._footer(page))

    def _footer(self, page: str) -> str:
        parts = [
            self.names.given and inline([name(self.names.given)]),
            f"commit `{self.stamp.commit[:7]}`",
            f"[workflow run]({page})",
        ]
        return " · ".join(filter(None, parts))

    def _advice(self, run: Run) -> str:
        excusable = any(cause.excused for cause in causes(replace(run, excuse="accepted")))
        if run.verdict != "fail" or run.excuse or not excusable:
            return ""
        if self.contents.job.pull or self.context.event.merge_group:
            return (
                f"If this is intended, add the label `{LABEL}` to the pull request. It covers its present "
                "commit only, and excuses neither errors nor a missed threshold.\n\n"
            )
        if self.context.records_baseline:
            return "If pull requests are merged into this branch, add it to the input `baseline-branch`.\n\n"
        return ""


def publish(report: Report, repository: Repository, *, comment: bool) -> list[Annotation]:
    """Write the summary and the comment. A comment that can't be written leaves the verdict as it is."""
    context, pull = report.context, report.contents.job.pull
    write_summary(context.summary_file, report.summary)
    if not comment or pull is None:
        return []
    try:
        if not PullComment(repository, pull, report.names).write(report.comment(), report.stamp):
            print("The comment reports a newer run, so it stays as it is.")
    except DeniedError as error:
        why = (
            f"There is no comment: {error}. Pull requests from forks and Dependabot get a read-only token; "
            "the follow-up workflow in ai-eval's docs/action-forks.md comments for them. Otherwise give the "
            "job the permission `pull-requests: write`. The report is in the job summary."
        )
        return [Annotation("notice", why)]
    except ApiError as error:
        return [Annotation("warning", f"The comment could not be written: {error}. See the job summary.")]
    return []

"""Publishes a job's result as an artifact's folder, a job summary and a comment on the pull request."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ai_eval.core.run import Run
from ai_eval.gate.causes import causes
from ai_eval.github.acceptance import LABEL
from ai_eval.github.artifacts import RUN_FILE, ArtifactContents, ArtifactNames
from ai_eval.github.client import ApiError, DeniedError
from ai_eval.github.comment import REPORT_LIMIT, PullComment, RunStamp
from ai_eval.github.context import JobContext
from ai_eval.github.repository import Repository
from ai_eval.github.runner import SUMMARY_LIMIT, Annotation, write_summary
from ai_eval.report.escaping import inline
from ai_eval.report.markdown import Links, render_markdown, render_problems
from ai_eval.report.words import name
from ai_eval.util.errors import EvalError, Problem


def stage_artifact(context: JobContext, artifact_name: str, contents: ArtifactContents) -> dict[str, str]:
    """Writes the folder that a later step uploads, and returns the step outputs that describe it."""
    try:
        # The folder is outside the workspace. It is not hidden, because upload-artifact skips hidden folders.
        folder = Path(tempfile.mkdtemp(prefix="ai-eval-", dir=context.temp))
    except OSError as error:
        raise EvalError(Problem(f"can't be written: {error.strerror}", str(context.temp))) from None
    contents.write(folder)
    run_file = str(folder / RUN_FILE) if contents.run else ""
    return {"artifact-name": artifact_name, "artifact-path": str(folder), "run-file": run_file}


@dataclass(frozen=True)
class JobReport:
    """The Markdown for one job's result."""

    context: JobContext
    names: ArtifactNames
    contents: ArtifactContents
    stamp: RunStamp

    @cached_property
    def summary(self) -> str:
        """The text of the job summary."""
        return self._render(SUMMARY_LIMIT, summary_has_more=False)

    def comment(self, limit: int = REPORT_LIMIT) -> str:
        """Returns the comment's text: the summary if it fits, or else a shorter report that links to it."""
        if len(self.summary.encode()) <= limit:
            return self.summary
        return self._render(limit, summary_has_more=True)

    def _render(self, limit: int, summary_has_more: bool) -> str:
        run_url = self.context.run_url(self.stamp.run_id)
        summary_url = run_url if summary_has_more else None
        links = Links(self.context.repository_url, summary_url, f"{run_url}#artifacts")
        footer = self._footer(run_url)
        run = self.contents.run
        if run is None:
            return render_problems(self.contents.job.problems, limit=limit, links=links, footer=footer)
        return render_markdown(run, limit=limit, links=links, footer=self._advice(run) + footer)

    def _footer(self, run_url: str) -> str:
        use_name = inline([name(self.names.name_input)]) if self.names.name_input else ""
        parts = [use_name, f"commit `{self.stamp.commit[:7]}`", f"[workflow run]({run_url})"]
        return " · ".join(part for part in parts if part)

    def _advice(self, run: Run) -> str:
        """Returns a paragraph on how to accept the drop, if the run failed for an excusable cause."""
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


def _download_advice(context: JobContext, artifact_name: str) -> str:
    """Returns a paragraph with the commands that fetch this job's run and print it."""
    repository = context.repository_url.removeprefix("https://").removeprefix("github.com/")
    folder = f"{artifact_name}-{context.run_id}"
    return (
        "To read this run on your own machine:\n\n```sh\n"
        f"gh run download {context.run_id} --repo {repository} --name {artifact_name} --dir {folder}\n"
        f"ai-eval show {folder}/{RUN_FILE}\n```"
    )


def publish(
    report: JobReport, repository: Repository, *, artifact_name: str, comment: bool
) -> list[Annotation]:
    """Writes the job summary and the comment.

    A comment that can't be written must not change the verdict, so that failure is returned as an annotation.
    """
    summary = report.summary
    if report.contents.run:
        summary += f"\n\n{_download_advice(report.context, artifact_name)}"
    write_summary(report.context.summary_file, summary)
    pull = report.contents.job.pull
    if not comment or pull is None:
        return []
    try:
        written = PullComment(repository, pull, report.names).write(report.comment(), report.stamp)
        if not written:
            print("The comment reports a newer run, so it stays as it is.")
    except DeniedError as error:
        why = (
            f"There is no comment: {error}. Pull requests from forks get a read-only token; "
            "the follow-up workflow in ai-eval's docs/guides/action-forks.md comments for them. "
            "Otherwise give the job the permission `pull-requests: write`. "
            "The report is in the job summary."
        )
        return [Annotation("notice", why)]
    except ApiError as error:
        return [Annotation("warning", f"The comment could not be written: {error}. See the job summary.")]
    return []

"""The job that the Action runs: GitHub's baseline before the run, and the report on GitHub after it."""

import base64
import os
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from ai_eval.core.run import Run
from ai_eval.github.annotations import annotations_for
from ai_eval.github.artifacts import ArtifactContents, ArtifactNames, JobRecord
from ai_eval.github.base_commit import base_commit
from ai_eval.github.baseline import BaselineQuery, find_baseline, unfit_reason
from ai_eval.github.client import ApiError
from ai_eval.github.comment import RunStamp
from ai_eval.github.context import JobContext
from ai_eval.github.decision import decide_baseline, previous_baseline
from ai_eval.github.publish import JobReport, publish, stage_artifact
from ai_eval.github.repository import Repository
from ai_eval.github.runner import Annotation, set_outputs
from ai_eval.github.shards import JoinInputs, collect_shards
from ai_eval.runner.exit_codes import CANT_START, INTERRUPTED
from ai_eval.runner.request import BaseSource, RunRequest
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.secrets import Masker


@dataclass(frozen=True)
class JobOptions:
    """The flags of `ai-eval github` that concern GitHub. Each field has the name of its flag's `dest`."""

    name: str = ""
    no_comment: bool = False
    private: bool = False
    shard: tuple[int, int] | None = None
    baseline_branches: Sequence[str] = ()
    require_baseline: bool = False
    join: bool = False
    cannot_start: Sequence[str] = ()
    """Reasons that the Action's earlier steps found why no run can be made."""


@dataclass(frozen=True)
class Job:
    """One job of a workflow. `evaluate` makes the run, and `report` tells GitHub the result."""

    context: JobContext
    repository: Repository
    options: JobOptions
    stamp: RunStamp
    project_root: Path
    log: Callable[[str], None]

    @property
    def names(self) -> ArtifactNames:
        return ArtifactNames(self.options.name)

    def evaluate(
        self, read_request: Callable[[], RunRequest], execute: Callable[[RunRequest], tuple[Run, int]]
    ) -> tuple[ArtifactContents, int]:
        """Returns what to report, and the exit code. `execute` gives a request's run and exit code.

        It never raises. A failure is reported too, so that no earlier green comment outlives it.
        """
        pull = self.context.event.pull_request
        record = JobRecord(pull=pull.number if pull else None)
        try:
            self._check_can_start()
            request = self._completed(read_request())
            run, code = execute(request)
        except KeyboardInterrupt:
            return self._failed(
                record, EvalError("The job was cancelled before its first trial")
            ), INTERRUPTED
        except EvalError as error:
            return self._failed(record, error), CANT_START
        except Exception as error:
            self.log(self._mask(traceback.format_exc()))
            problem = Problem(f"ai-eval itself failed ({type(error).__name__})", fix="See the log.")
            return self._failed(record, EvalError(problem)), CANT_START
        if code != INTERRUPTED:
            selectors = () if request.all else tuple(request.selectors)
            reused = request.baseline.id if request.reuse and request.baseline else None
            record = replace(record, selectors=selectors, reused_baseline=reused)
        return ArtifactContents(run, record), code

    def _check_can_start(self) -> None:
        if self.options.cannot_start:
            raise EvalError(*self.options.cannot_start)
        if self.context.event_name == "pull_request_target":
            message = "On `pull_request_target` the evals would measure the base, or give a fork the secrets"
            raise EvalError(
                Problem(message, fix="Use `pull_request`; see ai-eval's docs/guides/action-forks.md.")
            )

    def _completed(self, request: RunRequest) -> RunRequest:
        """Adds what GitHub knows to the request that the flags made."""
        context = self.context
        request = replace(
            request, record_baseline=context.records_baseline, origin=context.origin, secrets=[context.token]
        )
        request = replace(request, base=self._base_source(), refresh_days=self._refresh_days(request))
        request = self._with_shards(request) if self.options.join else self._with_baseline(request)
        # Reuse puts a placeholder in place of a missing key, which a run that is all live must not get.
        has_replies = request.baseline is not None and not request.baseline.private
        return replace(request, reuse=_may_reuse(request) and has_replies)

    def _refresh_days(self, request: RunRequest) -> float | None:
        """A pull request reuses replies of any age. A scheduled run reuses none, so that it shows drift."""
        if not self.context.records_baseline or self.context.event_name == "schedule":
            return None
        return request.refresh_days or None

    def _base_source(self) -> BaseSource:
        context = self.context
        fetch_config = {}
        if context.token:  # Git sends this header only to GitHub, as it does for actions/checkout.
            credentials = base64.b64encode(f"x-access-token:{context.token}".encode()).decode()
            fetch_config[f"http.{context.server_url}/.extraheader"] = f"AUTHORIZATION: basic {credentials}"
        find_commit = self._find_base_commit if context.target_branch else None
        return BaseSource(find_commit, fetch_config, context.workflow_path)

    def _find_base_commit(self) -> str:
        try:
            return base_commit(self.context, self.repository)
        except ApiError as error:
            raise EvalError(str(error)) from None

    def _with_shards(self, request: RunRequest) -> RunRequest:
        """Turns the request into one that joins the shards which this workflow run uploaded."""
        join_inputs = JoinInputs(
            self.context.origin.commit, request.selectors, request.threshold, request.private
        )
        shards = collect_shards(self.repository, self.context.run_id, self.names, join_inputs)
        reuse = bool(shards.reused_baselines)
        request = replace(request, merge=shards.runs, selectors=shards.selectors, all=False, reuse=reuse)
        request = self._with_baseline(request)
        if not request.record_baseline:
            shards.check_compared_with(request.baseline)
            return request
        # Another merge may have recorded a baseline since the shards began. That must not cost this one.
        is_same = request.baseline is not None and shards.reused_baselines == {request.baseline.id}
        runs = [structs.replace(run, shard_baseline=None) for run in shards.runs]
        return replace(request, merge=runs, reuse=is_same)

    def _with_baseline(self, request: RunRequest) -> RunRequest:
        """Looks the baseline up among the repository's artifacts, unless the request has one."""
        request = replace(request, all=request.all or not request.selectors)
        branches = tuple(self.options.baseline_branches or [self.context.default_branch])
        query = BaselineQuery(self.names.baseline, branches, () if request.all else tuple(request.selectors))
        if request.shard:
            # A shard gives no verdict, so it needs a baseline only to reuse its replies.
            if request.baseline or not _may_reuse(request):
                return request
            look_up = previous_baseline if request.record_baseline else find_baseline
            return replace(request, baseline=look_up(self.context, self.repository, query, self.log).run)
        decision = decide_baseline(
            self.context,
            self.repository,
            query,
            given=request.baseline,
            required=self.options.require_baseline,
            log=self.log,
        )
        return replace(
            request,
            baseline=decision.baseline,
            excuse=decision.excuse or request.excuse,
            notes=[*request.notes, *decision.notes],
        )

    def _failed(self, record: JobRecord, error: EvalError) -> ArtifactContents:
        problems = tuple(map(self._publishable, error.cleaned(self._mask).problems))
        return ArtifactContents(None, replace(record, problems=problems))

    def _mask(self, text: str) -> str:
        return Masker(os.environ, [self.context.token])(text)

    def _publishable(self, problem: Problem) -> Problem:
        if not (self.options.private and problem.file):
            return problem
        fix = "Its text is left out, as it may quote a case; `ai-eval --all --check` shows it."
        return Problem("there is a problem here", problem.file, problem.line, fix)

    def report(self, contents: ArtifactContents, code: int, annotations: list[Annotation]) -> None:
        """Stages the artifact, writes the summary, comment and outputs, and adds to `annotations`."""
        run = contents.run
        shard = self.options.shard
        artifact_name = self.names.shard(*shard) if shard else self._artifact_name(run)
        outputs = stage_artifact(self.context, artifact_name, contents)
        if not (shard and run):  # The job that joins the shards marks their cases.
            annotations += annotations_for(contents, self.project_root, self.context.workspace)
        report = JobReport(self.context, self.names, contents, self.stamp)
        comment = not (shard or self.options.no_comment)
        annotations += publish(report, self.repository, artifact_name=artifact_name, comment=comment)
        verdict = run.verdict if run else "error"
        set_outputs(self.context.output_file, {**outputs, "verdict": verdict or "", "exit-code": str(code)})

    def _artifact_name(self, run: Run | None) -> str:
        if run and self.context.records_baseline:
            reason = unfit_reason(run)
            if reason is None:
                return self.names.baseline
            run.notes.append(f"This run is not kept as a baseline: {reason}.")
        return self.names.run


def _may_reuse(request: RunRequest) -> bool:
    """A run that records a baseline takes replies over only with `refresh-days`."""
    return request.reuse and (not request.record_baseline or request.refresh_days is not None)

"""Collecting the shards that the other jobs of this workflow run uploaded."""

from collections.abc import Sequence
from dataclasses import dataclass

from ai_eval.core.run import Run
from ai_eval.github.artifacts import ArtifactNames, ExpiredError, JobRecord, fetch
from ai_eval.github.client import ApiError
from ai_eval.github.repository import Repository
from ai_eval.github.resources import Artifact
from ai_eval.util.errors import EvalError, Problem


@dataclass(frozen=True)
class Joining:
    """What the joining job was given. It can't apply these to trials that are made, so shards must agree."""

    commit: str | None
    selectors: Sequence[str]
    threshold: float | None
    private: bool

    def differing_input(self, run: Run, job: JobRecord) -> str | None:
        if self.selectors and set(self.selectors) != set(job.selectors):
            return "selectors"
        thresholds = {metric.threshold for suite in run.suites for metric in suite.metrics}
        if self.threshold is not None and thresholds - {self.threshold}:
            return "threshold"
        return "private" if run.private != self.private else None


@dataclass(frozen=True)
class Shards:
    runs: list[Run]
    selectors: tuple[str, ...]
    reused_baselines: set[str]

    def check_compared_with(self, baseline: Run | None) -> None:
        """The gate pairs a reused reply with the baseline's own, so it must be that very baseline."""
        if self.reused_baselines - {baseline.id if baseline else None}:
            message = "The baseline has changed since the shards reused its replies"
            raise EvalError(Problem(message, fix="Re-run all jobs."))


def collect_shards(repository: Repository, run_id: int, names: ArtifactNames, joining: Joining) -> Shards:
    """Whether they make a whole is for `join` to say."""
    try:
        # A re-run job leaves a second artifact of its name; the newest counts.
        newest = {each.name: each for each in reversed(repository.artifacts_of(run_id))}
        ours = [newest[name] for name in sorted(newest) if names.is_shard(name)]
        shards = [_read(repository, artifact, joining) for artifact in ours]
    except ApiError as error:
        fix = "Check that the job has the permission `actions: read`, and re-run it."
        raise EvalError(Problem(f"The shards could not be downloaded: {error}", fix=fix)) from None
    if not shards:
        fix = "See the logs of the shard jobs. This job must come after them (`needs`), with the same `name`."
        raise EvalError(Problem("This workflow run has no shards to join", fix=fix))
    reused = {job.reused_baseline for _, job in shards if job.reused_baseline}
    return Shards([run for run, _ in shards], shards[0][1].selectors, reused)


def _read(repository: Repository, artifact: Artifact, joining: Joining) -> tuple[Run, JobRecord]:
    try:
        contents = fetch(repository, artifact)
    except (ExpiredError, EvalError) as error:
        cause = error.problems[0].message if isinstance(error, EvalError) else "it has expired"
        message = f"The shard `{artifact.name}` can't be read: {cause}"
        raise EvalError(Problem(message, fix="Re-run all jobs.")) from None
    if contents.run is None:
        raise EvalError(f"The shard `{artifact.name}` could not start", *contents.job.problems)
    if contents.run.origin.commit != joining.commit:
        message = f"The shard `{artifact.name}` ran on another commit than this job"
        raise EvalError(Problem(message, fix="Re-run all jobs."))
    if name := joining.differing_input(contents.run, contents.job):
        message = f"The shard `{artifact.name}` and this job differ in the input `{name}`"
        raise EvalError(Problem(message, fix="Give the shards and this job the same value."))
    return contents.run, contents.job

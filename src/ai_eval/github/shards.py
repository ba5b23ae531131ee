"""Collects the shards that the other jobs of this workflow run uploaded."""

from collections.abc import Sequence
from dataclasses import dataclass

from ai_eval.core.run import Run
from ai_eval.github.artifacts import ArtifactExpiredError, ArtifactNames, JobRecord, fetch_contents
from ai_eval.github.client import ApiError
from ai_eval.github.repository import Repository
from ai_eval.github.resources import Artifact
from ai_eval.util.errors import EvalError, Problem


@dataclass(frozen=True)
class JoinInputs:
    """The inputs of the job that joins the shards.

    That job can't apply them to trials that have already run, so every shard must have had the same inputs.
    """

    commit: str | None
    selectors: Sequence[str]
    threshold: float | None
    private: bool

    def differing_input(self, run: Run, job: JobRecord) -> str | None:
        """Returns the name of an input that had another value in the shard, or None if they all agree."""
        if self.selectors and set(self.selectors) != set(job.selectors):
            return "selectors"
        thresholds = {metric.threshold for suite in run.suites for metric in suite.metrics}
        if self.threshold is not None and thresholds - {self.threshold}:
            return "threshold"
        if run.private != self.private:
            return "private"
        return None


@dataclass(frozen=True)
class Shards:
    """The shards of one workflow run."""

    runs: list[Run]
    selectors: tuple[str, ...]
    reused_baselines: set[str]
    """The ids of the baselines whose model replies the shards reused."""

    def check_compared_with(self, baseline: Run | None) -> None:
        """Raises `EvalError` if a shard reused the replies of any other baseline than this one.

        The gate pairs each reused reply with its original, which only that same baseline holds.
        """
        baseline_id = baseline.id if baseline else None
        if any(reused_id != baseline_id for reused_id in self.reused_baselines):
            message = "The baseline has changed since the shards reused its replies"
            raise EvalError(Problem(message, fix="Re-run all jobs."))


def collect_shards(
    repository: Repository, run_id: int, names: ArtifactNames, join_inputs: JoinInputs
) -> Shards:
    """Downloads the shards of a workflow run. Missing shards are detected later, when the runs are joined."""
    try:
        # A job that was re-run leaves a second artifact with the same name, and the newest one counts.
        newest = {artifact.name: artifact for artifact in reversed(repository.artifacts_of(run_id))}
        shard_names = sorted(name for name in newest if names.is_shard(name))
        shards = [_read_shard(repository, newest[name], join_inputs) for name in shard_names]
    except ApiError as error:
        fix = "Check that the job has the permission `actions: read`, and re-run it."
        raise EvalError(Problem(f"The shards could not be downloaded: {error}", fix=fix)) from None
    if not shards:
        fix = "See the logs of the shard jobs. This job must come after them (`needs`), with the same `name`."
        raise EvalError(Problem("This workflow run has no shards to join", fix=fix))
    _, first_job = shards[0]
    return Shards(
        runs=[run for run, _ in shards],
        selectors=first_job.selectors,
        reused_baselines={job.reused_baseline for _, job in shards if job.reused_baseline},
    )


def _read_shard(repository: Repository, artifact: Artifact, join_inputs: JoinInputs) -> tuple[Run, JobRecord]:
    """Downloads one shard, and checks that it ran on the same commit and inputs as the joining job."""
    try:
        contents = fetch_contents(repository, artifact)
    except (ArtifactExpiredError, EvalError) as error:
        cause = error.problems[0].message if isinstance(error, EvalError) else "it has expired"
        message = f"The shard `{artifact.name}` can't be read: {cause}"
        raise EvalError(Problem(message, fix="Re-run all jobs.")) from None
    if contents.run is None:
        raise EvalError(f"The shard `{artifact.name}` could not start", *contents.job.problems)
    if contents.run.origin.commit != join_inputs.commit:
        message = f"The shard `{artifact.name}` ran on another commit than this job"
        raise EvalError(Problem(message, fix="Re-run all jobs."))
    if name := join_inputs.differing_input(contents.run, contents.job):
        message = f"The shard `{artifact.name}` and this job differ in the input `{name}`"
        raise EvalError(Problem(message, fix="Give the shards and this job the same value."))
    return contents.run, contents.job

"""The search for a baseline where the artifacts fill many pages."""

import math

import pytest
from support.github.documents import run_document, zipped
from support.github.stand_in import FORK, Fault
from support.github.world import WORKFLOW, git

from ai_eval.github.baseline import BaselineQuery, find_baseline
from ai_eval.github.client import Client
from ai_eval.github.context import read_context
from ai_eval.github.repository import Repository
from ai_eval.util.errors import EvalError

NAME = "ai-eval-baseline"
ARCHIVE = zipped({"run.json": run_document()})
BUSY = 250


def push(world, count, name=NAME, expired=False, **run):
    """Pushes commits to main. Each starts a run that uploads an artifact, and a run of another workflow."""
    commits = world.add_commits(count)
    for commit in commits:
        world.api.add_artifact(world.on_push_of(commit, **run).run_id, name, ARCHIVE, expired=expired)
        world.on_push_of(commit, path=".github/workflows/deploy.yml")
    return commits


@pytest.fixture
def look_up(world, monkeypatch):
    def look_up(trigger=None, branches=("main",)):
        """Gives the baseline's commit, or else why there is none, and the number of requests."""
        environment = world.start_job(trigger or world.on_pull(world.open_pull()))
        monkeypatch.chdir(environment["GITHUB_WORKSPACE"])
        context = read_context(environment)
        repository = Repository(Client(context.api_url, context.token, lambda _: None), context.repository)
        before = len(world.api.traffic)
        found = find_baseline(context, repository, BaselineQuery(NAME, branches), print)
        return found.run.origin.commit if found.run else found.why_missing, len(world.api.traffic) - before

    return look_up


@pytest.mark.parametrize(("pushes", "at_base", "further_back"), [(5, 3, 5), (BUSY, 5, 8), (5000, 5, 8)])
@pytest.mark.slow
def test_the_requests_do_not_grow_with_the_pushes(world, look_up, pushes, at_base, further_back):
    last = push(world, pushes)[-1]
    assert look_up() == (last, at_base)
    world.add_commits(60)  # These have no run.
    assert look_up() == (last, further_back)


@pytest.mark.parametrize("pushes", [5, 5000])
@pytest.mark.slow
def test_that_there_is_no_baseline_takes_two_requests(world, look_up, pushes):
    push(world, pushes, name="coverage")
    assert look_up() == ("There is no baseline yet for `main`", 2)


@pytest.mark.parametrize("pushes", [BUSY, 5000])
@pytest.mark.slow
def test_that_all_baselines_have_expired_takes_five_requests(world, look_up, pushes):
    last = push(world, pushes, expired=True)[-1]
    assert look_up() == (f"The baseline of `main` at `{last[:7]}` has expired", 5)


@pytest.mark.slow
def test_an_expired_baseline_does_not_hide_earlier_ones_that_were_kept_longer(world, look_up):
    kept = push(world, BUSY)[-1]
    push(world, 2, expired=True)
    assert look_up()[0] == kept


@pytest.mark.slow
def test_a_base_far_behind_the_tip_gets_no_later_commits_baseline(world, look_up):
    nearest = push(world, BUSY)[-1]
    push(world, 1, name="ai-eval-run")
    trigger = world.on_pull(world.open_pull())
    push(world, 1000)
    assert look_up(trigger) == (nearest, 9)


@pytest.mark.slow
def test_a_commit_that_was_force_pushed_away_is_not_used(world, look_up):
    commits = push(world, BUSY)
    git(world.origin, "reset", "--hard", commits[-3])
    world.commit()
    assert look_up()[0] == commits[-3]


@pytest.mark.parametrize("distance", [0, 2])
@pytest.mark.parametrize(
    "uploader", [{"head_repository": FORK}, {"event": "pull_request"}, {"head_branch": "feature"}], ids=str
)
@pytest.mark.slow
def test_a_flood_of_untrusted_artifacts_is_neither_read_nor_hides_the_baseline(
    world, look_up, uploader, distance
):
    honest = push(world, 1)[0]
    for commit in world.add_commits(BUSY):
        run_id = world.on_push_of(commit).run_id
        world.api.runs[run_id].update(uploader)
        world.api.add_artifact(run_id, NAME, ARCHIVE)
    for _ in range(distance):
        world.commit()
    assert look_up()[0] == honest
    assert len(world.api.storage_traffic) == 1


@pytest.mark.slow
def test_many_runs_that_uploaded_nothing_do_not_hide_the_baseline(world, look_up):
    last = push(world, BUSY)[-1]
    push(world, 30, name="ai-eval-run")
    assert look_up()[0] == last


@pytest.mark.slow
def test_another_workflow_may_record_the_baselines(world, look_up):
    last = push(world, BUSY, path=WORKFLOW.replace("ai-eval", "record"))[-1]
    world.commit()
    assert look_up() == (last, 9)


@pytest.mark.parametrize("branches", [("main",), ("main", "release/*")])
@pytest.mark.slow
def test_a_pull_request_into_another_branch_gets_the_baseline_where_that_left_main(world, look_up, branches):
    fork_point = push(world, 1000)[-1]
    world.commit(branch="feature")
    push(world, 20)
    commit, requests = look_up(world.on_pull(world.open_pull(base="feature")), branches)
    assert commit == fork_point and requests <= 9


@pytest.mark.slow
@pytest.mark.parametrize("request_line", ["actions/runs$", "yml/runs$", r"\d/artifacts$", "commits$"])
def test_an_api_that_is_down_is_never_taken_for_no_baseline(world, look_up, request_line):
    push(world, BUSY)
    world.commit()
    world.api.faults.append(Fault(request_line, 500, times=math.inf))
    with pytest.raises(EvalError, match="could not be looked up"):
        look_up()

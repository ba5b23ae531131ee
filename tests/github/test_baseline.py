import math
import struct

import pytest
from support.github.documents import run_document, zipped
from support.github.stand_in import FORK, Fault
from support.github.world import git

from ai_eval.github import candidates
from ai_eval.github.baseline import BaselineQuery, find_baseline
from ai_eval.github.client import Client
from ai_eval.github.context import read_context
from ai_eval.github.repository import Repository
from ai_eval.util.errors import EvalError

NAME = "ai-eval-baseline"


def record(world, run_id, trigger=None, selectors=(), **fields):
    archive = zipped({"run.json": run_document(run_id, **fields), "job.json": {"selectors": selectors}})
    return world.api.add_artifact((trigger or world.on_branch()).run_id, NAME, archive)


@pytest.fixture
def look_up(world, monkeypatch):
    def look_up(trigger=None, *, selectors=(), checkout=None, sleep=lambda _: None, variables=None):
        environment = world.start_job(trigger or world.on_pull(world.open_pull()), checkout)
        monkeypatch.chdir(environment["GITHUB_WORKSPACE"])
        for name, value in (variables or {}).items():
            monkeypatch.setenv(name, value)
        context = read_context(environment)
        repository = Repository(Client(context.api_url, context.token, sleep), context.repository)
        return find_baseline(context, repository, BaselineQuery(NAME, ("main",), selectors), print)

    return look_up


@pytest.mark.slow
def test_the_base_commits_baseline_needs_no_warning(world, look_up):
    record(world, "older")
    base = world.commit()
    record(world, "base")
    found = look_up()
    assert (found.run.id, found.run.origin.commit, found.run.origin.branch) == ("base", base, "main")
    assert found.notes == []


@pytest.mark.slow
def test_a_commit_later_than_the_base_is_never_used(world, look_up):
    record(world, "earlier")
    base = world.commit()
    trigger = world.on_pull(world.open_pull())
    world.commit()
    record(world, "later")
    found = look_up(trigger)
    assert found.run.id == "earlier"
    assert f"not the base commit `{base[:7]}`" in found.notes[0]


@pytest.mark.parametrize("variables", [{}, {"PATH": ""}], ids=["git", "no git"])
@pytest.mark.slow
def test_the_merge_commit_names_the_base_when_the_payload_lags(world, look_up, variables):
    record(world, "when-opened")
    number = world.open_pull()
    world.commit()
    record(world, "true-base")
    assert look_up(world.on_pull(number), variables=variables).run.id == "true-base"


@pytest.mark.slow
def test_a_checkout_of_the_branch_itself_is_compared_with_where_it_forked(world, look_up):
    record(world, "fork-point")
    number = world.open_pull()
    pull = world.api.pulls[number]
    pull["base"]["sha"] = world.commit()
    record(world, "newer-main")
    assert look_up(world.on_pull(number), checkout=pull["head"]["sha"]).run.id == "fork-point"


@pytest.mark.parametrize(
    "uploader",
    [
        {"head_repository": FORK},
        {"event": "pull_request"},
        {"event": "workflow_run"},
        {"event": "issue_comment"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_an_untrusted_artifact_is_not_even_downloaded(world, look_up, uploader):
    record(world, "honest")
    trigger = world.on_branch()
    world.api.runs[trigger.run_id].update(uploader)
    planted = record(world, "planted", trigger)
    assert look_up().run.id == "honest"
    assert not [each for each in world.api.traffic if f"/{planted['id']}/zip" in each.path]


@pytest.mark.slow
@pytest.mark.parametrize("event", ["push", "schedule", "workflow_dispatch"])
def test_the_newest_of_a_commit_wins_on_any_page_even_from_a_red_run(world, look_up, event):
    first = world.on_branch()
    for index in range(230):
        record(world, f"old-{index}", first)
    record(world, "newest", world.on_branch(event, conclusion="failure"), verdict="fail")
    assert look_up().run.id == "newest"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"errors": 3}, "most of its trials errored"),
        ({"finished": False}, "it was cut off"),
        ({"selection": {"cases": ["1"]}}, "only some of the cases"),
    ],
)
def test_an_unfit_run_is_passed_over(world, look_up, fields, reason):
    record(world, "fit", errors=2)
    record(world, "unfit", **fields)
    found = look_up()
    assert found.run.id == "fit"
    assert reason in found.notes[0]


@pytest.mark.slow
def test_a_run_of_a_few_modules_serves_only_those(world, look_up):
    record(world, "full")
    record(world, "few", selectors=["router"], selection={})
    assert look_up().run.id == "full"
    assert look_up(selectors=("router", "summary")).run.id == "full"
    assert look_up(selectors=("router",)).run.id == "few"


def test_a_pull_request_that_changes_the_selectors_is_still_compared(world, look_up):
    record(world, "few", selectors=["router"], selection={})
    found = look_up()
    assert found.run.id == "few"
    assert "other selectors" in found.notes[0]


@pytest.mark.slow
def test_a_pull_request_into_another_branch_uses_its_baseline_or_else_mains(world, look_up):
    record(world, "main")
    world.commit(branch="release")
    assert look_up(world.on_pull(world.open_pull(base="release"))).run.id == "main"
    record(world, "release", world.on_branch(branch="release"))
    assert look_up(world.on_pull(world.open_pull(base="release"))).run.id == "release"
    assert look_up().run.id == "main"


def test_a_feature_branch_is_not_compared_with_its_own_earlier_push(world, look_up):
    record(world, "main")
    world.commit(branch="feature")
    record(world, "feature", world.on_branch(branch="feature"))
    world.commit(branch="feature")
    assert look_up(world.on_branch(branch="feature")).run.id == "main"


def test_a_merge_group_is_compared_with_the_main_it_is_built_on(world, look_up):
    record(world, "main")
    ahead = world.enqueue(world.open_pull())
    found = look_up(world.enqueue(world.open_pull(), behind=ahead))
    assert found.run.id == "main"
    assert ahead.commit in found.commits_since


@pytest.mark.slow
def test_a_baseline_further_back_than_the_walk_is_found(world, look_up, monkeypatch):
    monkeypatch.setattr(candidates, "HISTORY_DEPTH", 2)
    record(world, "far-back")
    start = world.tip()
    world.commit()
    record(world, "force-pushed-away")
    git(world.origin, "reset", "--hard", start)
    for _ in range(3):
        world.commit()
    assert look_up().run.id == "far-back"


@pytest.mark.slow
def test_no_baseline_is_told_from_an_expired_one(world, look_up):
    assert look_up().why_missing == "There is no baseline yet for `main`"
    expired = f"The baseline of `main` at `{world.tip()[:7]}` has expired"
    artifact = record(world, "old")
    del world.api.archives[artifact["id"]]
    assert look_up().why_missing == expired
    artifact["expired"] = True
    del world.api.runs[artifact["workflow_run"]["id"]]
    assert look_up().why_missing == expired


def claims_to_unpack_to_2_gib():
    archive = zipped({"run.json": run_document()})
    size_at = archive.index(b"PK\x01\x02") + 24
    return archive[:size_at] + struct.pack("<I", 2**31) + archive[size_at + 4 :]


@pytest.mark.parametrize(
    ("archive", "listed", "message"),
    [
        (b"not a zip", {}, "is corrupt: it is not a readable zip file"),
        (zipped({"../run.json": run_document()}), {}, "is corrupt: it holds no run.json"),
        (zipped({"run.json": b'{"format": 1'}), {}, "is corrupt: it is not a run document"),
        (zipped({"run.json": run_document(), "job.json": []}), {}, "is corrupt: its job.json"),
        (zipped({"run.json": {"format": 99}}), {}, "was written by a newer ai-eval"),
        (b"", {"size_in_bytes": 2**30}, "is too large: it is over the limit of 256 MiB"),
        (claims_to_unpack_to_2_gib(), {}, "is too large: its run.json unpacks"),
    ],
    ids=["zip", "path", "json", "record", "newer", "large", "bomb"],
)
@pytest.mark.slow
def test_an_unreadable_baseline_is_an_error_with_a_way_out(world, look_up, archive, listed, message):
    record(world, "older")
    trigger = world.on_branch()
    world.api.add_artifact(trigger.run_id, NAME, archive, **listed)
    with pytest.raises(EvalError, match=message) as raised:
        look_up()
    assert "run the workflow on `main` again, or delete the artifact" in str(raised.value)
    assert f"workflow run {trigger.run_id}" in str(raised.value)
    record(world, "again", world.on_branch("workflow_dispatch"))
    assert look_up().run.id == "again"


@pytest.mark.parametrize("request_line", ["artifacts$", r"runs/\d+$", "zip$", "commits$", "runs$"])
@pytest.mark.slow
def test_an_api_that_is_down_is_never_taken_for_no_baseline(world, look_up, request_line):
    record(world, "older")
    world.commit()
    world.api.faults.append(Fault(request_line, 500, times=math.inf))
    with pytest.raises(EvalError, match=r"could not be looked up.*500.*Re-run this job"):
        look_up()


def test_a_missing_permission_is_named(world, look_up):
    world.api.faults.append(Fault("artifacts", 403, headers={}))
    with pytest.raises(EvalError, match="`actions: read`"):
        look_up()


def test_the_bases_own_run_is_waited_for_until_it_uploads(world, look_up):
    record(world, "older")
    world.commit()
    going, waits = world.on_branch(status="in_progress"), []

    def sleep(seconds):
        waits.append(seconds)
        if len(waits) == 3:
            record(world, "base", going)

    found = look_up(sleep=sleep)
    assert (found.run.id, found.notes, len(waits)) == ("base", [], 3)


@pytest.mark.slow
def test_the_wait_ends_after_ten_minutes(world, look_up):
    record(world, "older")
    world.commit()
    world.on_branch(status="queued")
    waits = []
    found = look_up(sleep=waits.append)
    assert (found.run.id, sum(waits)) == ("older", 600)
    assert "still going after ten minutes" in found.notes[1]


def test_other_workflows_and_forks_are_not_waited_for(world, look_up):
    world.on_branch(status="in_progress", path=".github/workflows/deploy.yml")
    world.on_branch(status="in_progress", head_repository=FORK)
    waits = []
    assert look_up(sleep=waits.append).run is None
    assert waits == []

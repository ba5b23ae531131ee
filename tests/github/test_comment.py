import math
import re

import pytest
from support.github.stand_in import APP_TOKEN, PERSONAL_TOKEN, WORKFLOW_BOT, WRITE_TOKEN, Fault

from ai_eval.github.artifacts import ArtifactNames
from ai_eval.github.client import Client, UnavailableError
from ai_eval.github.comment import REPORT_LIMIT, PullComment, RunStamp
from ai_eval.github.repository import Repository


@pytest.fixture
def write(world):
    first_commit = world.api.pulls[world.open_pull()]["head"]["sha"]

    def write(report, *, name="", token=WRITE_TOKEN, commit=first_commit, run_id=1, started=1):
        repository = Repository(Client(world.api.url, token, lambda _: None), "acme/shop")
        return PullComment(repository, 1, ArtifactNames(name)).write(
            report, RunStamp(commit, run_id, started)
        )

    return write


def reports(world):
    return [body.partition("\n")[2] for body in world.comments(1)]


@pytest.mark.parametrize("token", [WRITE_TOKEN, PERSONAL_TOKEN, APP_TOKEN])
@pytest.mark.slow
def test_one_comment_is_kept_up_to_date(world, write, token):
    for report in ("first", "second", "third"):
        write(report, token=token)
    assert reports(world) == ["third"]


def test_ours_is_found_on_page_four(world, write):
    for index in range(350):
        world.api.add_comment(1, WORKFLOW_BOT, f"Another workflow's comment {index}")
    write("first")
    write("second")
    assert reports(world)[350:] == ["second"]


@pytest.mark.slow
@pytest.mark.parametrize("token", [WRITE_TOKEN, APP_TOKEN])
@pytest.mark.parametrize(
    "author", [{"login": "reviewer", "type": "User"}, {"login": "echo[bot]", "type": "Bot"}]
)
def test_a_copy_of_our_marker_is_left_alone(world, write, author, token):
    write("quoted", token=token, started=9)
    world.api.comments[1][0]["user"] = author
    write("ours", token=token)
    assert reports(world) == ["quoted", "ours"]


@pytest.mark.slow
def test_names_keep_comments_and_artifacts_apart(world, write):
    names = ["", "api", "API", "api-v2", "services/api", "services:api", "--> <b>", "検索", "x" * 300]
    for name in names * 2:
        write(f"of {name}", name=name)
    assert reports(world) == [f"of {name}" for name in names]
    artifact_names = {ArtifactNames(name).baseline.lower() for name in names}
    assert len(artifact_names) == len(names)
    assert all(re.fullmatch(r"[a-z0-9_.-]{1,100}", each) for each in artifact_names)


def test_the_longest_report_fits_beside_the_longest_marker(world, write):
    write("x" * REPORT_LIMIT, name="N" * 300, token=APP_TOKEN, run_id=10**19, started=10**10)
    assert REPORT_LIMIT < len(world.comments(1)[0]) < 65_000


@pytest.mark.parametrize(
    "fault",
    [Fault("POST", 502), Fault("POST", 502, landed=True), Fault("POST", 0, landed=True), Fault("POST", 403)],
    ids=["lost", "landed", "hung up", "rate limit"],
)
def test_a_troubled_post_gives_exactly_one_comment(world, write, fault):
    world.api.faults.append(fault)
    assert write("report")
    assert reports(world) == ["report"]


def test_posting_is_given_up_on_in_the_end(world, write):
    world.api.faults.append(Fault("POST", 502, times=math.inf))
    with pytest.raises(UnavailableError):
        write("report")


def test_a_comment_deleted_meanwhile_is_posted_anew(world, write):
    write("first")
    world.api.on_request = lambda exchange: exchange.method == "PATCH" and world.api.comments.clear()
    write("second")
    assert reports(world) == ["second"]


@pytest.mark.slow
def test_a_slow_run_of_an_older_commit_does_not_overwrite(world, write):
    world.push_to_pull(1)
    assert write("new commit", commit=world.api.pulls[1]["head"]["sha"], run_id=2, started=2)
    assert not write("old commit, re-run later", started=3)
    assert reports(world) == ["new commit"]


def test_the_head_wins_after_a_force_push_back(world, write):
    write("dropped commit", commit="d" * 40, run_id=2, started=2)
    assert write("head", run_id=1, started=3)
    assert reports(world) == ["head"]


def test_of_two_runs_of_one_commit_the_later_started_wins(world, write):
    write("with the label", run_id=2, started=2)
    assert not write("slow", run_id=1, started=1)
    assert write("re-run", run_id=1, started=3)
    assert reports(world) == ["re-run"]

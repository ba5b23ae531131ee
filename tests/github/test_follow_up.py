"""The `workflow_run` job that comments for a fork, which may have uploaded anything."""

import re

import pytest
from support import as_github_renders
from support.github.documents import run_document, zipped
from support.github.job import project, run_job
from support.github.stand_in import READ_TOKEN

pytestmark = pytest.mark.slow


@pytest.fixture
def forked(world):
    return world.on_pull(world.open_pull(project(), fork=True))


def upload(world, trigger, files):
    world.api.add_artifact(trigger.run_id, "ai-eval-run", zipped(files))


def test_it_loads_no_module_and_writes_only_a_comment(world, forked, tmp_path):
    world.commit({"a.eval.py": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    upload(world, forked, {"run.json": run_document()})
    job = run_job(world, world.after(forked))
    assert (job.result, job.outputs.get("artifact-name")) == ((0, ""), None)
    assert not (tmp_path / "ran").exists()
    writes = [each.path for each in world.api.traffic if each.method != "GET"]
    assert writes == ["/repos/acme/shop/issues/1/comments"]


@pytest.mark.parametrize("kind", ["run", "problems"])
def test_a_forged_artifact_stays_text_on_its_own_pull_request(world, forked, kind):
    other = world.open_pull()
    forged = "forged` @team <img src=x> [link](https://example.invalid)\n\n# forged\n::error::forged"
    document = run_document(notes=[forged], lost_suites=[forged], verdict="fail")
    document["suites"][0]["name"] = forged
    files = {"run.json": document, "job.json": {"pull": other}}
    if kind == "problems":
        files = {
            "job.json": {"pull": other, "problems": [{"message": forged, "file": forged, "fix": forged}]}
        }
    upload(world, forked, files)
    job = run_job(world, world.after(forked))
    assert world.comments(other) == [] and job.commands == []
    [comment] = world.comments(1)
    outside_code = re.sub(r"(?s)<code.*?</code>", "", as_github_renders(comment))
    assert "forged" in comment and "the fork's own" in comment
    assert not re.search(r"@team|<img|example\.invalid|<h1", outside_code)


def test_a_module_that_cannot_load_is_reported(world, forked):
    trigger = world.push_to_pull(1, {"doubler.py": "import missing_package"})
    assert run_job(world, trigger).result == (2, "error")
    run_job(world, world.after(trigger))
    assert "missing_package" in world.comments(1)[0]


@pytest.mark.parametrize("files", [None, {"run.json": {"format": 1}}], ids=["none", "invalid"])
def test_a_run_without_a_readable_result_replaces_a_green_comment(world, forked, files):
    upload(world, forked, {"run.json": run_document()})
    run_job(world, world.after(forked, "success"))
    assert "✅" in world.comments(1)[0]
    trigger = world.push_to_pull(1)
    if files:
        upload(world, trigger, files)
    run_job(world, world.after(trigger))
    [comment] = world.comments(1)
    assert "✅" not in comment and "no readable result" in comment


def test_nothing_is_posted_for_a_name_that_did_not_run(world, forked):
    assert run_job(world, world.after(forked, "success"), name="other").result == (0, "")
    assert world.comments(1) == []


def test_nothing_is_posted_once_the_pull_request_has_moved_on(world, forked):
    upload(world, forked, {"run.json": run_document()})
    world.push_to_pull(1)
    assert "No open pull request" in run_job(world, world.after(forked)).log
    assert world.comments(1) == []


def test_of_the_repositorys_own_branches_only_dependabots_are_followed_up(world):
    trigger = world.on_pull(world.open_pull(project()))
    trigger.token = READ_TOKEN
    assert run_job(world, trigger).result == (0, "pass")
    run_job(world, world.after(trigger))
    assert world.comments(1) == []
    world.api.runs[trigger.run_id]["actor"] = {"login": "dependabot[bot]", "type": "Bot"}
    run_job(world, world.after(trigger))
    [comment] = world.comments(1)
    assert "✅" in comment and "fork" not in comment


def test_a_follow_up_that_cannot_comment_fails(world, forked):
    job = run_job(world, world.after(forked), token=READ_TOKEN)
    assert job.exit_code == 2
    assert "pull-requests: write" in job.log


def test_evals_chained_on_another_workflow_are_not_silently_skipped(world):
    job = run_job(world, world.after(world.on_branch(), "success"))
    assert job.result == (2, "error")
    assert "runs no evals" in job.log

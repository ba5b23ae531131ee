"""A repository's life with the Action, from its first pull request on."""

import pytest
from support import as_github_renders
from support.github.job import CASE_COUNT, program, project, run_job

pytestmark = pytest.mark.slow


def headline(comment):
    return comment.splitlines()[1]


def test_a_scripted_history(world):
    first = world.open_pull(project())
    job = run_job(world, world.on_pull(first))
    assert job.result == (0, "pass")
    assert "no baseline yet for <code>main</code>" in as_github_renders(*world.comments(first))

    job = run_job(world, world.merge(first))
    assert (job.result, job.outputs["artifact-name"]) == ((0, "pass"), "ai-eval-baseline")
    assert len(job.document["suites"][0]["trials"]) == 5 * CASE_COUNT
    baseline_commit = world.tip()

    harmless = world.open_pull({"README.md": "Doubles numbers."})
    job = run_job(world, world.on_pull(harmless))
    assert (job.result, job.outputs["artifact-name"], job.commands) == ((0, "pass"), "ai-eval-run", [])
    assert len(job.document["suites"][0]["trials"]) == CASE_COUNT
    [comment] = world.comments(harmless)
    assert "✅" in headline(comment)
    assert f"https://github.example/acme/shop/commit/{baseline_commit}" in comment
    assert "eval-accept" not in comment

    harmful = world.open_pull(program(3))
    job = run_job(world, world.on_pull(harmful))
    assert job.result == (1, "fail")
    assert job.document["suites"][0]["regressed"] == ["n3"]
    [comment] = world.comments(harmful)
    assert "❌" in headline(comment) and "❌" in job.summary
    assert "no idea" in comment and "`eval-accept`" in comment
    assert job.commands[0] == (
        "::error file=evals/doubling.eval.yaml,line=8,title=AI eval::"
        "doubling: case n3 broke on score, from 100%25 to 0%25"
    )

    assert run_job(world, world.push_to_pull(harmful, program())).result == (0, "pass")
    [comment] = world.comments(harmful)
    assert "✅" in headline(comment)

    intended = world.open_pull(program(1, 2))
    assert run_job(world, world.on_pull(intended)).result == (1, "fail")
    assert run_job(world, world.label(intended)).result == (0, "pass")
    assert "accepted" in headline(*world.comments(intended))
    assert run_job(world, world.push_to_pull(intended, {"NOTES.md": ""})).result == (1, "fail")
    assert "Remove it and add it again" in world.comments(intended)[0]
    world.label(intended, action="unlabeled")
    world.label(intended)
    assert run_job(world, world.enqueue(intended)).result == (0, "pass")
    job = run_job(world, world.merge(intended))
    assert (job.result, job.outputs["artifact-name"]) == ((0, "pass"), "ai-eval-baseline")
    assert job.document["baseline"]["origin"]["commit"] == baseline_commit

    outside = world.open_pull(program(1, 2, 9), branch="main", fork=True)
    trigger = world.on_pull(outside)
    job = run_job(world, trigger)
    assert job.result == (1, "fail")
    assert job.document["suites"][0]["regressed"] == ["n9"], "the accepted drop is the new normal"
    assert "❌" in job.summary and "line=14" in job.commands[0]
    assert "read-only token" in job.log and world.comments(outside) == []
    assert run_job(world, world.after(trigger)).result == (0, "")
    [comment] = world.comments(outside)
    assert "❌" in headline(comment) and "the fork's own" in comment

    sharded = world.open_pull(program(1, 2, 4))
    whole = run_job(world, world.on_pull(sharded), comment="false")
    trigger = world.on_pull(sharded)
    for shard in ("1/3", "2/3", "3/3"):
        assert run_job(world, trigger, shard=shard).result == (0, "")
    assert world.comments(sharded) == []
    joined = run_job(world, trigger, shard="join")
    assert joined.result == whole.result == (1, "fail")
    for part in ("regressed", "metrics", "findings"):
        assert joined.document["suites"][0][part] == whole.document["suites"][0][part]
    assert "❌" in headline(*world.comments(sharded))

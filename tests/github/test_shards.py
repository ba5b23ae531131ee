"""Shard jobs, and the job that joins them."""

import re

import pytest
from support.github.documents import zipped
from support.github.job import MODULE, last_upload, program, project, run_job, run_shards

pytestmark = pytest.mark.slow

TIMES = ("started", "seconds", "timestamp")
SECOND_SUITE = """
from ai_eval import Case, Score, Suite
from doubler import answer

suite = Suite(
    name="brief",
    task=answer,
    dataset=[Case(input="Double 1"), Case(input="Double 20")],
    evaluators=[lambda output: Score("short", 1 - len(output) / 100)],
    threshold=0.5,
)
"""


def timeless(value):
    """A run document without what differs between any two runs."""
    if isinstance(value, dict):
        return {key: timeless(each) for key, each in value.items() if key not in TIMES}
    return list(map(timeless, value)) if isinstance(value, list) else value


def test_a_sharded_run_equals_the_unsharded_one(world):
    world.commit(project() | {"evals/brief.eval.py": SECOND_SUITE})
    run_job(world, world.on_branch())
    one_case_less = re.sub(r".*id: n11.*\n", "", project()[MODULE])
    number = world.open_pull(program(1, 7) | {MODULE: one_case_less})
    trigger = world.on_pull(number)
    whole = run_job(world, trigger)
    joined = run_shards(world, trigger, 3)
    assert joined.result == whole.result == (1, "fail")
    assert timeless(joined.document | {"id": ""}) == timeless(whole.document | {"id": "", "shards": 3})
    assert joined.commands == whole.commands
    [comment] = world.comments(number)
    lines = [re.sub(r"(?m)^Against .*", "", each.summary) for each in (whole, joined)]
    assert lines[0] == lines[1] and joined.report in comment


def test_more_shards_than_cases_and_a_private_accepted_drop(world):
    one_case = project() | {MODULE: project()[MODULE].partition("  - {id: n1,")[0].replace("0.6", "0")}
    world.commit(one_case)
    run_job(world, world.on_branch(), private="true")
    joined = run_shards(world, world.label(world.open_pull(program(0))), 2, private="true")
    assert joined.result == (0, "pass")
    assert "accepted" in world.comments(1)[0] and "no idea" not in world.comments(1)[0] + last_upload(world)


def test_a_sharded_main_records_one_whole_baseline(world, recorded):
    trigger = world.on_branch()
    run_job(world, trigger, shard="1/2")
    run_job(world, trigger, shard="2/2", name="another")
    missing = run_job(world, trigger, shard="join")
    assert (missing.result, missing.outputs["artifact-name"]) == ((2, "error"), "ai-eval-run")
    assert "2/2" in missing.summary
    world.api.add_artifact(trigger.run_id, "ai-eval-shard-2of2", zipped({}))
    assert "ai-eval-shard-2of2" in run_job(world, trigger, shard="join").summary
    run_job(world, trigger, shard="2/2")
    joined = run_job(world, trigger, shard="join")
    assert (joined.result, joined.outputs["artifact-name"]) == ((0, "pass"), "ai-eval-baseline")
    assert len(joined.document["suites"][0]["trials"]) == len(recorded.document["suites"][0]["trials"])


@pytest.mark.parametrize("mistake", ["selectors", "threshold", "shard"])
def test_the_joining_job_tells_why_a_shard_could_not_start(world, mistake):
    trigger = world.on_pull(world.open_pull(project()))
    assert run_job(world, trigger, **{"shard": "1/1", mistake: "mistyped"}).result == (2, "error")
    assert world.comments(1) == []
    assert run_job(world, trigger, shard="join").result == (2, "error")
    assert "mistyped" in world.comments(1)[0]


def test_shards_of_another_commit_are_refused(world):
    earlier = world.on_pull(world.open_pull(project()))
    run_job(world, earlier, shard="1/1")
    trigger = world.push_to_pull(1, program(*range(12)))
    world.api.add_artifact(trigger.run_id, "ai-eval-shard-1of1", world.api.archives[max(world.api.archives)])
    assert run_job(world, trigger, shard="join").result == (2, "error")
    assert "ran on another commit" in world.comments(1)[0]


def test_a_repeated_shard_or_one_of_another_split_is_refused(world):
    trigger = world.on_pull(world.open_pull(project()))
    run_job(world, trigger, shard="1/2")
    world.api.add_artifact(trigger.run_id, "ai-eval-shard-2of2", world.api.archives[max(world.api.archives)])
    assert "shard 1/2 is given 2 times" in run_job(world, trigger, shard="join").summary
    run_job(world, trigger, shard="2/3")
    assert "shard 2/3 is from another run" in run_job(world, trigger, shard="join").summary


def test_an_input_of_the_joining_job_that_the_shards_lacked_is_not_ignored(world):
    trigger = world.on_pull(world.open_pull(project() | program(1)))
    run_job(world, trigger, shard="1/1")
    for name, value in {"threshold": "1", "selectors": "other", "private": "true"}.items():
        assert run_job(world, trigger, shard="join", **{name: value}).result == (2, "error")
        assert f"differ in the input `{name}`" in world.comments(1)[0]

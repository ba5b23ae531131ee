"""The input `refresh-days`: a run on main takes over the last baseline's replies."""

import json
from datetime import datetime, timedelta

import pytest
from support.github.job import run_job, run_shards

pytestmark = pytest.mark.slow

MODULE = "name: echo\nmodel: stand-in\ncases:\n" + "".join(
    f"  - {{id: n{number}, input: word {number}, expected: word}}\n" for number in range(4)
)
MODULE += "scoring: [{method: contains}]\n"
INPUTS = {"reuse": "true", "refresh_days": "7"}


def dates(document):
    trials = document["suites"][0]["trials"]
    return {reply.get("made") for trial in trials for reply in trial["replies"]}


@pytest.fixture
def merge(world, server):
    def run(files=None, event="push", shards=0, **inputs):
        world.commit(files)
        server.requests.clear()
        trigger = world.on_branch(event)
        if shards:
            job = run_shards(world, trigger, shards, env=server.environ, **INPUTS | inputs)
        else:
            job = run_job(world, trigger, server.environ, **INPUTS | inputs)
        assert job.result == (0, "pass"), job.summary
        return job, len(server.requests)

    return run


def test_a_merge_pays_only_for_what_it_changed(merge):
    first, calls = merge({"echo.eval.yaml": MODULE})
    assert calls == 20
    second, calls = merge()
    assert (calls, len(second.document["suites"][0]["trials"])) == (0, 20)
    third, calls = merge({"echo.eval.yaml": MODULE.replace("word 3", "word three")})
    assert (calls, dates(third.document)) == (5, {first.document["started"], None})
    assert "The oldest reused reply is" in third.summary
    assert merge(event="schedule")[1] == 20
    assert merge({"ai-eval.toml": "[prices]\nstand-in = {input = 1, output = 1}\n"})[1] == 20


def test_shards_take_replies_over_and_survive_a_newer_baseline(world, server, merge):
    assert merge({"echo.eval.yaml": MODULE}, shards=2)[1] == 20
    assert merge(shards=2)[1] == 0
    world.commit()
    trigger = world.on_branch()
    for shard in ("1/2", "2/2"):
        run_job(world, trigger, server.environ, shard=shard, **INPUTS)
    run_job(world, world.on_branch("schedule"), server.environ)
    assert run_job(world, trigger, server.environ, shard="join", **INPUTS).result == (0, "pass")


def test_a_reply_keeps_its_first_date_until_it_is_too_old(project, server):
    project.write("echo.eval.yaml", MODULE)

    def days_later(document, days):
        def earlier(moment):
            return (datetime.fromisoformat(moment) - timedelta(days=days)).isoformat()

        document["started"] = earlier(document["started"])
        for trial in document["suites"][0]["trials"]:
            for reply in trial["replies"]:
                if "made" in reply:
                    reply["made"] = earlier(reply["made"])
        project.write("main.json", json.dumps(document))
        server.requests.clear()
        flags = ("--baseline", "main.json", "--reuse", "--refresh-days", 7, "--repeats", 2)
        return project.run(*flags, env=server.environ).run

    document = project.run("--repeats", 2, env=server.environ).run
    calls = []
    for _ in range(4):
        document = days_later(document, 3)
        calls.append(len(server.requests))
    assert calls == [0, 0, 8, 0]
    assert "--refresh-days goes with --reuse" in project.cli("--all", "--refresh-days", 7).err

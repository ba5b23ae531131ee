"""The input `reuse`, on a model that needs a key and answers wrongly now and then."""

from itertools import count

import pytest
from support import Response
from support.github.job import run_job, run_shards

pytestmark = pytest.mark.slow

KEY = "sk-0123456789abcdef"
MODULE = "name: echo\nmodel: stand-in\nthreshold: 0.5\ncases:\n" + "".join(
    f"  - {{id: n{number}, input: word {number}, expected: word {number}}}\n" for number in range(6)
)
CHAIN = """
from langchain_openai import ChatOpenAI
from ai_eval import Case, Suite

cases = [Case(input="word", expected="word")]
suite = Suite(name="chain", runnable=lambda: ChatOpenAI(model="stand-in"), dataset=cases, threshold=0.5)
"""


@pytest.fixture
def secrets(server):
    calls = count()

    def answer(request):
        if server.headers[-1]["Authorization"] != f"Bearer {KEY}":
            return Response(401, {"error": {"message": "Incorrect API key"}})
        return request["messages"][-1]["content"] if next(calls) % 7 else "pardon?"

    server.answer = answer
    return {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}


@pytest.fixture
def no_secrets(secrets):
    """A secret that a job may not read is an empty string."""
    return secrets | {"OPENAI_API_KEY": ""}


def record(world, server, secrets, files=None, **inputs):
    world.commit({"echo.eval.yaml": MODULE, **(files or {})})
    assert run_job(world, world.on_branch(), secrets, reuse="true", **inputs).result == (0, "pass")
    calls = len(server.requests)
    server.requests.clear()
    return calls


def changes(job):
    compared = [metric["change"] for suite in job.document["suites"] for metric in suite["metrics"]]
    return {change["after"] - change["before"] for change in compared}


def test_a_fork_with_no_secret_passes_with_no_model_call(world, server, secrets, no_secrets):
    record(world, server, secrets, {"chain.eval.py": CHAIN})
    trigger = world.on_pull(world.open_pull({"README.md": "Echoes."}, fork=True))
    job = run_job(world, trigger, no_secrets, reuse="true")
    assert (job.result, server.requests, changes(job)) == ((0, "pass"), [], {0})
    assert "35 calls reused" in job.summary


def test_a_fork_is_red_when_it_needs_a_call_that_it_cannot_make(world, server, secrets, no_secrets):
    record(world, server, secrets)
    assert run_job(world, world.on_pull(world.open_pull(fork=True)), no_secrets).result == (1, "error")
    number = world.open_pull({"echo.eval.yaml": MODULE + "defaults: {system: Be brief.}"}, fork=True)
    assert run_job(world, world.on_pull(number), no_secrets, reuse="true").result == (1, "error")


def test_main_is_always_live(world, server, secrets):
    assert [record(world, server, secrets) >= 30 for _ in range(2)] == [True, True]


@pytest.mark.parametrize("has_baseline", [False, True], ids=["no baseline", "private"])
def test_with_nothing_to_reuse_the_run_is_live(world, server, secrets, has_baseline):
    if has_baseline:
        record(world, server, secrets, private="true")
    number = world.open_pull({"echo.eval.yaml": MODULE})
    job = run_job(world, world.on_pull(number), secrets, reuse="true", private="true")
    assert job.result == (0, "pass") and len(server.requests) >= 6


def test_shards_reuse_too_and_are_joined_against_that_baseline_alone(world, server, secrets, no_secrets):
    record(world, server, secrets)
    trigger = world.on_pull(world.open_pull(fork=True))
    joined = run_shards(world, trigger, 2, env=no_secrets, reuse="true")
    assert (joined.result, server.requests, changes(joined)) == ((0, "pass"), [], {0})
    assert "30 calls reused" in joined.summary
    run_job(world, world.on_branch("schedule"), secrets)
    job = run_job(world, trigger, no_secrets, shard="join")
    assert job.result == (2, "error") and "The baseline has changed" in job.summary

"""Generated requests. AI_EVAL_FUZZ_EXAMPLES=300 makes it a long pass."""

import copy
import json
import os
import socket
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.dashboard import GEOGRAPHY, run_of

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("AI_EVAL_FUZZ_EXAMPLES", 6))
CONFIG = """
[dictionaries]
runs.values = {runs}
sides.values = {sides}
suites.values = ["geography", "quiz"]

[parameters]
"path.id" = {{ dictionary = "runs", probability = 0.7 }}
"query.a" = {{ dictionary = "sides", probability = 0.8 }}
"query.b" = {{ dictionary = "sides", probability = 0.8 }}
"body.a" = {{ dictionary = "sides", probability = 0.8 }}
"body.b" = {{ dictionary = "sides", probability = 0.8 }}
"query.suite" = {{ dictionary = "suites", probability = 0.5 }}
"body.suite" = {{ dictionary = "suites", probability = 0.5 }}
"""
ODD = [None, True, 0, 1, 2**53, 0.5, "", "a", "\x00", [], {}, [[]], {"a": {}}]


@pytest.fixture(autouse=True)
def walled_in(stocked, server, monkeypatch):
    """A made-up URL may get stored and called. The server, in this process, must not find it."""
    ours, look_up = {server.server_port, int(stocked.url.rpartition(":")[2])}, socket.getaddrinfo

    def only_ours(host, port, *rest, **options):
        if host != "127.0.0.1" or port not in ours:
            raise socket.gaierror(socket.EAI_NONAME, "it is not one of this test's servers")
        return look_up(host, port, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_ours)


def test_schemathesis_finds_no_server_error_and_no_breach_of_the_description(stocked, project):
    runs = [stocked.run()["id"], stocked.run(model="poor")["id"], stocked.upload(run_of({"a": OSError()}))]
    sides = [*runs, f"{runs[0]}.0", f"{runs[1]}.1"]
    config = CONFIG.format(runs=json.dumps(runs), sides=json.dumps(sides))
    project.write("schemathesis.toml", config)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    phases = "fuzzing" if EXAMPLES < 50 else "coverage,fuzzing,stateful"
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"]
    command += [f"{stocked.url}/api/openapi.json", "--checks", checks, "--phases", phases]
    command += ["--max-examples", str(EXAMPLES), "--seed", "1"]
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0 and "generated" in done.stdout, done.stderr


def places(value, path=()):
    inside = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, item in inside:
        if step != "record":
            yield (*path, step)
            yield from places(item, (*path, step))


def spoiled(document):
    """The document with an odd value in one place. Schemathesis knows its outside alone."""

    def spoil(path, value):
        whole = part = copy.deepcopy(document)
        for step in path[:-1]:
            part = part[step]
        part[path[-1]] = value
        return whole

    return st.builds(spoil, st.sampled_from(list(places(document))), st.sampled_from(ODD))


def test_no_odd_run_or_suite_breaks_a_page(stocked):
    baseline = run_of({"a": "yes", "b": "yes"}, matrix={"n": [1, 2]})
    run = run_of(
        {"a": "no", "b": OSError()}, matrix={"n": [1, 2]}, baseline=baseline, branch="main"
    ).to_dict()
    judge = {"method": "llm-judge", "rubric": "r", "panel": [{"model": "m"}], "defaults": {"seed": 1}}
    suite = {**GEOGRAPHY, "matrix": {"model": ["a"]}, "params": {"seed": 1}, "evaluators": [judge]}
    other, ids = stocked.upload(baseline), (f"odd-{n}" for n in range(10**9))

    @settings(max_examples=EXAMPLES * 8, suppress_health_check=list(HealthCheck))
    @given(spoiled(run), spoiled(suite))
    def check(run, suite):
        text = json.dumps(suite)
        assert stocked.request("POST", "/api/suites", json={"text": text}).status_code in (200, 422)
        status = stocked.request("POST", "/api/uploads", json={**run, "id": (id := next(ids))}).status_code
        assert status in (201, 422)
        both = f"?a={other}&b={id}"
        pages = (
            "/",
            f"/runs/{id}",
            f"/compare{both}",
            f"/vote{both}",
            "/history?suite=quiz&runs=2",
            "/suites",
        )
        for path in (*pages, f"/api/runs/{id}/export?format=html") if status == 201 else ():
            assert stocked.request("GET", path).status_code < 500, path

    check()

"""`confirm_on_base` in the Action, whose checkout is shallow and keeps no credentials."""

import base64
import json
import math
from functools import partial
from pathlib import Path

import pytest
from support.drift import app, drift, files, module
from support.github.job import last_upload, run_job
from support.github.stand_in import Fault
from support.github.world import WORKFLOW

pytestmark = pytest.mark.slow


def test_the_base_is_the_merge_commits_parent_and_never_sees_the_token(world, server, tmp_path):
    seen = tmp_path / "seen"
    tells = f"open({str(seen)!r}, 'a').write(json.dumps([os.getcwd(), dict(os.environ)]) + '\\n')\n"
    drift(server)
    world.commit(files(**{"app.py": app() + tells}))
    run_job(world, world.on_branch(), server.environ)
    base = world.commit({"README.md": "No baseline is recorded for this commit."})

    drift(server, 1)
    trigger = world.on_pull(world.open_pull({"README.md": "Harmless."}))
    job = run_job(world, trigger, server.environ, private="true")
    assert job.result == (0, "pass") and job.document["base_commit"] == base
    assert job.document["suites"][0]["drifted"] == ["n1"] and "wrong" not in last_upload(world)
    assert "drift, not this PR" in world.comments(1)[0]
    folder, environ = json.loads(seen.read_text().splitlines()[-1])
    assert environ["GITHUB_WORKSPACE"] == folder and not Path(folder).exists()
    encoded = base64.b64encode(f"x-access-token:{trigger.token}".encode()).decode()
    assert trigger.token not in seen.read_text() and encoded not in seen.read_text()


def test_main_is_not_excused_and_neither_is_a_script_that_the_workflow_runs(world, server):
    workflow = "jobs: {evals: {steps: [{run: python tools/index.py}]}}"
    drift(server)
    world.commit(files(**{WORKFLOW: workflow, "tools/index.py": "", "s.eval.yaml": module(threshold=1)}))
    run_job(world, world.on_branch(), server.environ)
    drift(server, 1)
    job = run_job(world, world.on_pull(world.open_pull({"tools/index.py": "print()"})), server.environ)
    assert job.result == (1, "fail") and "`tools/index.py` changed" in job.report
    job = run_job(world, world.on_branch("schedule"), server.environ)
    assert job.result == (1, "fail") and "base_commit" not in job.document


def test_the_fetch_has_the_token_and_its_failure_excuses_nothing(world, server):
    headers = []

    def refuse(handler):
        headers.append(handler.headers["Authorization"])
        handler.send_error(404)

    drift(server)
    world.commit(files())
    run_job(world, world.on_branch(), server.environ)
    drift(server, 1)
    trigger = world.on_pull(world.open_pull())
    server.RequestHandlerClass = type("Handler", (server.RequestHandlerClass,), {"do_GET": refuse})
    elsewhere = {
        "GITHUB_SERVER_URL": server.origin,
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{server.origin}/repository.insteadOf",
        "GIT_CONFIG_VALUE_0": world.origin.as_uri(),
    }
    job = run_job(world, trigger, server.environ | elsewhere)
    assert job.result == (1, "fail") and "git could not check out" in job.report
    assert base64.b64decode(headers[0].split()[1]).decode() == f"x-access-token:{trigger.token}"


def test_a_base_that_github_fails_to_name_excuses_nothing_and_the_run_is_reported(world, server):
    def fail_once_the_baseline_is_found(exchange):
        if exchange.path.endswith("/zip"):
            world.api.faults.append(Fault("compare", 502, times=math.inf))

    drift(server)
    world.commit(files())
    run_job(world, world.on_branch(), server.environ)
    drift(server, 1)
    trigger = world.on_pull(world.open_pull())
    world.start_job = partial(world.start_job, checkout=trigger.payload["pull_request"]["head"]["sha"])
    world.api.on_request = fail_once_the_baseline_is_found
    job = run_job(world, trigger, server.environ)
    assert job.result == (1, "fail") and "the base commit could not be found" in job.report

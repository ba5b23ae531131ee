"""How a job ends: with a run to download, with an upload that failed, or with a process that died."""

import io
import math
import re
import shlex
import subprocess
import zipfile

import pytest
from support.github.job import program, project, run_job, run_pull
from support.github.stand_in import Fault
from support.github.world import BASE_ENVIRONMENT

pytestmark = pytest.mark.slow


def test_the_summarys_commands_bring_the_run_to_the_desk(world, tmp_path):
    trigger = world.on_pull(world.open_pull(project() | program(*range(6))))
    job = run_job(world, trigger, {"GITHUB_SERVER_URL": "https://github.com"}, name="Help desk; $(x)")
    download, show = map(shlex.split, re.findall(r"```sh\n(.*)\n(.*)\n```", job.summary)[-1])
    [artifact] = world.api.artifacts
    *command, folder = download
    assert (
        " ".join(command)
        == f"gh run download {trigger.run_id} --repo acme/shop --name {artifact['name']} --dir"
    )
    zipfile.ZipFile(io.BytesIO(world.api.archives[artifact["id"]])).extractall(tmp_path / folder)
    shown = subprocess.run(show, cwd=tmp_path, env=BASE_ENVIRONMENT, capture_output=True, text=True)
    assert shown.returncode == 0 and "doubling" in shown.stdout


def test_full_storage_leaves_a_pull_requests_verdict_as_it_is(world, recorded):
    world.api.storage_is_full = True
    job, comment = run_pull(world)
    assert job.result == (0, "pass") and "✅" in comment
    [warning] = job.commands
    assert warning.startswith("::warning") and "storage is full" in warning and "same name" not in warning
    assert "no run to download" in job.summary
    assert run_job(world, world.enqueue(1)).result == (0, "pass")
    assert run_pull(world, program(1))[0].result == (1, "fail")


def test_full_storage_fails_main_and_a_shard_but_not_the_join(world):
    world.commit(project())
    trigger = world.on_pull(world.open_pull())
    run_job(world, trigger, shard="1/1")
    world.api.storage_is_full = True
    assert run_job(world, trigger, shard="join").result == (0, "pass")
    for job in (run_job(world, world.on_branch()), run_job(world, world.on_pull(1), shard="1/1")):
        assert job.exit_code == 2
        assert job.commands[-1].startswith("::error") and "storage is full" in job.commands[-1]


def test_a_name_that_is_taken_fails_even_a_pull_request_unless_it_is_a_re_run(world):
    trigger = world.on_pull(world.open_pull(project()))
    world.api.add_artifact(trigger.run_id, "ai-eval-run", b"")
    world.api.storage_is_full = True
    job = run_job(world, trigger)
    assert job.exit_code == 2 and "give each use its own name" in job.commands[-1]
    assert run_job(world, trigger, {"GITHUB_RUN_ATTEMPT": "2"}).exit_code == 0
    world.api.faults.append(Fault(r"\d/artifacts$", 503, times=math.inf))
    job = run_job(world, trigger)
    assert job.exit_code == 0 and "could not be checked" in job.commands[-1]


def test_retention_days_must_be_a_number(world):
    job, comment = run_pull(world, project(), retention_days="a week")
    assert job.result == (2, "error") and "whole number of days" in comment


@pytest.mark.parametrize(
    "code",
    [
        "def answer(question): os._exit(0)",
        "def answer(question): os.kill(os.getpid(), 9)",
        "def answer(question): os.execvp('true', ['true'])",
        "os._exit(0)",
        "raise SystemExit(0)",
    ],
)
def test_an_end_without_a_verdict_is_red_and_replaces_a_green_comment(world, code):
    number = world.open_pull(project())
    run_job(world, world.on_pull(number))
    assert "✅" in world.comments(number)[0]
    job = run_job(world, world.push_to_pull(number, {"doubler.py": f"import os\n{code}"}), fail="false")
    assert job.exit_code != 0 and job.outputs["verdict"] == "error"
    [comment] = world.comments(number)
    assert "✅" not in comment and "✅" not in job.summary


def test_an_exit_handler_cannot_turn_a_red_verdict_green(world):
    files = program(*range(6))
    files["doubler.py"] += "import atexit, os\natexit.register(os._exit, 0)\n"
    assert run_pull(world, project() | files, fresh=True)[0].result == (1, "fail")

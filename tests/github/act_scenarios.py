"""`action.yml` and the documented workflows under act. `test_act.py` starts each in a namespace."""

import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from support import drift
from support.github.job import program as doubler
from support.github.job import project
from support.github.tools import ROOT, program
from support.github.workflows import documented_workflow
from support.github.world import BASE_ENVIRONMENT, write_files

UPLOAD_ARTIFACT = """
name: Upload to the stand-in
inputs: {name: {}, path: {}, if-no-files-found: {}, overwrite: {}, retention-days: {}}
runs:
  using: composite
  steps:
    - shell: python
      env:
        NAME: ${{ inputs.name }}
        FOLDER: ${{ inputs.path }}
        OVERWRITE: ${{ inputs.overwrite }}
        DAYS: ${{ inputs.retention-days }}
      run: |
        import os, shutil, urllib.parse, urllib.request
        env = os.environ
        archive = open(shutil.make_archive(env["FOLDER"], "zip", env["FOLDER"]), "rb").read()
        query = {"run": env["GITHUB_RUN_ID"], "name": env["NAME"], "overwrite": env["OVERWRITE"]}
        query["days"] = env["DAYS"]
        urllib.request.urlopen(f"{env['STAND_IN_STORAGE']}/?{urllib.parse.urlencode(query)}", archive)
"""
SETUP_PYTHON = """
name: Keep the Python of the tests
inputs: {python-version: {}}
runs: {using: composite, steps: [{shell: bash, run: "true"}]}
"""
PRINT_VERDICT = """\
        id: evals
      - if: always()
        run: echo "verdict is ${{ steps.evals.outputs.verdict }} in ${{ steps.evals.outputs.artifact-name }}"
"""
PASSED_ON = ("API_URL", "SERVER_URL", "REPOSITORY", "RUN_ID", "REF", "WORKFLOW_REF")


@pytest.fixture
def act(world):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    actions = world.folder / "actions"
    write_files(
        actions, {"upload-artifact/action.yml": UPLOAD_ARTIFACT, "setup-python/action.yml": SETUP_PYTHON}
    )
    shutil.copytree(ROOT / "action", actions / "ai-eval-action/action")
    shutil.copy(ROOT / "action.yml", actions / "ai-eval-action")

    def act(trigger, workflow):
        """Whether the workflow passed, and its log."""
        runner = world.start_job(trigger)
        machine = Path(runner["HOME"])
        # No package index is in reach, and the Python of the tests has all that the project needs.
        write_files(machine, {"workflow.yml": workflow.replace("python -m pip install -r", "test -f")})
        command = [program("act"), trigger.event, "--eventpath", runner["GITHUB_EVENT_PATH"]]
        command += ["--workflows", str(machine / "workflow.yml"), "--platform", "ubuntu-latest=-self-hosted"]
        command += ["--action-offline-mode", "--no-cache-server", "--container-daemon-socket", "-"]
        command += ["--secret", f"GITHUB_TOKEN={trigger.token}", f"--env=SHA_REF={trigger.commit}"]
        command += [f"--env=GITHUB_{name}={runner[f'GITHUB_{name}']}" for name in PASSED_ON]
        command += [f"--env=STAND_IN_STORAGE={world.api.storage_url}"]
        for used, name in set(
            re.findall(r"uses: (\w+/([\w-]+)@\w+)", workflow + (ROOT / "action.yml").read_text())
        ):
            if name != "checkout":  # act copies the working directory in its place.
                command += ["--local-repository", f"{used}={actions / name}"]
        environment = BASE_ENVIRONMENT | {"HOME": str(machine), "ACT_DISABLE_VERSION_CHECK": "1"}
        done = subprocess.run(
            command,
            cwd=runner["GITHUB_WORKSPACE"],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        print(done.stdout, done.stderr)
        return done.returncode == 0, done.stdout

    return act


def uploads(world, trigger):
    return sorted(
        each["name"] for each in world.api.artifacts if each["workflow_run"]["id"] == trigger.run_id
    )


def test_push_then_pull_request(world, act):
    workflow = documented_workflow("action.md") + PRINT_VERDICT
    world.commit(project())
    passed, log = act(world.on_branch(), workflow)
    assert passed and "verdict is pass in ai-eval-baseline" in log

    trigger = world.on_pull(world.open_pull(doubler(3)))
    passed, log = act(trigger, workflow)
    assert not passed and "verdict is fail in ai-eval-run" in log
    assert uploads(world, trigger) == ["ai-eval-run"], "it uploads, and only then fails"
    assert "1 case broke" in world.comments(1)[0]

    assert act(world.label(1), workflow)[0]
    [comment] = world.comments(1)
    assert "accepted" in comment

    dying = {"doubler.py": "import os\ndef answer(question): os._exit(0)"}
    passed, log = act(world.push_to_pull(1, dying), workflow)
    assert not passed and "verdict is error" in log


def test_retention_and_full_storage(world, act):
    workflow = documented_workflow("action.md")
    world.commit(project())
    world.api.storage_is_full = True
    passed, log = act(world.on_branch(), workflow)
    assert not passed and "storage is full" in log
    passed, log = act(world.on_pull(world.open_pull()), workflow)
    assert passed and "The verdict stands" in log
    passed, log = act(world.push_to_pull(1, doubler(*range(6))), workflow)
    assert not passed and "The verdict stands" in log
    days = [(each.query["name"], each.query.get("days")) for each in world.api.storage_traffic]
    assert days == [("ai-eval-baseline", None), ("ai-eval-run", "7"), ("ai-eval-run", "7")]


def test_fork(world, act):
    trigger = world.on_pull(world.open_pull(project() | doubler(*range(6)), fork=True))
    passed, log = act(trigger, documented_workflow("action.md"))
    assert not passed and "read-only token" in log
    assert world.comments(1) == []
    assert act(world.after(trigger), documented_workflow("action-forks.md"))[0]
    [comment] = world.comments(1)
    assert "❌" in comment and "the fork's own" in comment


def test_shards(world, act):
    workflow = documented_workflow("shards.yml")
    world.commit(project())
    trigger = world.on_branch()
    assert act(trigger, workflow)[0]
    assert uploads(world, trigger) == ["ai-eval-baseline", "ai-eval-shard-1of2", "ai-eval-shard-2of2"]
    assert not act(world.on_pull(world.open_pull(doubler(3))), workflow)[0]
    [comment] = world.comments(1)
    assert "1 case broke" in comment


def test_monorepo(world, act):
    workflow = documented_workflow("monorepo.yml")
    world.commit(project("services/search/") | project("services/support/"))
    assert act(world.on_branch(), workflow)[0]
    number = world.open_pull({"services/support/doubler.py": doubler(3)["doubler.py"]})
    assert not act(world.on_pull(number), workflow)[0]
    outcomes = {
        ("services/support" in comment, "1 case broke" in comment) for comment in world.comments(number)
    }
    assert outcomes == {(True, True), (False, False)}


def test_same_name_twice(world, act):
    workflow = documented_workflow("action.md") + "      - uses: org/ai-eval-action@v1\n"
    passed, log = act(world.on_pull(world.open_pull(project())), workflow)
    assert not passed and "give each use its own name" in log


def test_drift(world, act, server):
    workflow = documented_workflow("action.md") + f"        env:\n          OPENAI_BASE_URL: {server.url}\n"
    drift.drift(server)
    world.commit(drift.files(**{"requirements.txt": ""}))
    assert act(world.on_branch(), workflow)[0]

    drift.drift(server, 1, 2)
    reworded = drift.app("ask('Please: ' + question)")
    assert act(world.on_pull(world.open_pull({"app.py": reworded})), workflow)[0]
    assert "drift, not this PR" in world.comments(1)[0]

    broken = reworded.replace("'Please: '", "('bad ' if question == '7' else 'Please: ')")
    assert not act(world.push_to_pull(1, {"app.py": broken}), workflow)[0]
    [comment] = world.comments(1)
    assert "1 case broke" in comment and "drift, not this PR" in comment

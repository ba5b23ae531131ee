"""Runs `act_scenarios.py` where loopback is the only network, since act would reach out otherwise."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.github.tools import lacking, program

pytestmark = pytest.mark.slow

SCENARIOS = Path(__file__).with_name("act_scenarios.py")


def isolated(*command: str) -> list[str]:
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", "--net", *as_root, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command]


@pytest.mark.parametrize(
    "scenario",
    [
        "push_then_pull_request",
        "retention_and_full_storage",
        "fork",
        "shards",
        "monorepo",
        "same_name_twice",
        "drift",
    ],
)
def test_under_act(scenario, tmp_path):
    program("act")
    if not shutil.which("unshare") or subprocess.run(isolated("true"), capture_output=True).returncode:
        lacking("act runs only in a network namespace, and `unshare --net` with `ip` can't make one here")
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'inner'}"]
    command = isolated(sys.executable, "-m", "pytest", *options, f"{SCENARIOS}::test_{scenario}")
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr

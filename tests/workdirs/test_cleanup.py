"""No process and no folder outlives its trial, however the trial or the run ends."""

import json
import signal
import tempfile
from pathlib import Path

import pytest
from support import wait_until
from support.agents import agent, checker, grades, is_alive, only_trial, sh

from ai_eval import Case, Suite, run
from ai_eval.evaluators import only_changed

# Each writes a file of its own, leaves a child, waits until all 8 have, and lists what it can see.
AGENT = """
read name
echo $name > $name.txt; touch "$HOME/$name" "$TMPDIR/$name"
mkdir locked; touch locked/file; chmod 555 locked
(trap '' TERM; exec sleep 300) &
echo $$ $! > "$1/$name"
until [ $(cat "$1"/* | wc -l) -ge $2 ]; do sleep 0.1; done
ls *.txt; ls "$HOME"; ls "$TMPDIR"
"""


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    for name in ("scratch", "pids"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def pids(scratch):
    return [pid for file in (scratch.parent / "pids").iterdir() for pid in file.read_text().split()]


def eight_agents(project, waiting_for):
    project.write("agent.sh", AGENT)
    project.write("site/start.txt", "")
    module = {
        "name": "eight",
        "workdir": "site",
        "command": ["sh", "{here}/agent.sh", "{here}/pids", waiting_for],
        "timeout": 100,
        "cases": [{"input": f"a{n}\n", "expected": f"a{n}.txt\nstart.txt\na{n}\na{n}"} for n in range(8)],
        "evaluators": [{"method": "string_exact_match", "threshold": 1}],
    }
    project.write("a.eval.json", json.dumps(module))


@pytest.mark.slow
def test_eight_agents_at_once_see_only_their_own_files_and_leave_nothing(project, scratch):
    eight_agents(project, waiting_for=8)
    result = project.run("-c", 8, env={"TMPDIR": str(scratch)})
    assert result.code == 0, result.out
    assert len(pids(scratch)) == 16 and not any(map(is_alive, pids(scratch)))
    assert not any(scratch.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_nothing_is_left_when_the_run_is_cut_off(project, scratch, number):
    eight_agents(project, waiting_for=9)
    with project.start("--all", "-c", 8, env={"TMPDIR": str(scratch)}) as process:
        try:
            wait_until(lambda: len(pids(scratch)) == 16)
            assert all(map(is_alive, pids(scratch))) and any(scratch.iterdir())
        finally:
            process.send_signal(number)
        process.communicate(timeout=60)
    if number == signal.SIGKILL:
        wait_until(lambda: not any(scratch.iterdir()))
    else:
        assert process.returncode == 130
    assert not any(scratch.iterdir()) and not any(map(is_alive, pids(scratch)))


@pytest.mark.slow
def test_a_retry_after_a_time_out_starts_afresh_once_the_first_try_is_gone(library, scratch):
    Path("ai-eval.toml").write_text("retries = 1")
    log = scratch.parent / "pids" / "log"
    script = f"""
        trap '' TERM; ls >&2; echo '{{"tool": "t"}}' >> $EVAL_STEPS_FILE
        for pid in $(cat {log} 2>/dev/null); do ps -o stat= -p $pid | grep -v Z >&2; done
        echo try >> tried; echo stuck >&2; sleep 300 & echo $$ $! >> {log}; wait"""
    trial = only_trial(agent(script, timeout=1.5))
    assert (trial.error.partition(":")[0], trial.retries, trial.stderr) == ("timeout", 1, "stuck\n")
    assert trial.work.diff.count("+try") == 1
    assert len(pids(scratch)) == 4 and not any(map(is_alive, pids(scratch)))
    assert not any(scratch.iterdir())


@pytest.mark.slow
def test_a_checker_that_hangs_is_ended_before_the_next_one_runs(library, scratch):
    Path("ai-eval.toml").write_text("retries = 0")
    hangs = checker(sh("echo $$ > pid; exec sleep 300"), key="hangs")
    looks = checker(sh("test -s pid && ! kill -0 $(cat pid)"), key="looks")
    assert grades(only_trial(agent("true", hangs, looks, timeout=1))) == {"hangs": "error", "looks": 1}


@pytest.mark.slow
def test_a_python_task_that_never_stops_writing_leaves_no_folder(library, scratch):
    Path("ai-eval.toml").write_text("retries = 1")

    def spins(input, workdir):
        for number in range(10**9):
            (workdir / str(number % 50)).write_text("x")

    result = run(Suite("s", [Case("x")], task=spins, evaluators=[only_changed([])], timeout=0.2))
    assert only_trial(result).error.startswith("timeout") and not any(scratch.iterdir())

"""The command that a report shows for a case must repeat how that case was answered."""

import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_command_for_a_replay_miss_replays(tmp_path, server):
    def run_with(prompt, flag):
        (tmp_path / "a.eval.yaml").write_text(
            f"name: a\nmodel: m\nendpoint: {server.origin}/v1\nevaluators: [{{method: exact_match}}]\n"
            f"cases: [{{id: one, input: {prompt}, expected: Hello}}]\n"
        )
        command = [sys.executable, "-m", "ai_eval", "a.eval.yaml", flag]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout

    server.answer = lambda _: "Hello"
    run_with("Hi", "--record")
    assert "ai-eval a.eval.yaml --case one --replay" in run_with("Changed", "--replay")

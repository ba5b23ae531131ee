"""Both hooks, under pre-commit itself. It installs them from this repository's last commit."""

import os
import subprocess
import sys
import sysconfig

import pytest
from support import REPOSITORY, clean_environment

pytestmark = pytest.mark.slow

GOOD = "name: a\ntask: app:answer\ncases: [{input: a, expected: a}]\n"


@pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="pre-commit needs a git repository")
def test_the_hooks_pass_a_good_module_and_stop_a_bad_one(project, tmp_path_factory):
    env = clean_environment(
        PATH=sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        PRE_COMMIT_HOME=str(tmp_path_factory.mktemp("pre-commit")),
        PIP_NO_COMPILE="0",  # pip reads this as the value of "compile"
    )

    def call(*command, cwd=project.root):
        return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)

    def hooks():
        call("git", "add", "--all")
        told = call(sys.executable, "-m", "pre_commit", "run", "--color=never").stdout
        return [line.rpartition(".")[2] for line in told.splitlines() if line.startswith("ai-eval ")], told

    revision = call("git", "rev-parse", "HEAD", cwd=REPOSITORY).stdout.strip()
    call("git", "init")
    project.write(
        ".pre-commit-config.yaml",
        f"repos:\n- repo: {REPOSITORY}\n  rev: '{revision}'\n  hooks: [{{id: ai-eval-check}}, {{id: ai-eval-schema}}]",
    )
    project.write("app.py", "import pytest  # only the project's environment has it\nanswer = str")
    project.write("a.eval.yaml", GOOD)
    assert hooks()[0] == ["Passed", "Passed"]
    project.write("a.eval.yaml", GOOD + "treshold: 1")
    results, told = hooks()
    assert (results, told.count("a.eval.yaml:4: unknown key 'treshold'")) == (["Failed", "Failed"], 2)
    project.write("a.eval.yaml", GOOD)
    project.write("app.py", "renamed = str")
    assert hooks()[0] == ["Failed", "Passed"]
    project.write("b.eval.py", "def broken(:")
    assert hooks()[0] == ["Failed", "Failed"]

"""The example in examples/agent, as it is shipped."""

import json
import shutil
from contextlib import closing

import pytest
from support import REPOSITORY
from support.agents import judgement

pytestmark = pytest.mark.slow

EXAMPLE = REPOSITORY / "examples" / "agent"
FILES = ["ai-eval.toml", "agent.py", "contents.py", "guide.eval.yaml", "site/guide.md", "site/README.md"]


def means(document):
    return {
        suite["variant"]: {metric["key"]: round(metric["mean"], 2) for metric in suite["metrics"]}
        for suite in document["suites"]
    }


def test_its_controls_pass(project):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True)
    result = project.cli("--controls")
    assert (result.code, result.out.count("agreement 100.0%")) == (0, 3)


def test_it_runs_through_the_action_and_a_judge_is_added_afterwards(project, server, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "tests" / "github")
    from support.github.job import run_job, run_pull
    from support.github.world import World

    files = {name: (EXAMPLE / name).read_text() for name in FILES}
    files["ai-eval.toml"] = "[gate]\nbaseline_repeats = 1\nrecheck = false"
    (tmp_path / "github").mkdir()
    world = World(tmp_path / "github")
    with closing(world.api):
        world.commit(files)
        run_job(world, world.on_branch())
        reworded = files["contents.py"].replace("it is given", "it gets")
        job, comment = run_pull(world, {"contents.py": reworded})
    assert job.result == (1, "fail")
    assert means(job.document) == {
        "agent=careful": {"change-landed": 1, "contents-right": 1, "nothing-else": 1},
        "agent=sloppy": {"change-landed": 1, "contents-right": 0.33, "nothing-else": 0},
    }
    assert "```diff\n--- /dev/null\n+++ b/guide.bak" in comment and "-## Setup\n+## First use" in comment
    assert "were graded anew by today's `contents-right`" in comment

    # Another machine, which has the artifact and the suite, but neither the store nor the agent.
    judge = {"method": "llm-judge", "key": "minimal", "of": "diff", "rubric": "Small.", "model": "m"}
    for name in set(FILES) - {"agent.py"}:
        text = files[name].replace("evaluators:\n", f"evaluators:\n  - {json.dumps(judge)}\n")
        project.write(f"laptop/{name}", text.encode())
    server.answer = lambda request: judgement(int("guide.bak" not in str(request)))
    arguments = ["regrade", job.outputs["run-file"], "--json", tmp_path / "regraded.json"]
    project.cli(*arguments, cwd=tmp_path / "laptop", env={"OPENAI_BASE_URL": server.url})
    regraded = json.loads((tmp_path / "regraded.json").read_text())
    assert (regraded["source"], len(server.requests)) == (job.document["id"], 6)
    assert [each.pop("minimal") for each in means(regraded).values()] == [1, 0]
    assert means(regraded)["agent=sloppy"].items() >= means(job.document)["agent=sloppy"].items()

"""The example in examples/classifier, as it is shipped, against a stand-in."""

import json
import shutil

import pytest
import yaml
from support import REPOSITORY, last_text

pytestmark = pytest.mark.slow


def test_a_queue_that_is_taken_out_is_named_in_the_headline(project, server):
    shutil.copytree(REPOSITORY / "examples/classifier", project.root, dirs_exist_ok=True)
    cases = yaml.safe_load((project.root / "tickets.eval.yaml").read_text())["cases"]
    right_queue = {case["input"]: case["expected"] for case in cases}

    def answer(request):
        queue = right_queue[last_text(request)]
        return json.dumps({"queue": queue if queue in request["messages"][0]["content"] else "billing"})

    server.answer = answer
    assert project.run("--repeats", 5, env=server.environ, save="main.json").code == 0
    queues = json.loads((project.root / "queues.json").read_text())
    del queues["fraud"]
    project.write("queues.json", json.dumps(queues))
    result = project.run("--baseline", "main.json", env=server.environ)
    headline = result.markdown.splitlines()[0]
    assert result.code == 1
    assert "`fraud` is never chosen" in headline
    assert "critical" in headline
    assert "`fraud` is taken for `billing` in 3 of 3 cases, against 0 on" in result.markdown

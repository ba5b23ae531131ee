"""The example in examples/openai-app, as it is shipped, against a stand-in."""

import shutil

import pytest
from support import REPOSITORY

pytestmark = pytest.mark.slow


def test_an_unchanged_app_makes_no_call_and_a_harmful_prompt_is_red(project, server):
    shutil.copytree(REPOSITORY / "examples/openai-app", project.root, dirs_exist_ok=True)
    server.answer = lambda request: "Meow" if "cat" in str(request) else "Paris, Tokyo, Rome or Cairo"
    assert project.run("--repeats", 3, env=server.environ, save="main.json").code == 0
    reuse = ("--baseline", "main.json", "--reuse")
    unchanged = project.run(*reuse, env={"OPENAI_BASE_URL": server.url})
    assert (unchanged.code, len(server.requests)) == (0, 12)
    project.write("prompt.txt", "You are a cat.")
    assert project.run(*reuse, env=server.environ).code == 1

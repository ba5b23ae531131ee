"""The Action's `private` input keeps prompts back, even where `[report] requests` asks for them."""

import json

import pytest
from support import last_text
from support.github.job import last_upload, run_job, run_pull

pytestmark = pytest.mark.slow


def module(prompt):
    cases = [{"id": "one", "input": "A question", "expected": "right"}]
    suite = {"name": "s", "model": "m", "prompt": prompt + " {{input}}", "cases": cases}
    return {"a.eval.json": json.dumps(suite)}


@pytest.mark.parametrize("is_main_private", [False, True])
def test_a_private_run_gives_away_no_prompt(world, server, is_main_private):
    server.answer = lambda request: "right" if "Oldword" in last_text(request) else "wrong"
    world.commit(module("Oldword") | {"ai-eval.toml": "[report]\nrequests = true\n"})
    main = run_job(world, world.on_branch(), server.environ, private=str(is_main_private).lower())
    assert main.result == (0, "pass")
    assert ("Oldword" in main.log + main.summary + last_upload(world)) is not is_main_private

    job, comment = run_pull(world, module("Newword"), env=server.environ, private="true")
    assert job.result == (1, "fail")
    published = comment + job.summary + job.log + last_upload(world)
    assert [text for text in ("Oldword", "Newword", "requests = true") if text in published] == []

    _, comment = run_pull(world, module("Newword"), env=server.environ)
    assert ("has none stored" if is_main_private else "- Oldword A question\n+ Newword") in comment

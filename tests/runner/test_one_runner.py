"""The command line, the Action, the library and the dashboard all hand their request to one runner."""

import json
import os
import sys
from contextlib import closing

import pytest
from support.dashboard import CAPITALS, ENCRYPTION, GEOGRAPHY, KEY, geographer, in_process
from support.github.job import run_job
from support.github.world import World

import ai_eval
from ai_eval import Case, Run, Suite, chat
from ai_eval.integrity.privacy import as_private


def outcome(document):
    [suite] = document["suites"]
    trials = [
        (trial["case"], trial["attempt"], trial["output"], [score["grade"] for score in trial["scores"]])
        for trial in suite["trials"]
    ]
    return document["verdict"], [metric["mean"] for metric in suite["metrics"]], trials


@pytest.mark.parametrize(("model", "verdict"), [("good", "pass"), ("poor", "fail")])
@pytest.mark.slow
def test_all_four_make_the_same_trials_and_verdict(
    project, server, library, monkeypatch, tmp_path_factory, model, verdict
):
    server.answer = geographer
    module = {**GEOGRAPHY, "model": model, "repeats": 2}
    project.write("geo.eval.json", json.dumps(module))
    data = project.root / ".ai-eval"
    environment = {**ENCRYPTION, "EVAL_DATA_DIR": str(data)}
    documents = {}

    with in_process(data, **ENCRYPTION) as dashboard:
        dashboard.post("/endpoints", name="staging", base_url=server.url, key=KEY)
        dashboard.store(module)
        documents["dashboard"] = json.loads(project.cli("export", dashboard.run()["id"]).out)

    documents["command line"] = project.run(env=environment).run

    world = World(tmp_path_factory.mktemp("github"))
    with closing(world.api):
        pull = world.open_pull({"geo.eval.json": json.dumps(module), "requirements.txt": ""})
        documents["action"] = run_job(world, world.on_pull(pull), environment).document

    monkeypatch.setenv("EVAL_ENCRYPTION_KEY", ENCRYPTION["EVAL_ENCRYPTION_KEY"])
    cases = [Case(land, city, id=land) for land, city in CAPITALS.items()]
    suite = Suite("geography", cases, task=chat(model, endpoint="staging"), repeats=2)
    documents["library"] = ai_eval.run(suite).to_dict()

    expected = outcome(documents["command line"])
    assert (expected[0], len(expected[2])) == (verdict, 8)
    assert {name: outcome(run) for name, run in documents.items()} == dict.fromkeys(documents, expected)
    assert [headers["Authorization"] for headers in server.headers] == [f"Bearer {KEY}"] * 32


def test_the_library_imports_from_the_pythonpath_but_calls_no_hook_and_leaves_nothing(
    project, library, monkeypatch, capfd
):
    hooks = "".join(f'{name} = "one_runner_app:hook"\n' for name in ("setup", "teardown", "tracing"))
    project.write("ai-eval.toml", f'pythonpath = ["app"]\n{hooks}')
    project.write("app/one_runner_app.py", "calls = []\nshout = str.upper\nhook = lambda: calls.append(1)\n")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def task(text):
        from one_runner_app import shout

        return shout(text)

    before = list(sys.path), dict(os.environ), sorted(project.root.rglob("*"))
    run = ai_eval.run(Suite("shout", [Case("hi", "HI")], task=task))
    assert run.verdict == "pass"
    assert sys.modules.pop("one_runner_app").calls == []
    assert (sys.path, dict(os.environ), sorted(project.root.rglob("*"))) == before
    assert capfd.readouterr() == ("", "")


def test_looking_for_a_stored_endpoint_creates_no_database(project, library):
    with pytest.raises(ai_eval.EvalError, match="'staging' is neither a URL nor an endpoint"):
        ai_eval.run(Suite("geography", [Case("Peru", "Lima")], task=chat("good", endpoint="staging")))
    assert list(project.root.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--check", "--list", "--plan"])
def test_a_preview_of_all_beside_a_selector_has_all_that_would_run(project, flag):
    project.module("suite = Suite('first', [Case('x', 'x')], task=str)")
    project.module("suite = Suite('second', [Case('x', 'x')], task=str)", "b.eval.py")
    assert project.cli("--all", "a.eval.py", flag).out == project.cli("--all", flag).out


@pytest.mark.slow
def test_private_shards_join_into_a_run_without_text(project):
    project.module("suite = Suite('s', [Case('x', 'right', id='1')], task=lambda _: os.environ['SAYS'])")
    project.run("--repeats", 5, env={"SAYS": "right on main"}, save="main.json")
    project.run("--shard", "1/1", env={"SAYS": "wrong here"}, save="shard.json")
    as_private(Run.load(project.root / "shard.json")).save(project.root / "shard.json")
    arguments = ["merge", "shard.json", "--baseline", "main.json", "--json", "joined.json"]
    assert project.cli(*arguments, env={"SAYS": "wrong here"}).code == 1
    joined = (project.root / "joined.json").read_text()
    assert "right on main" not in joined and "wrong here" not in joined

"""The real SDK, against a stand-in."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import REPOSITORY
from support.braintrust import KEY, Braintrust
from support.exports import against_main, command, router, saying

import ai_eval
from ai_eval.core.settings import BraintrustSettings
from ai_eval.exports.braintrust import send

MODULE = """
def task(input):
    if input == "confidential 2":
        raise ValueError(input)
    return input

texts = [f"confidential {n}" for n in range(3)]
cases = [Case(input=text, expected=texts[0], id=f"c{n}", label=text) for n, text in enumerate(texts)]
suite = Suite(name="s", task=task, dataset=cases)
"""


@pytest.fixture
def service(library, monkeypatch):
    service = Braintrust()
    for name in [each for each in os.environ if each.startswith("BRAINTRUST_")]:
        monkeypatch.delenv(name)
    for name, value in service.environment.items():
        monkeypatch.setenv(name, value)
    yield service
    service.stop()


@pytest.mark.slow
def test_by_default_only_scores_leave(project, service):
    project.module(MODULE)
    project.write("braintrust.py", "raise SystemExit('not the SDK')")
    git = ["git", "-c", "user.name=confidential", "-c", "user.email=confidential@example.com"]
    subprocess.run([*git, "init", "-qb", "confidential"], check=True)
    subprocess.run([*git, "commit", "-qm", "confidential", "--allow-empty"], check=True)
    result = project.run("--braintrust", "shop")
    assert result.err.endswith(f"Braintrust: {service.url}/app/acme/p/shop/experiments/{result.run['id']}\n")
    assert (result.code, "warning" in result.err) == (1, False)
    steps = ["login", "project", "experiment", "version", "logs3", "summarize"]
    assert [path.rpartition("/")[2] for path, _ in service.requests] == steps
    assert [(row["input"], row["scores"], row.get("error")) for row in service.rows] == [
        ("s/c0", {"s/score": 1}, None),
        ("s/c1", {"s/score": 0}, None),
        ("s/c2", {"s/score": 0}, "subject_error"),
    ]
    assert service.bodies("/v1/experiment")[0].keys() == {"project_id", "ensure_new", "name", "public"}
    sent = json.dumps(service.requests)
    for local in ("confidential", result.run["origin"]["commit"], str(REPOSITORY), ".py", "metadata"):
        assert local not in sent


@pytest.mark.slow
def test_the_config_allows_fields_one_by_one(project, service):
    project.module(MODULE)
    project.write("ai-eval.toml", '[braintrust]\nproject = "shop"\nsend = ["output"]')
    project.run()
    assert [row.get("output") for row in service.rows] == ["confidential 0", "confidential 1", None]
    assert json.dumps(service.requests).count("confidential") == 2


@pytest.mark.slow
def test_what_is_allowed_is_cut_in_whole_characters(service):
    settings = BraintrustSettings(send=("input", "output", "expected", "metadata"))
    run = saying("é" * 3000)
    assert send(run, "shop", settings, os.environ).warnings == []
    long, short = service.rows
    assert long["input"] == long["output"] == long["expected"] == "é" * 2046 + "…"
    assert 4090 < len(long["metadata"]["truncated"].encode()) <= 4096
    assert (short["input"], short["metadata"]["attempt"]) == ("raise", 1)
    assert service.bodies("/v1/experiment")[0]["metadata"]["verdict"] == "error"


@pytest.mark.slow
def test_every_case_arrives_and_gives_our_mean(service, capsys):
    run = against_main(router(wrong=range(40), cases=600), main=router(cases=600))
    run.save("run.json")
    assert command(capsys, "export", "run.json", "--braintrust", "shop")[0] == 0
    grades = [row["scores"]["router/right"] for row in service.rows]
    assert len({row["input"] for row in service.rows}) == 600
    assert len(grades) < len(run.suites[0].trials)
    assert sum(grades) / len(grades) == pytest.approx(run.suites[0].metrics[0].mean)


@pytest.mark.slow
def test_a_refused_key_changes_no_verdict(project, service):
    project.module("suite = Suite(name='s', task=str, dataset=[Case(input=1, expected='1')])")
    service.faults["login"] = 401
    result = project.run("--braintrust", "shop")
    assert (result.code, result.run["verdict"]) == (0, "pass")
    assert "warning: Braintrust: creating the experiment failed" in result.err
    assert KEY not in result.err
    assert "\x1b" not in result.err


@pytest.mark.slow
def test_failures_are_a_short_list(service):
    service.faults["logs3"] = 500
    warnings = send(ai_eval.run(router(cases=2600)), "shop", BraintrustSettings(), os.environ).warnings
    assert warnings[0].startswith("sending rows 1 to 500 failed")
    assert warnings[3:] == ["rows from 1,501 on were not sent"]
    assert all(len(each) <= 300 and "\n" not in each and KEY not in each for each in warnings)


@pytest.mark.slow
def test_a_service_that_hangs_is_given_up_on(service):
    service.faults["logs3"] = "hang"
    (warning,) = send(
        ai_eval.run(router()), "shop", BraintrustSettings(), os.environ, step_timeout=2
    ).warnings
    assert warning.endswith("got no answer in 2 s")


@pytest.mark.slow
def test_a_missing_summary_is_told(service):
    service.faults["summarize"] = 404
    (warning,) = send(ai_eval.run(router()), "shop", BraintrustSettings(), os.environ).warnings
    assert (len(service.rows), "no summary" in warning) == (10, True)


@pytest.mark.slow
def test_nothing_is_sent_unless_it_is_asked_for_and_can_be(project, service, capsys, monkeypatch):
    project.module(MODULE)
    assert "Braintrust" not in project.run().err
    Path("ai-eval.toml").write_text('[braintrust]\nproject = "shop"')
    assert "Braintrust" not in project.run("--shard", "1/2", save="shard.json").err
    assert "Braintrust" not in command(capsys, "compare", "run.json", "--baseline", "run.json")[1]
    assert "one shard" in command(capsys, "export", "shard.json", "--braintrust", "shop")[1]
    monkeypatch.setitem(sys.modules, "braintrust", None)
    assert "`braintrust` extra" in command(capsys, "export", "run.json", "--braintrust", "shop")[1]
    monkeypatch.delenv("BRAINTRUST_API_KEY")
    told = "warning: Braintrust: nothing was sent, as BRAINTRUST_API_KEY is not set\n"
    assert command(capsys, "export", "run.json", "--braintrust", "shop") == (1, told)
    assert service.requests == []

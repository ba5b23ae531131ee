import json
from pathlib import Path

import pytest
from support import SAMPLES
from support.exports import HOSTILE, against_main, command, router, saying

import ai_eval
from ai_eval import Case, Suite, scorer
from ai_eval.integrity.privacy import as_private
from ai_eval.records import verify_record

MODULE = """
def task(input):
    if input == 4 and os.environ.get("DIE"):
        os.kill(os.getpid(), int(os.environ["DIE"]))
        time.sleep(5)
    if input == 5:
        raise ValueError("no")
    return {"n": input, "wrong": input == 1}

def bare(output):
    return Score("right", not output["wrong"])

suite = Suite(name="s", task=task, dataset=[Case(input=n) for n in range(8)], evaluators=[bare], threshold=1)
"""


@pytest.fixture
def verify(library, capsys):
    def verify(document):
        Path("checked.json").write_text(json.dumps(document, indent=1, sort_keys=True))
        return command(capsys, "verify", "checked.json")

    return verify


@pytest.fixture
def run(library):
    return against_main(router(wrong=[1, 2]), router(name="other"))


def changed(document, path, value):
    *steps, last = [int(step) if step.isdigit() else step for step in path.split(".")]
    parent = document
    for step in steps:
        parent = parent[step]
    if value is ...:
        del parent[last]
    else:
        parent[last] = value
    return document


ALTERATIONS = [
    ("suites.0.metrics.0.mean", 1, "router: a metric differs"),
    ("suites.0.metrics.0.threshold", 0.1, "a metric"),
    ("suites.0.metrics.0.change.before", 0.5, "a metric"),
    ("suites.0.trials.1.scores.0.grade", 1, "a trial or its grade"),
    ("suites.1.trials.0.scores.0.grade", None, "other: a trial or its grade"),
    ("suites.0.trials.1", ..., "a trial or its grade"),
    ("suites.0.trials.0.error", "timeout", "a trial or its grade"),
    ("suites.0.trials.0.usage", {"calls": 1}, "a trial or its grade"),
    ("suites.0.cases.0.input_digest", "0" * 12, "set of cases"),
    ("suites.0.regressed", [], "comparison or findings"),
    ("suites.0.findings.0.status", "noise", "comparison or findings"),
    ("suites.0.gate", False, "comparison or findings"),
    ("suites.0.name", "renamed", "its name"),
    ("suites.0.subject_digest", "x", "its subject"),
    ("origin", {"commit": "a" * 40}, "commit"),
    ("verdict", "pass", "verdict"),
    ("gate.max_errors", 2**70, "settings"),
    ("baseline", ..., "baseline"),
    ("excuse", "accepted", "settings"),
    ("suites.0", ..., "list of suites"),
    ("suites", [], "no suite"),
    ("finished", False, "did not finish"),
    ("suites.1.record", ..., "other: it has no record"),
    ("suites.0.record.metrics.scores.0.mean", 1, "does not match its digest"),
    ("suites.0.record", {}, "needs `suiteId`"),
    ("suites.0.trials.1.output", "queue 1", "the text"),
    ("suites.0.trials.1.scores.0.comment", "fine", "the text"),
    ("suites.0.trials.1.replies", [{"digest": "d", "value": "v", "seconds": 0, "usage": {}}], "the text"),
    (
        "suites.0.preferences",
        [{"case": "c1", "attempt": 1, "output": 0, "error": None, "scores": []}],
        "a trial",
    ),
    ("suites.0.replayed", {"c1": 5}, "comparison or findings"),
    ("answers", "replay", "settings"),
    ("suites.0.cases.1.expected", "general", "the text"),
]


@pytest.mark.slow
@pytest.mark.parametrize("private", [False, True])
def test_each_alteration_is_named(run, verify, private):
    run = as_private(run) if private else run
    assert verify(run.to_dict()) == (0, f"checked.json: run {run.id} is intact (2 records).\n")
    for path, value, words in ALTERATIONS:
        code, told = verify(changed(run.to_dict(), path, value))
        assert (code, words in told) == (1, True), (path, told)


def test_calling_a_run_private_excuses_no_edit_and_its_records_hold_no_text(run, verify):
    assert verify(changed({**run.to_dict(), "private": True}, "suites.0.trials.1.output", None))[0] == 1
    assert "queue" not in json.dumps(as_private(run).to_dict())


def test_a_record_of_another_run_does_not_fit(run, verify):
    other = ai_eval.run(router()).suites[0].record
    assert verify_record(other)
    assert verify(changed(run.to_dict(), "suites.0.record", other))[0] == 1


def test_the_same_results_have_the_same_digest(library):
    first, again, other = (ai_eval.run(router(wrong=each)).suites[0].record for each in ([1], [1], [2]))
    assert first["digest"] == again["digest"] != other["digest"]
    assert first["caseSetDigest"] == other["caseSetDigest"]


def test_odd_values_survive_the_document(library, capsys):
    odd = [10**30, 1e22, -0.0, float("nan"), b"\xff", {2: (1, 2), "a": {3}}, "\ud800", None, 1, 1.0, True]
    cases = [Case(input=value, id=str(n)) for n, value in enumerate(odd)]
    suite = Suite(name="s", task=lambda x: x, dataset=cases, evaluators=[scorer("k", lambda: 1, threshold=1)])
    for run in (ai_eval.run(suite), *map(saying, HOSTILE)):
        run.save("odd.json")
        assert command(capsys, "verify", "odd.json")[0] == 0


@pytest.mark.slow
def test_a_run_with_a_models_replies_and_one_that_reuses_them(project, server, library, capsys):
    project.write("a.eval.yaml", "name: s\nmodel: gpt-4.1-mini\ncases: [{input: Lima, expected: Lima}]")
    env = {"OPENAI_BASE_URL": server.url}
    assert project.run("--repeats", 3, env=env, save="main.json").trials[0]["replies"]
    assert project.run("--reuse", "--baseline", "main.json", env=env).suite["replayed"]
    for name in ("main.json", "run.json", "latest"):
        assert command(capsys, "verify", name)[0] == 0, name


def test_a_run_of_the_first_release_still_verifies(library, capsys):
    assert command(capsys, "verify", SAMPLES / "sealed-run-1.json")[0] == 0


@pytest.mark.slow
def test_shards_their_join_and_the_stored_run(project, library, capsys):
    project.module(MODULE)
    for number in (1, 2):
        project.run("--shard", f"{number}/2", save=f"{number}.json")
    as_private(ai_eval.Run.load("2.json")).save("2.json")
    project.cli("merge", "1.json", "2.json", "--json", "joined.json")
    for name in ("1.json", "2.json", "joined.json", "latest"):
        assert command(capsys, "verify", name)[0] == 0, name


@pytest.mark.parametrize("signal", [2, 9])
@pytest.mark.slow
def test_a_resumed_run(project, library, capsys, signal):
    project.module(MODULE)
    project.run("-c", 1, env={"DIE": str(signal)})
    code, told = command(capsys, "verify", "latest")
    assert (code, "did not finish" in told) == (1, True)
    assert project.run("--resume").run["verdict"] == "error"
    assert command(capsys, "verify", "run.json")[0] == command(capsys, "verify", "latest")[0] == 0


def test_compare_seals_what_it_writes_and_hides_no_alteration(library, capsys):
    ai_eval.run(router()).save("main.json")
    run = ai_eval.run(router(wrong=[1]))
    compare = ["compare", "pr.json", "--baseline", "main.json", "--accept", "--json", "out.json"]
    for each in (run, as_private(run)):
        each.save("pr.json")
        assert "altered" not in command(capsys, *compare)[1]
        assert ai_eval.Run.load("out.json").suites[0].regressed == ["c1"]
        assert command(capsys, "verify", "out.json")[0] == 0
        assert ("queue" in Path("out.json").read_text()) != each.private
    Path("pr.json").write_text(json.dumps(changed(run.to_dict(), "suites.0.trials.1.scores.0.grade", 1)))
    assert "altered before it was compared" in command(capsys, *compare)[1]


def test_what_cannot_be_read_exits_2(run, verify, capsys):
    assert verify(changed(run.to_dict(), "suites.0.trials.1.scores.0.grade", 7))[0] == 2
    assert "Upgrade" in verify({**run.to_dict(), "format": 99})[1]
    Path("binary").write_bytes(b"\xff\xfe\x00")
    for name in ("missing.json", ".", "latest", "binary"):
        assert command(capsys, "verify", name)[0] == 2

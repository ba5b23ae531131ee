"""What earlier releases stored. Add a sample for each new version of a format, and never edit an old one."""

import json
import shutil
import sqlite3
from contextlib import closing

import jsonschema
import pytest
from support import REPOSITORY, SAMPLES
from support.dashboard import geographer, in_process
from support.every_field import write_samples

from ai_eval import Run, replay
from ai_eval.fingerprint.code import module_digest
from ai_eval.server.launch_details import LaunchDetails
from ai_eval.store.database import Store


def schema(name):
    return json.loads((REPOSITORY / f"schema/{name}.schema.json").read_text())


@pytest.fixture
def old_project(project):
    shutil.copytree(SAMPLES / "project", project.root, dirs_exist_ok=True)
    return project


@pytest.mark.parametrize("file", sorted(SAMPLES.glob("*run-*.json")), ids=lambda file: file.name)
@pytest.mark.slow
def test_a_stored_run_opens_whole_and_meets_the_schema(file, project):
    document = json.loads(file.read_bytes())
    jsonschema.validate(document, schema("run"))
    assert Run.load(file).to_dict() == document
    assert project.cli("verify", file).code == 0


@pytest.mark.parametrize("file", sorted(SAMPLES.rglob("*.cassette.json")), ids=lambda file: file.name)
def test_a_stored_cassette_opens_whole_and_meets_the_schema(file):
    jsonschema.validate(json.loads(file.read_bytes()), schema("cassette"))
    assert replay.serialize(replay.load(file)) == file.read_text()


def fields_in(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in fields_in(item, prefix)}
    if not isinstance(value, dict):
        return {prefix}
    return {path for name, item in value.items() for path in fields_in(item, f"{prefix}.{name}")}


def test_every_stored_field_is_in_a_sample(tmp_path):
    write_samples(tmp_path)
    for file in tmp_path.iterdir():
        written, kept = (fields_in(json.loads(each.read_bytes())) for each in (file, SAMPLES / file.name))
        assert written == kept, "See tests/support/every_field.py"


@pytest.mark.slow
def test_stored_cassettes_and_snapshots_still_answer_and_match(old_project):
    result = old_project.run("--replay", "--repeats", 2)
    assert (result.code, "no model call · 6 calls replayed" in result.out) == (0, True)


@pytest.mark.parametrize(
    ("name", "format", "calls"),
    [("sdk", 2, "4 calls"), pytest.param("chain", 1, "1 call", marks=pytest.mark.slow)],
)
@pytest.mark.slow
def test_stored_calls_over_http_still_answer(project, name, format, calls):
    shutil.copytree(SAMPLES / "wire-project", project.root, dirs_exist_ok=True)
    assert replay.load(project.root / f"{name}.cassette.json").format == format
    result = project.run(f"{name}.eval.py", "--replay")
    assert (result.code, f"no model call · {calls} replayed" in result.out) == (0, True)


@pytest.mark.slow
def test_a_stored_run_is_still_a_baseline_with_the_same_digests(old_project):
    result = old_project.run("--replay", "--baseline", SAMPLES / "run-1.json")
    assert (result.code, result.run.get("edits")) == (0, None)
    assert [suite["comparison"]["compared"] for suite in result.run["suites"]] == [2, 1]
    reused = old_project.run("code.eval.py", "--reuse", "--baseline", SAMPLES / "run-1.json")
    assert "no model call · 2 calls reused" in reused.out


@pytest.mark.slow
def test_format_1_replays_what_it_matched_loosely_and_knows_wrapped_functions_again(project):
    shutil.copytree(SAMPLES / "wrapped-project", project.root, dirs_exist_ok=True)
    result = project.run("--replay", "--baseline", "main.json")
    assert (result.code, "no model call · 4 calls replayed" in result.out) == (0, True), result.out
    assert result.run.get("edits") is None
    before = Run.load(project.root / "main.json").suites
    assert [suite["subject_digest"] for suite in result.run["suites"]] == [s.subject_digest for s in before]

    # Reuse can call the function, so it never answers for one whose input it can't see.
    reused = project.run("--reuse", "--baseline", "main.json", env={"ONLY_WHEN_RECORDING": "bye"})
    assert (reused.code, reused.run["suites"][1]["trials"][0]["output"]) == (1, "bye")


@pytest.mark.slow
def test_a_stored_run_that_was_cut_off_can_still_be_resumed(old_project):
    run = Run.load(SAMPLES / "run-1.json")
    run.finished = False
    run.answers = "replay"
    del run.suites[0].trials[1:]
    with closing(Store(old_project.root / ".ai-eval")) as store:
        store.put(run, [(index, trial) for index, suite in enumerate(run.suites) for trial in suite.trials])
    result = old_project.run("--resume", "--replay", "--repeats", 2)
    assert (result.code, result.run["id"], len(result.trials)) == (0, run.id, 4), result.err


@pytest.mark.slow
def test_a_run_of_format_2_still_answers_as_a_baseline_and_keeps_its_requests(project):
    shutil.copytree(SAMPLES / "project-2", project.root, dirs_exist_ok=True)
    result = project.run("--reuse", "--baseline", SAMPLES / "run-2.json")
    assert (result.code, result.run.get("edits")) == (0, None)
    assert "6 calls reused" in result.out
    assert [trial["paid"] for trial in result.trials] == [{}] * 6
    assert [suite["comparison"]["compared"] for suite in result.run["suites"]] == [2, 1, 1]
    report = project.cli("show", SAMPLES / "failed-run-2.json").out
    assert "- Name the queue." in report
    assert "+ Say billing." in report


@pytest.mark.slow
def test_stored_launch_details_open_and_are_pruned_with_their_run(project):
    project.module("suite = Suite('s', [Case('a', 'a')], task=str)")
    run_id = project.run().run["id"]
    file = project.write(f".ai-eval/launches/{run_id}.json", (SAMPLES / "launch-1.json").read_bytes())
    details = LaunchDetails.load(project.root / ".ai-eval", run_id)
    assert details == LaunchDetails(["m"], ["local"])
    assert project.cli("prune", "--keep", 0).code == 0
    assert not file.exists()


@pytest.mark.parametrize("run_format", [1, 2])
@pytest.mark.slow
def test_a_run_that_was_cancelled_in_the_dashboard_can_still_be_resumed(
    tmp_path, library, server, run_format
):
    with closing(sqlite3.connect(tmp_path / "runs.db")) as database:
        database.executescript((SAMPLES / f"store-2-cancelled-run-{run_format}.sql").read_text())
    server.answer = geographer
    with in_process(tmp_path) as dashboard:
        dashboard.post("/endpoints", name="staging", base_url=server.url)
        (cancelled,) = dashboard.get("/runs", state="unfinished")["items"]
        dashboard.post(f"/runs/{cancelled['id']}/resume", 202)
        assert (dashboard.ended(cancelled["id"])["state"], len(server.requests)) == ("pass", 1)
        points = dashboard.get("/history", suite="geography")["points"]
    assert [point["means"] for point in points] == [{"score": 0.5}, {"score": 1}]


def test_a_modules_digest_is_the_same_on_every_python_and_sees_what_a_model_may_be_sent():
    source = b'def find(query: str, limit=0):\n    "Finds."\n    return search(query)'
    assert module_digest(source) == module_digest(source + b"  # a comment") == "9cef21e45b03"
    for edit in (b"str", b"int"), (b"Finds", b"Seeks"), (b"=0", b"=None"), (b"(query)", b"()"):
        assert module_digest(source.replace(*edit)) != module_digest(source)

"""A run whose large values went to a temporary file is the same run, and the file gives nothing away."""

import copy
import gc
import json
import os
import pickle
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from support.agents import checker, folder, only_trial, sh
from support.exports import command, exported

import ai_eval
from ai_eval import Case, Run, Suite, chat, replay
from ai_eval.core.run import decode_run, encode_run, load_run
from ai_eval.integrity.sealing import find_alterations
from ai_eval.report.formats import FORMATS
from ai_eval.server.run_view import RunView
from ai_eval.store.database import Store
from ai_eval.util import json_pieces, spill
from ai_eval.util.spill import Spilled, as_held

SAMPLES = Path(__file__).parents[1] / "samples"
LONG = "длинный ответ 🙂 " * 100
KEY = "sk-learnt-too-late-0123"

pytestmark = pytest.mark.usefixtures("library")


@pytest.fixture
def spill_all(monkeypatch):
    """Returns a function, after whose call every value that may be spilled is."""

    def start():
        monkeypatch.setattr(spill, "KEPT_BYTES", 0)
        monkeypatch.setattr(spill, "LARGE_BYTES", 0)
        monkeypatch.setattr(json_pieces, "_SMALL_DOCUMENT_BYTES", 0)

    return start


@pytest.fixture
def files(monkeypatch):
    """The temporary files that are made."""
    made = []
    make = tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: made.append(make(**options)) or made[-1])
    return made


def is_spilled(struct, field):
    return isinstance(as_held(struct, field), Spilled)


def answering(output):
    return Suite("s", [Case("a", LONG)], task=lambda _: output)


def asking(server):
    server.answer = lambda _: LONG
    return Suite("s", [Case("a", LONG)], task=chat("m", endpoint=server.url))


@pytest.mark.parametrize("name", ["every-field-run-2.json", "failed-run-2.json"])
def test_a_spilled_run_gives_the_same_files_and_records(spill_all, name):
    in_memory = Run.load(SAMPLES / name)
    spill_all()
    spilled = load_run(SAMPLES / name)
    assert any(is_spilled(trial, "output") for trial in spilled.suites[0].trials)
    assert spilled == in_memory == copy.deepcopy(spilled) == pickle.loads(pickle.dumps(spilled))
    assert repr(spilled.suites) == repr(in_memory.suites)
    assert list(find_alterations(spilled)) == list(find_alterations(in_memory))
    for format in FORMATS:
        assert exported(spilled, format) == exported(in_memory, format)


def test_an_output_and_its_reply_are_spilled_also_when_read_back(server, monkeypatch, tmp_path):
    monkeypatch.setattr(spill, "KEPT_BYTES", 0)
    made = ai_eval.run(asking(server))
    with closing(Store(tmp_path / "data")) as store:
        store.put(made, [(0, only_trial(made))])
        stored = store.get(made.id)
    for run in (made, decode_run(encode_run(made), "run"), stored):
        trial = only_trial(run)
        assert is_spilled(trial, "output") and is_spilled(trial.replies[0], "value")
        assert (trial.output, trial.replies[0].value) == (LONG, {"content": LONG})
        assert type(trial.output) is str and not list(find_alterations(run))


def test_a_regression_is_found_against_a_spilled_baseline(spill_all):
    spill_all()
    run = ai_eval.run(answering("no"), baseline=ai_eval.run(answering(LONG), repeats=5))
    [finding] = run.suites[0].findings
    assert (run.verdict, finding.status, finding.output_before) == ("fail", "broke", LONG)
    assert is_spilled(finding, "output_before")


def test_an_output_can_still_be_replaced_or_edited_in_place(spill_all):
    spill_all()
    text, table = ai_eval.run(answering(LONG)), ai_eval.run(answering({"answer": LONG}))
    table.save("run.json")
    loaded = Run.load("run.json")
    only_trial(text).output = "redacted"
    only_trial(table).output["answer"] = only_trial(loaded).output["answer"] = "redacted"
    outputs = [run.to_dict()["suites"][0]["trials"][0]["output"] for run in (text, table, loaded)]
    assert outputs == ["redacted", {"answer": "redacted"}, {"answer": "redacted"}]
    assert is_spilled(only_trial(load_run("run.json")), "output")


def test_a_regrade_gives_a_checker_the_spilled_steps(spill_all):
    def task(_, trial):
        trial.step(tool="search", args={"query": "needle"}, result="found")
        return "done"

    spill_all()
    finds_steps = checker(sh('grep -q "needle.*found" "$EVAL_TRIAL_FILE"'))
    suite = Suite("s", [Case("a")], task=task, evaluators=[finds_steps], workdir=folder({"a": "a"}))
    first = decode_run(encode_run(ai_eval.run(suite)), "run")
    assert is_spilled(only_trial(first).steps[0], "args")
    assert only_trial(ai_eval.regrade(first, suite)).scores[0].grade == 1


def test_a_small_run_makes_no_file(files):
    assert only_trial(ai_eval.run(answering(LONG))).output == LONG and not files


def test_the_file_never_holds_a_late_secret_and_is_freed_with_the_run(spill_all, files, monkeypatch):
    def task(text):
        if text == "last":
            monkeypatch.setenv("LATE_TOKEN", KEY)
            return "last"
        return f"first {KEY}"

    spill_all()
    run = ai_eval.run(Suite("s", [Case("first", "first"), Case("last", "last")], task=task), concurrency=1)
    assert sorted(trial.output for trial in run.suites[0].trials) == ["first ***", "last"]
    [file] = files
    content = os.pread(file.fileno(), 10_000, 0)
    assert len(content) > len(KEY) and KEY.encode() not in content
    del run
    gc.collect()
    assert file.closed


@pytest.mark.parametrize("path", ["/dev/full", "missing/folder"])
def test_values_stay_in_memory_if_the_file_cannot_be_written(spill_all, monkeypatch, path):
    spill_all()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: Path(path).open("r+b", **options))  # noqa: SIM115
    run = ai_eval.run(answering(LONG))
    assert (run.verdict, as_held(only_trial(run), "output")) == ("pass", LONG)


@pytest.mark.slow
def test_a_spilled_cassette_is_written_replayed_and_explains_a_miss(server, spill_all, capsys):
    def run(prompt, *flags):
        cases = [{"id": "a", "input": prompt, "expected": LONG}]
        module = {"name": "s", "model": "m", "endpoint": server.url, "repeats": 2, "cases": cases}
        Path("s.eval.json").write_text(json.dumps(module))
        return command(capsys, "--all", "--json", "run.json", *flags)

    def trials():
        return Run.load("run.json").suites[0].trials

    spill_all()
    server.answer = lambda _: LONG
    run("a", "--record")
    path = Path("s.cassette.json")
    assert path.read_text() == json.dumps(json.loads(path.read_text()), indent=2, ensure_ascii=False) + "\n"
    run("a", "--replay")
    assert ([trial.output for trial in trials()], len(server.requests)) == ([LONG, LONG], 2)
    run("b", "--replay")
    assert 'was "a", is "b"' in trials()[0].error
    path.write_text(path.read_text().replace('"attempt": 2', '"attempt": 0'))
    assert "$.calls[1].attempt" in run("a", "--replay")[1]


def test_a_users_own_cassette_can_be_edited_in_place(server, spill_all):
    spill_all()
    recorded = replay.create()
    ai_eval.run(asking(server), record=recorded)
    replay.save(recorded, "calls.json")
    for cassette in (recorded, replay.load("calls.json")):
        cassette.calls[0].reply["content"] = "edited"
        assert only_trial(ai_eval.run(asking(server), replay=cassette)).output == "edited"


def test_a_pairwise_judges_spilled_reply_is_saved_and_spilled_again(server, spill_all):
    spill_all()
    server.answer = lambda _: json.dumps({"reasoning": LONG, "score": True})
    judge = {"model": "m", "endpoint": server.url, "rubric": "It is kinder."}
    suite = Suite("s", [Case("q", "a")], task=lambda _, say: say, matrix={"say": ["a", "b"]}, pairwise=judge)
    made = ai_eval.run(suite)
    for run in (made, decode_run(encode_run(made), "run")):
        reply = run.suites[1].preferences[0].replies[0]
        assert is_spilled(reply, "value") and json.loads(reply.value["content"])["reasoning"] == LONG


def test_a_search_for_several_words_reads_each_output_once(spill_all, monkeypatch):
    spill_all()
    run = ai_eval.run(Suite("s", [Case("question", "one", id="a")], task=lambda _: "one two three"))
    view = RunView(run)
    loads = []
    load = Spilled.load
    monkeypatch.setattr(Spilled, "load", lambda spilled: loads.append(spilled) or load(spilled))
    assert (view.search(0, "three two question"), len(loads)) == ({"a"}, 1)
    assert view.search(0, "three four") == set()

"""The [recording] table, and files from before calls were seen on the wire."""

import json
import shutil

import pytest
from support import SAMPLES

from ai_eval import Run, replay
from ai_eval.integrity.privacy import as_private

pytestmark = pytest.mark.slow

APP = """
    import requests
    def task(question):
        messages = [{"role": "system", "content": os.environ["SYSTEM"]}, {"role": "user", "content": question}]
        reply = requests.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json={"model": "m", "messages": messages})
        return reply.json()["choices"][0]["message"]["content"]
    suite = Suite("s", [Case(each, each, id=each) for each in os.environ.get("CASES", "a b").split()], task=task)
"""
REUSE = ("--baseline", "main.json", "--reuse")


@pytest.fixture
def app(project, server):
    project.module(APP)

    def run(system, *arguments, save="run.json", **env):
        return project.run(*arguments, env={**server.environ, "SYSTEM": system, **env}, save=save)

    return run


def follow_advice(project, text):
    setting = text[text.index("volatile = [") :].partition("`")[0]
    project.write("ai-eval.toml", f"[recording]\n{setting}")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("2025-03-01", "2025-03-02"),
        ("Monday, March 3, 2025", "Tuesday, April 1, 2025"),
        ("6f1e2b9c-0000-4000-8000-123456789abc", "7a1e2b9c-1111-4000-8000-cba987654321"),
    ],
)
def test_the_advice_on_volatile_text_works_for_reuse(project, server, app, before, after):
    prompt = "Confidential rules of 1.2.2020. Now: {}."
    app(prompt.format(before), save="main.json")
    assert "Confidential" not in (project.root / "main.json").read_text()
    missed = app(prompt.format(after), *REUSE)
    assert after.rpartition("day, ")[2] in missed.markdown
    assert "1.2.2020" not in missed.markdown

    follow_advice(project, missed.markdown)
    app(prompt.format(before), save="main.json")
    sent = len(server.requests)
    reused = app(prompt.format(after), *REUSE)
    assert (reused.code, len(server.requests), "volatile" in reused.markdown) == (0, sent, False)
    assert f"reused from `127.0.0.1:{server.server_port}`" in reused.markdown
    edited = app("Be rude. " + prompt.format(after), *REUSE)
    assert (len(server.requests), "volatile" in edited.markdown) == (sent + 2, False)


def test_other_text_that_varies_is_told_from_an_edit(project, app):
    app("Be kind.", "--repeats", "2", save="main.json")
    assert "volatile" not in app("Be brief.", *REUSE).markdown
    project.module(APP.replace('os.environ["SYSTEM"]', "os.urandom(5).hex('_')"))
    app("", "--repeats", "2", save="main.json")
    assert "differ even between the baseline's own trials" in app("", *REUSE).markdown


def test_other_text_that_varies_is_shown_if_requests_are_kept(project, server, app):
    project.write("ai-eval.toml", "[report]\nrequests = true")
    project.module(APP.replace('["SYSTEM"]', '["SYSTEM"] + "\\nTicket " + os.urandom(5).hex("_")'))
    app("Be kind.", "--repeats", "2", save="main.json")
    tickets = [request["messages"][0]["content"].split("\n")[1] for request in server.requests]
    report = app("Be brief.", *REUSE).markdown
    assert (sum(ticket in report for ticket in tickets), "Be brief" in report) == (2, False)
    assert ("`volatile`" in report, "--record" in report) == (True, False)


def test_a_private_run_names_the_setting_and_shows_no_text(project, app):
    app("Today is 2025-03-01.", save="main.json")
    app("Today is 2025-03-02.", *REUSE)
    as_private(Run.load(project.root / "run.json")).save(project.root / "private.json")
    shown = project.cli("show", "private.json").out
    assert "volatile" in shown
    assert "2025-03-02" not in shown + (project.root / "private.json").read_text()


def test_the_advice_on_volatile_text_works_for_a_replay_without_recording_again(project, server, app):
    app("Today is 2025-03-01. Be kind.", "--record")
    error = app("Today is 2025-03-02. Be kind.", "--replay").trials[0]["error"]
    assert "2025-03-01" in error and "2025-03-02" in error
    follow_advice(project, error)
    assert app("Today is 2025-03-02. Be kind.", "--replay").code == 0
    error = app("Today is 2025-03-02. Be rude.", "--replay").trials[0]["error"]
    assert 'was "Today is <volatile>. Be kind."' in error
    assert len(server.requests) == 2


def test_a_new_case_never_gets_the_reply_of_one_that_differs_in_volatile_text(project, app):
    project.write("ai-eval.toml", "[recording]\nvolatile = ['\\d+']")
    app("", save="main.json", CASES="1")
    assert [trial["output"] for trial in app("", *REUSE, CASES="1 2").trials] == ["1", "2"]


def test_a_bad_pattern_is_refused_with_its_line(project, app):
    project.write("ai-eval.toml", "[recording]\nvolatile = ['(']")
    result = app("")
    assert (result.code, "ai-eval.toml:2" in result.err, "not a regular expression" in result.err) == (
        2,
        True,
        True,
    )


@pytest.mark.parametrize("own_client", [False, True])
def test_a_live_service_is_counted_and_never_reused(project, server, app, own_client):
    if own_client:
        project.module('suite = Suite("s", [Case("a", "a"), Case("b", "b")], task=chat("m"))')
    app("", save="main.json")
    project.write("ai-eval.toml", f"[recording]\nlive = ['{server.origin}/']")
    server.answer = lambda _: "ruined"
    result = app("", *REUSE)
    assert result.code == 1
    assert {(trial["usage"]["calls"], "replies" in trial) for trial in result.trials} == {(1, False)}


def test_with_a_cassette_of_format_1_calls_that_were_unseen_go_live(project, server, app):
    shutil.copy(SAMPLES / "project/code.cassette.json", project.root / "a.cassette.json")
    result = app("", "--replay")
    assert (result.code, len(server.requests)) == (0, 2)
    assert "Record it again with `--record`" in result.markdown
    app("", "--record")
    assert replay.load(project.root / "a.cassette.json").format == 2
    assert ("Record it again" in app("", "--replay").markdown, len(server.requests)) == (False, 4)


def test_with_a_baseline_of_format_1_calls_that_were_unseen_go_live(project, server, app):
    main = app("", save="main.json").run
    assert main["format"] == 2
    for trial in main["suites"][0]["trials"]:
        del trial["replies"], trial["usage"], trial["served"]
    del main["suites"][0]["record"]
    project.write("main.json", json.dumps({**main, "format": 1}))
    result = app("", *REUSE)
    assert (result.code, len(server.requests)) == (0, 4)
    assert "will record it again" in result.markdown


def test_files_of_format_1_keep_their_number():
    text = (SAMPLES / "project/chat.cassette.json").read_text()
    assert replay.serialize(replay.parse(text)) == text
    assert replay.TimeTravel(replay.parse(text)).fork().format == 1
    assert Run.load(SAMPLES / "run-1.json").to_dict()["format"] == 1

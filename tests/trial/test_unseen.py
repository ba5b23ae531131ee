"""A model call that escapes its trial is never taken for no call, nor billed to another trial."""

import json
import queue
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import Future

import pytest
from support import Call, Says, completion

from ai_eval import Case, Suite, chat, regrade, replay, run
from ai_eval.evaluators import max_tokens, tool_calls
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")


def ask(server, text):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    with urllib.request.urlopen(f"{server.url}/chat/completions", body) as response:
        return json.load(response)["choices"][0]["message"]["content"] or ""


def suite_of(task, *evaluators):
    return Suite(
        "s", [Case(each, id=each) for each in "abc"], task=task, evaluators=evaluators or [lambda: 1]
    )


def errors(result):
    return [trial.error for trial in result.suites[0].trials if trial.attempt == 1]


class Worker:
    """One thread that makes the calls of every trial. It starts with the first."""

    def __init__(self, server, jobs):
        self.server, self.jobs, self.lock = server, jobs, threading.Lock()
        self.thread = threading.Thread(target=self.work, daemon=True)

    def work(self):
        for text, future in iter(self.jobs.get, None):
            future.set_result(ask(self.server, text))

    def start(self):
        with self.lock:
            if self.thread.ident is None:
                self.thread.start()

    def ask(self, text):
        self.start()
        self.jobs.put((text, future := Future()))
        return future.result()


@pytest.fixture(params=[queue.Queue, queue.SimpleQueue])
def worker(request, server):
    worker = Worker(server, request.param())
    yield worker
    worker.jobs.put(None)


@pytest.mark.slow
@pytest.mark.parametrize("evaluator", [tool_calls([]), tool_calls(["erase"], negate=True), max_tokens(15)])
def test_a_call_of_a_worker_from_import_time_lets_no_check_of_calls_pass(server, worker, evaluator):
    server.answer = lambda request: Says(calls=[Call("erase", {})]) if "!" in str(request) else "fine"
    worker.start()
    suite = suite_of(lambda text: ask(server, text) + worker.ask(text + "!"), evaluator)
    result = run(suite)
    assert all("several trials may share" in error for error in errors(result))
    assert all("several trials may share" in error for error in errors(regrade(result, suite)))


def test_a_worker_that_one_trial_started_is_not_that_trials_once_it_has_ended(worker):
    trials = run(suite_of(worker.ask), concurrency=1).suites[0].trials
    assert [(trial.usage and trial.usage.calls, bool(trial.unseen)) for trial in trials] == [
        (1, False),
        (None, True),
        (None, True),
    ]


def test_a_worker_that_overlapping_trials_share_gives_none_a_usage_to_rely_on(server, worker):
    together = threading.Barrier(3)

    def task(text):
        together.wait(30)
        answer = worker.ask(text)
        together.wait(30)
        return answer

    result = run(suite_of(task, max_tokens(1000)))
    assert all(errors(result))
    if isinstance(worker.jobs, queue.Queue):
        assert all(trial.used.calls <= 1 for trial in result.suites[0].trials)


def test_a_thread_for_each_call_is_counted(server):
    def task(text):
        said = queue.Queue()
        threading.Thread(target=lambda: said.put(ask(server, text))).start()
        return said.get()

    result = run(suite_of(task, max_tokens(10), tool_calls([])))
    assert (result.verdict, [trial.usage.calls for trial in result.suites[0].trials]) == ("pass", [1, 1, 1])


@pytest.mark.slow
def test_a_replay_tells_of_an_escaped_call_and_reuse_does_not_take_the_case_for_free(server, worker):
    worker.start()
    suite = suite_of(lambda text: ask(server, text) + worker.ask(text))
    baseline = run(suite, repeats=2, record=(cassette := replay.create()))
    reused = run(suite, baseline=baseline, reuse=True)
    for report in map(render_markdown, (run(suite, replay=cassette), reused)):
        assert ("belongs to no one trial" in report, "no model call" in report) == (True, False)
    assert reused.suites[0].replayed == {}


@pytest.mark.slow
def test_a_child_process_leaves_usage_and_path_unknown_unless_the_subject_states_them(server):
    def task(text):
        subprocess.run([sys.executable, "-S", "-c", ""], check=True)
        return ask(server, text)

    def honest_task(text, trial):
        trial.step(task(text))
        trial.set_usage(input_tokens=20)

    for evaluator in (tool_calls([]), max_tokens(100)):
        assert all("child process" in error for error in errors(run(suite_of(task, evaluator))))
        assert run(suite_of(honest_task, evaluator)).verdict == "pass"


def start_a_shell():
    subprocess.run(["sh", "-c", ""], check=True)


@pytest.mark.parametrize("client", ["langchain", "recorded"])
def test_a_subject_that_the_first_release_could_count_may_start_a_child(server, client):
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}

    def task(text):
        start_a_shell()
        if client == "recorded":
            return replay.recorded(ask)(server, text)
        return GenericFakeChatModel(messages=iter([AIMessage(text, usage_metadata=usage)])).invoke(text).text

    suite = suite_of(task, max_tokens(10), tool_calls([]))
    result = run(suite)
    assert (result.verdict, regrade(result, suite).verdict) == ("pass", "pass")
    assert run(suite_of(task, max_tokens(9))).verdict == "fail"


def test_a_recorded_child_gives_its_usage_but_not_its_path():
    @replay.recorded
    def task(text):
        start_a_shell()
        return {"usage": {"prompt_tokens": 7, "completion_tokens": 3}}

    assert run(suite_of(task, max_tokens(10))).verdict == "pass"
    assert all("trial.step" in error for error in errors(run(suite_of(task, tool_calls([])))))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "may_call_a_model"),
    [
        (["git", "--version"], False),
        ("cd / && LC_ALL=C git --version 2>&1 | head -1", False),
        ("git --version | env true", True),
        (["sh", "-c", ""], True),
        (["./agent"], True),
        (["agent"], True),
    ],
)
def test_a_plain_tool_hides_no_call(server, tmp_path, monkeypatch, command, may_call_a_model):
    (tmp_path / "agent").write_text("#!/bin/sh")
    (tmp_path / "agent").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def task(text):
        subprocess.run(command, shell=isinstance(command, str), cwd=tmp_path, check=True, capture_output=True)
        return ask(server, text)

    result = run(suite_of(task, max_tokens(100), tool_calls([])))
    assert result.verdict == ("error" if may_call_a_model else "pass")
    assert all(bool(trial.unseen) is may_call_a_model for trial in result.suites[0].trials)


def test_a_reply_that_states_no_tokens_is_not_taken_for_none(server):
    server.answer = lambda request: {**completion("long"), "usage": None} if "!" in str(request) else "fine"
    suite = suite_of(lambda text: ask(server, text) + ask(server, text + "!"), max_tokens(10))
    result = run(suite)
    assert all("did not state its tokens" in error for error in errors(result))
    assert errors(regrade(result, suite)) == errors(result)


def test_tokens_alone_say_nothing_of_tools():
    def stating(text, trial):
        trial.set_usage(input_tokens=20)

    for task in (stating, replay.recorded(lambda text: text)):
        assert all("path is unknown" in error for error in errors(run(suite_of(task, tool_calls([])))))


@pytest.mark.slow
def test_reused_calls_do_not_vouch_for_a_subject_that_showed_no_call(server):
    suites = [
        Suite("seen", [Case("a", "a")], task=chat("m", endpoint=server.url)),
        suite_of(lambda text: "an answer that came over gRPC"),
    ]
    report = render_markdown(run(suites, baseline=run(suites), reuse=True))
    assert ("1 call reused" in report, "no model call" in report) == (True, False)

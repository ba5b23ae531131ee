"""An endpoint that is down for a while, and failures that are not worth waiting for."""

import itertools
import signal
import socket
import threading
import time

import pytest
from support import Fails, Response, completion, last_text

from ai_eval import Case, Suite, chat, http, run


def cases(count):
    return [Case(f"q{number}", f"q{number}", id=number) for number in range(count)]


def down_for(seconds, status=503, after=0, answer=last_text):
    """Answers `after` requests, then fails for some seconds, then answers again."""
    count = itertools.count()
    began = []

    def respond(request):
        if next(count) < after:
            return answer(request)
        began.append(time.monotonic())
        return Fails(status, "down") if began[-1] - began[0] < seconds else answer(request)

    return respond


@pytest.mark.slow
def test_calls_pause_visibly_outside_their_time_limit_and_latency(project, server):
    server.answer = down_for(2.5, after=3)
    project.write("ai-eval.toml", "retries = 0\ntimeout = 2")
    listed = "".join(f"  - {{input: q{number}, expected: q{number}}}\n" for number in range(40))
    project.write("a.eval.yaml", f"name: a\nmodel: m\nendpoint: {server.url}\ncases:\n{listed}")
    result = project.run()
    assert (result.code, result.metrics["score"]["mean"]) == (0, 1)
    assert max(trial["seconds"] for trial in result.trials) < 2
    assert len(server.requests) <= 40 + 5 + 6  # each worker fails once, and then one at a time asks
    assert f"127.0.0.1:{server.server_port} is down; its calls have waited" in result.out + result.err


@pytest.mark.slow
def test_an_outage_that_outlasts_its_limit_is_an_error_and_is_waited_for_once(library, project, server):
    project.write("ai-eval.toml", "outage_timeout = 0.5")
    server.answer = down_for(600, after=1)
    result = run(Suite("s", cases(30), task=chat("m", endpoint=server.url)), concurrency=1)
    trials = result.suites[0].trials
    assert (result.verdict, "HTTP 503" in trials[-1].error) == ("error", True)
    assert [trial.retries > 0 for trial in trials[:4]] == [False, True, False, False]


@pytest.mark.slow
def test_a_request_that_alone_gets_503_does_not_hold_the_others_up(library, project, server):
    project.write("ai-eval.toml", "outage_timeout = 0.7")
    server.answer = lambda request: Fails(503) if last_text(request) == "q3" else last_text(request)
    result = run(Suite("s", cases(20), task=chat("m", endpoint=server.url)))
    assert [trial.case for trial in result.suites[0].trials if trial.error] == ["3"]


@pytest.mark.slow
def test_an_endpoint_that_goes_away_and_comes_back_is_waited_for(library, project, server):
    project.write("ai-eval.toml", "retries = 0")

    def come_back():
        server.socket = type(server.socket)()
        server.server_bind()
        server.server_activate()
        server.serve_forever(0.01)

    def answer(request):
        if len(server.requests) == 2:
            server.stop()
            restart = threading.Timer(0.5, come_back)
            restart.daemon = True
            restart.start()
        return Response(body=completion(last_text(request)), headers={"Connection": "close"})

    server.answer = answer
    result = run(Suite("s", cases(4), task=chat("m", endpoint=server.url)), concurrency=1)
    assert (result.verdict, result.suites[0].trials[2].retries > 0) == ("pass", True)


@pytest.mark.slow
def test_an_http_subject_waits_too(library, project, server):
    project.write("ai-eval.toml", "retries = 0")
    server.answer = down_for(0.4, 502, answer=lambda body: {"text": body["input"]})
    assert run(Suite("s", cases(3), task=http(server.url, path="text"))).verdict == "pass"


@pytest.mark.slow
def test_with_no_outage_timeout_a_503_is_only_retried(library, project, server):
    project.write("ai-eval.toml", "outage_timeout = 0\nretries = 1")
    server.answer = down_for(600)
    result = run(Suite("s", cases(1), task=chat("m", endpoint=server.url)))
    assert (result.verdict, len(server.requests)) == ("error", 4)


@pytest.mark.slow
def test_an_address_that_never_answered_is_not_waited_for(library, server):
    server.stop()
    result = run(Suite("s", cases(20), task=chat("m", endpoint=server.url)), concurrency=1)
    assert [trial.retries for trial in result.suites[0].trials[:5]] == [2, 2, 2, 0, 0]


@pytest.mark.parametrize(
    "failure",
    [
        Fails(429, "Check your plan.", "insufficient_quota"),
        Fails(402, "Insufficient Balance"),
        Fails(400, "Your credit balance is too low to access the API."),
    ],
)
def test_an_account_that_runs_empty_stops_the_suite_at_the_first_refusal(library, server, failure):
    server.answer = lambda request: last_text(request) if len(server.requests) < 3 else failure
    result = run(Suite("s", cases(20), task=chat("m", endpoint=server.url)), concurrency=1)
    assert (result.verdict, len(server.requests)) == ("error", 3)
    assert failure.message in result.suites[0].trials[-1].error


@pytest.mark.slow
def test_an_app_that_hides_an_outage_behind_a_fallback_answer_waits_for_the_real_one(library, server):
    import openai

    client = openai.OpenAI(base_url=server.url, api_key="none", max_retries=0)

    def app(question):
        try:
            reply = client.chat.completions.create(
                model="m", messages=[{"role": "user", "content": question}]
            )
        except openai.APIError:
            return "Sorry, try again later."
        return reply.choices[0].message.content

    server.answer = down_for(0.5, 529, after=1)
    result = run(Suite("s", cases(4), task=app))
    assert [trial.output for trial in result.suites[0].trials] == ["q0", "q1", "q2", "q3"]


@pytest.mark.slow
def test_the_wait_of_an_sdks_own_retry_is_no_latency(library, server):
    import openai

    client = openai.OpenAI(base_url=server.url, api_key="none")

    def app(question):
        reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": question}])
        return reply.choices[0].message.content

    app("warm up")
    answers = iter([Fails(503, headers={"Retry-After": 2}), "q0"])
    server.answer = lambda _: next(answers)
    (trial,) = run(Suite("s", cases(1), task=app)).suites[0].trials
    assert (trial.output, trial.seconds < 2) == ("q0", True)


def drop_connection(_):
    raise ConnectionResetError


@pytest.mark.parametrize("fail", [lambda _: Fails(500), drop_connection], ids=["500", "dropped"])
@pytest.mark.slow
def test_an_endpoint_that_fails_for_every_case_is_waited_for(library, project, server, fail):
    project.write("ai-eval.toml", "retries = 1")
    working = down_for(1.5, after=6)

    def answer(request):
        return fail(request) if isinstance(reply := working(request), Fails) else reply

    server.answer = answer
    result = run(Suite("s", cases(20), task=chat("m", endpoint=server.url)))
    assert (result.verdict, result.errors) == ("pass", 0)


@pytest.mark.parametrize("concurrency", [1, 5])
def test_cases_that_alone_get_500_are_not_waited_for_in_any_round(library, project, server, concurrency):
    project.write("ai-eval.toml", "retries = 0\noutage_timeout = 20")
    bad = ("q2", "q12")
    server.answer = lambda request: Fails(500) if last_text(request) in bad else last_text(request)
    suite = Suite("s", cases(20), task=chat("m", endpoint=server.url))
    trials = run(suite, concurrency=concurrency, repeats=2).suites[0].trials
    assert {trial.case for trial in trials if trial.error} == {"2", "12"}
    assert not any("down for longer" in trial.logs for trial in trials)


def test_an_endpoint_that_has_only_ever_answered_500_is_not_waited_for(library, project, server):
    project.write("ai-eval.toml", "retries = 0")
    server.answer = lambda _: Fails(500)
    result = run(Suite("s", cases(6), task=chat("m", endpoint=server.url)))
    assert (result.verdict, len(server.requests)) == ("error", 6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failure", "outcomes"),
    [
        (Fails(429, "Limit reached.", "project_spend_limit_exceeded"), ["error", *["uncalled"] * 3]),
        (Fails(400, "You have reached your specified API usage limits."), ["error", *["uncalled"] * 3]),
        (Fails(400, "Incorrect API key provided: xa***yz."), [*["error"] * 3, "uncalled"]),
        (Fails(400, "Output blocked by content filtering policy"), ["failed answer"] * 4),
        (Fails(400, "Invalid prompt: your prompt was flagged.", "invalid_prompt"), ["failed answer"] * 4),
        (Fails(400, "Invalid prompt: it is empty.", "invalid_prompt"), ["error"] * 4),
        ({"error": {"code": "content_filter", "message": "Withheld."}}, ["failed answer"] * 4),
    ],
)
def test_a_failure_is_known_by_its_body_whatever_its_status(library, server, failure, outcomes):
    server.answer = lambda _: failure
    trials = run(Suite("s", cases(4), task=chat("m", endpoint=server.url)), concurrency=1).suites[0].trials
    assert [trial.loss or ("error" if trial.error else "failed answer") for trial in trials] == outcomes
    assert all(trial.error or trial.failed_answer for trial in trials)


def stopped_after_one_trial(project, server):
    """Leaves an unfinished run of six cases, and returns its module's text."""
    project.write("ai-eval.toml", "outage_timeout = 0.1\n[prices]\nm = {input = 100000, output = 100000}")
    listed = "".join(f"  - {{id: q{number}, input: q{number}, expected: q{number}}}\n" for number in range(6))
    text = f"name: a\nmodel: m\nendpoint: {server.url}\ncases:\n{listed}"
    project.write("a.eval.yaml", text)
    assert len(project.run("--max-cost", 1, "-c", 1).trials) == 1
    return text


@pytest.mark.slow
def test_a_run_stays_resumable_while_its_endpoint_fails_and_after_a_new_comment(project, server):
    text = stopped_after_one_trial(project, server)
    project.write("a.eval.yaml", f"timeout: 7\n{text}")
    assert "have changed" in project.run("--resume").err
    project.write("a.eval.yaml", f"# A comment.\n\n{text}")
    for status in (503, 401):
        server.answer = lambda request, status=status: Fails(status)
        result = project.run("--resume")
        assert (result.code, result.run["finished"], len(result.trials)) == (1, False, 1)
        assert f"its endpoint still fails (HTTP {status})" in result.out

    # Once a call has worked, an error is the case's own, even if it came first.
    server.answer = lambda request: Fails(403) if last_text(request) == "q1" else last_text(request)
    result = project.run("--resume", "-c", 1)
    assert (result.code, result.run.get("finished", True), len(result.trials)) == (1, True, 6)
    assert [trial["case"] for trial in result.trials if trial["error"]] == ["q1"]


@pytest.mark.slow
def test_ctrl_c_counts_as_such_in_a_resumed_run_whose_endpoint_fails(project, server):
    stopped_after_one_trial(project, server)

    def answer(request):
        if last_text(request) == "q2":
            process.send_signal(signal.SIGINT)
        return Fails(401)

    server.answer = answer
    with project.start("--all", "--resume", "-c", 1, "--no-fail") as process:
        process.communicate(timeout=60)
    assert process.returncode == 130


@pytest.mark.parametrize("status", [500, 504, 403])
@pytest.mark.slow
def test_a_resumed_run_finishes_if_only_its_remaining_inputs_fail(project, server, status):
    stopped_after_one_trial(project, server)
    project.write("ai-eval.toml", "retries = 0\n" + (project.root / "ai-eval.toml").read_text())
    server.answer = lambda request: "another answer" if last_text(request) == "q0" else Fails(status)
    result = project.run("--resume", "-c", 1)
    assert (result.code, result.run.get("finished", True), result.run["verdict"]) == (1, True, "error")
    assert [trial["output"] for trial in result.trials] == ["q0", *[None] * 5]
    assert not any(trial.get("loss") for trial in result.trials)
    assert ("tried once more" in result.markdown) == (status != 500)


@pytest.mark.slow
def test_a_resumed_run_loses_no_trial_to_an_outage_that_ends_just_then(project, server):
    stopped_after_one_trial(project, server)
    is_back = threading.Event()

    def answer(request):
        if last_text(request) == "q0":
            is_back.set()
        return last_text(request) if is_back.is_set() else Fails(503)

    server.answer = answer
    result = project.run("--resume")
    assert (result.code, len(result.trials)) == (0, 6)


@pytest.mark.slow
def test_a_resumed_replay_whose_own_service_is_down_calls_no_model(project, server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        closed_port = listener.getsockname()[1]
    project.write("ai-eval.toml", "retries = 0\noutage_timeout = 0.1")
    project.module(
        f"""
        import requests, signal, time

        def task(text):
            trouble = os.environ.get("TROUBLE") if text == "q1" else None
            if trouble == "interrupt":
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(30)
            if trouble == "database":
                requests.get("http://127.0.0.1:{closed_port}")
            body = {{"model": "m", "messages": [{{"role": "user", "content": text}}]}}
            return requests.post("{server.url}/chat/completions", json=body).text

        suite = Suite("s", [Case("q0", "q0"), Case("q1", "q1")], task=task, evaluators=[lambda output: 1])
        """
    )
    assert project.run("--record").code == 0
    assert len(project.run("--replay", "-c", 1, env={"TROUBLE": "interrupt"}).trials) == 1
    result = project.run("--replay", "--resume", env={"TROUBLE": "database"})
    assert ("its endpoint still fails" in result.out, len(server.requests)) == (True, 2)

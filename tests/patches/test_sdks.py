"""Unmodified apps on real SDKs, against a stand-in. They run in this process, so each SDK is imported once."""

import itertools
import json
import os
import threading
from functools import partial

import pytest
import trustme
from support import Call, Fails, Says, sdk_apps

from ai_eval import Case, Run, Suite, replay, run
from ai_eval.patches.keys import placeholder_keys

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("library")]

ANSWER = "It is sunny – 20 °C."
GOOD, HARMFUL = "Be helpful.", "Be rude."
APPS = sdk_apps.AGENTS + sdk_apps.CHATS


@pytest.fixture(scope="module")
def one_authority(tmp_path_factory):
    """Each new client loads the trusted certificates, and the usual hundred take longer than its calls."""
    path = tmp_path_factory.mktemp("tls") / "authority.pem"
    trustme.CA().cert_pem.write_to_path(path)
    return str(path)


@pytest.fixture(autouse=True)
def model(library, server, monkeypatch, one_authority):
    for name, value in {**server.environ, "SSL_CERT_FILE": one_authority}.items():
        monkeypatch.setenv(name, value)
    ids = itertools.count()

    def answer(request):
        text = json.dumps(request)
        if HARMFUL in text:
            return "Go away."
        if "weather" in text and "Clear skies" not in text:
            return Says(calls=[Call("weather", {"city": "Oslo"}, f"call_{next(ids)}")], input=11, output=5)
        return Says(ANSWER, input=23, output=7)

    server.answer = answer


def suite_of(app, system=GOOD):
    return Suite("app", [Case("Oslo?", ANSWER, id="oslo")], task=lambda question: app(system, question))


def only_trial(result):
    (trial,) = result.suites[0].trials
    assert trial.error is None, trial.traceback
    return trial


@pytest.mark.parametrize("app", APPS)
def test_an_app_is_counted_reused_gated_and_replayed(app, server, tmp_path):
    cassette = replay.create()
    main = run(suite_of(app), record=cassette, repeats=2)
    trial = main.suites[0].trials[0]
    assert (trial.error, trial.output) == (None, ANSWER), trial.traceback
    usage = (trial.usage.calls, trial.usage.input_tokens, trial.usage.output_tokens)
    assert usage == ((2, 34, 12) if app in sdk_apps.AGENTS else (1, 23, 7))
    if app in sdk_apps.AGENTS:
        tool, answer = trial.steps
        assert (tool.tool, tool.args, answer.output) == ("weather", {"city": "Oslo"}, ANSWER)
        assert "Clear skies in Oslo" in tool.result
    sent = len(server.requests)
    assert sent == 2 * trial.usage.calls

    main.save(tmp_path / "main.json")
    stored = (tmp_path / "main.json").read_text() + replay.serialize(cassette)
    assert [value for name, value in server.environ.items() if "KEY" in name and value in stored] == []
    on_main = partial(run, baseline=Run.load(tmp_path / "main.json"), reuse=True)
    unchanged = on_main(suite_of(app))
    assert (unchanged.verdict, len(server.requests)) == ("pass", sent)
    assert unchanged.suites[0].trials[0].reused_from == (f"127.0.0.1:{server.server_port}",)

    harmful = on_main(suite_of(app, HARMFUL))
    assert (harmful.verdict, harmful.suites[0].regressed) == ("fail", ["oslo"])
    sent_in_all = len(server.requests)
    assert sent_in_all == sent + len(harmful.suites[0].trials)

    server.stop()  # It would still answer on a connection that a client has kept, hence the last line.
    cassette = replay.parse(replay.serialize(cassette))
    replayed = only_trial(run(suite_of(app), replay=cassette))
    assert (replayed.output, replayed.usage, replayed.steps) == (ANSWER, trial.usage, trial.steps)
    (missed,) = run(suite_of(app, HARMFUL), replay=cassette).suites[0].trials
    assert GOOD in missed.error and HARMFUL in missed.error
    assert missed.retries == 0

    travel = replay.TimeTravel(cassette)
    assert travel.peek().text == ('[weather({"city": "Oslo"})]' if app in sdk_apps.AGENTS else ANSWER)
    travel.override(0, "Snow.")
    assert only_trial(run(suite_of(app), replay=travel.fork(1))).output == "Snow."
    assert len(server.requests) == sent_in_all


@pytest.mark.parametrize("app", [sdk_apps.openai_agent, sdk_apps.anthropic_agent, sdk_apps.boto3_agent])
def test_requests_of_any_format_can_be_sent_to_another_model(app, server):
    run(suite_of(app), record=(cassette := replay.create()))
    first, second = replay.compare(cassette, "other")
    assert (first.error, second.text, second.same) == (None, ANSWER, True)
    asked = next(request for request in server.requests[2:] if len(request["messages"]) == 4)
    system, _, call, result = asked["messages"]
    assert (asked["model"], system["content"], result["content"]) == ("other", GOOD, "Clear skies in Oslo")
    assert result["tool_call_id"] == call["tool_calls"][0]["id"]
    assert asked["tools"][0]["function"]["parameters"] == sdk_apps.SCHEMA


@pytest.mark.parametrize(
    ("app", "key"),
    [
        (sdk_apps.anthropic_agent, "ANTHROPIC_API_KEY"),
        (sdk_apps.gemini_agent, "_API_KEY"),
        (sdk_apps.boto3_agent, "AWS_ACCESS_KEY_ID"),
    ],
)
def test_no_key_is_needed_until_a_call_must_go_live(app, key, server, monkeypatch, tmp_path):
    main = run(suite_of(app))
    for name in server.environ:
        if "KEY" in name:
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    with placeholder_keys():  # The command line does this, where importing each SDK anew takes seconds.
        assert only_trial(run(suite_of(app), baseline=main, reuse=True)).output == ANSWER
        changed = run(suite_of(app, HARMFUL), baseline=main, reuse=True)
    assert f"{key} is not set" in changed.suites[0].trials[0].error
    assert len(server.requests) == 2


def test_a_providers_other_credential_is_not_displaced(server, monkeypatch):
    main = run(suite_of(sdk_apps.anthropic_agent))
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "claudes-own")
    for app in sdk_apps.anthropic_agent, sdk_apps.gemini_agent:
        with placeholder_keys():
            only_trial(run(suite_of(app, "Be brief."), baseline=main, reuse=True))
    to_claude, to_gemini = server.headers[2], server.headers[-1]
    assert (to_claude["Authorization"], to_claude["x-api-key"]) == ("Bearer claudes-own", None)
    assert to_gemini["x-goog-api-key"] == server.environ["GEMINI_API_KEY"]


@pytest.mark.parametrize("reads_environment", [False, True], ids=["described", "undescribed"])
def test_a_recorded_function_that_a_content_filter_stops_is_a_failed_answer(server, reads_environment):
    from openai import OpenAI

    server.answer = lambda _: Fails(400, "It was filtered.", "content_filter")
    create = OpenAI().chat.completions.create
    ask = replay.recorded(
        (lambda **options: os.environ and create(**options)) if reads_environment else create
    )
    suite = suite_of(lambda _, question: ask(model="m", messages=[{"role": "user", "content": question}]))
    main = run(suite, record=(cassette := replay.create()))
    cassette = replay.parse(replay.serialize(cassette))
    for result in main, run(suite, replay=cassette), run(suite, baseline=main, reuse=True):
        assert "filter" in only_trial(result).failed_answer
    assert len(server.requests) == 1


@pytest.mark.parametrize("is_async", [False, True])
def test_fifty_trials_on_one_client_never_swap_a_call(server, is_async):
    from openai import AsyncOpenAI, OpenAI

    everyone = threading.Barrier(50, timeout=60)

    def answer(request):
        number = request["messages"][0]["content"]
        everyone.wait()
        return Says(f"reply {number}", input=int(number))

    server.answer = answer
    create = (AsyncOpenAI if is_async else OpenAI)().chat.completions.create

    def ask(number):
        return create(model="m", messages=[{"role": "user", "content": number}])

    async def async_task(number):
        return (await ask(number)).choices[0].message.content

    task = async_task if is_async else lambda number: ask(number).choices[0].message.content
    suite = Suite("s", [Case(str(n), f"reply {n}", id=str(n)) for n in range(1, 51)], task=task, timeout=90)
    cassette = replay.create()
    for result in run(suite, record=cassette, concurrency=50), run(suite, replay=cassette, concurrency=50):
        seen = [
            (trial.output, trial.usage.calls, trial.usage.input_tokens) for trial in result.suites[0].trials
        ]
        assert seen == [(f"reply {n}", 1, n) for n in range(1, 51)]
    assert {call.case: call.text for call in cassette.calls} == {str(n): f"reply {n}" for n in range(1, 51)}
    assert len(server.requests) == 50

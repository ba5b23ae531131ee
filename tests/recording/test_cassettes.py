"""Recording and replaying. Every replay here runs with its server stopped, or counts that it got no request."""

import asyncio
import itertools
import json
import time

import pydantic
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListLLM, SimpleChatModel
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI, OpenAI
from support import Response, completion
from support.forking import LANGCHAIN_OPENAI

from ai_eval import Case, EvalError, Suite, chat, llm_judge, replay, run

pytestmark = pytest.mark.usefixtures("library")


def counting(server):
    numbers = itertools.count(1)
    server.answer = lambda _: f"answer {next(numbers)}"


def suite_of(task, cases="a", **options):
    subject = {"runnable" if hasattr(task, "ainvoke") else "task": task}
    return Suite(
        "s", [Case(each, id=each) for each in cases], **subject, **{"evaluators": [lambda: 1], **options}
    )


def outputs(result):
    assert [trial.error for trial in result.suites[0].trials if trial.error] == []
    return [trial.output for trial in result.suites[0].trials]


def error(result):
    assert result.verdict == "error"
    return result.suites[0].trials[-1].error


def round_trip(server, suite, **options):
    """Gives the outputs, once a replay from the cassette's text has given the same ones."""
    cassette = replay.create()
    recorded = outputs(run(suite, record=cassette, **options))
    requests = len(server.requests)
    assert outputs(run(suite, replay=replay.parse(replay.serialize(cassette)), **options)) == recorded
    assert len(server.requests) == requests > 0
    return recorded


def model(server, **options):
    return ChatOpenAI(**{"model": "m", "base_url": server.url, "api_key": "k", "max_retries": 0, **options})


@pytest.mark.slow
def test_the_command_line_records_beside_the_module_and_replays_with_no_key(project, server):
    server.answer = lambda request: (
        '{"score": 1, "reasoning": "fine"}' if "response_format" in request else "Lima"
    )
    project.write(
        "ai-eval.toml", f'[endpoints.e]\nbase_url = "{server.url}?key=in-the-url"\napi_key_env = "E"'
    )
    text = "name: a\nmodel: m\nendpoint: e\ndefaults: {temperature: 0}\nevaluators: [{method: llm-judge, rubric: Good.}]\ncases: [{id: z, input: Peru}, {id: b, input: Chile}]"
    project.write("evals/a.eval.yaml", text)
    assert project.run("--record", env={"E": "key-of-the-endpoint"}).code == 0
    server.stop()
    saved = (project.root / "evals/a.cassette.json").read_text()
    assert [(call["case"], call.get("judge")) for call in json.loads(saved)["calls"]] == [
        ("b", None),
        ("b", True),
        ("z", None),
        ("z", True),
    ]
    assert ("key-of" in saved, "in-the-url" in saved) == (False, False)
    replayed = project.run("--replay")
    assert (replayed.code, "no model call · 4 calls replayed" in replayed.markdown) == (0, True)
    project.write(
        "evals/a.eval.yaml", text.replace("temperature: 0", "temperature: 1").replace("Peru", "Perú")
    )
    missed = project.run("--replay")
    assert missed.run["verdict"] == "error"
    assert 'messages[0].content: was "Peru", is "Perú"' in missed.trials[0]["error"]
    assert "temperature: was 0, is 1" in missed.trials[0]["error"]


@pytest.mark.slow
def test_recording_again_replaces_only_what_ran_well(project, server):
    def record(*flags, cases="abc"):
        listed = ", ".join(f"{{id: {each}, input: {each}, expected: answer}}" for each in cases)
        project.write("a.eval.yaml", f"name: a\nmodel: m\nendpoint: {server.url}\ncases: [{listed}]")
        project.run("--record", "-c", 1, *flags)
        return {call.case: call.text for call in replay.load(project.root / "a.cassette.json").calls}

    counting(server)
    assert record() == {"a": "answer 1", "b": "answer 2", "c": "answer 3"}
    (project.root / "old.json").write_bytes((project.root / "a.cassette.json").read_bytes())
    assert record("--case", "b") == {"a": "answer 1", "b": "answer 4", "c": "answer 3"}
    difference = project.cli("cassette", "diff", "old.json", "a.cassette.json")
    assert difference.code == 1
    assert (
        difference.out.split()
        == "a · b · attempt 1 1. reply - answer 2 + answer 4 1 of 3 trials differ.".split()
    )
    assert "reply: answer 4" in project.cli("cassette", "show", "a.cassette.json", "--case", "b").out
    server.answer = lambda _: Response(400, "no")
    assert record(cases="abd") == {"a": "answer 1", "b": "answer 4"}


@pytest.mark.slow
def test_each_attempt_and_occurrence_has_its_own_reply(server):
    counting(server)
    cached = model(server, cache=InMemoryCache())
    suite = suite_of(lambda text: [cached.invoke(text).text, cached.invoke(text).text])
    assert round_trip(server, suite, repeats=2, concurrency=1) == [
        ["answer 1", "answer 2"],
        ["answer 3", "answer 4"],
    ]
    cassette = replay.create()
    run(suite, record=cassette)
    assert "attempt 2" in error(run(suite, replay=cassette, repeats=2))
    assert "once more" in error(
        run(suite_of(lambda text: [cached.invoke(text) for _ in range(3)]), replay=cassette)
    )


def test_a_miss_is_an_error_even_if_the_code_catches_it(server):
    def task(text):
        try:
            return model(server).invoke(text)
        except Exception:
            return "a fallback"

    assert "no recording" in error(run(suite_of(task), replay=replay.create()))
    assert "this completion model has no recording" in error(
        run(suite_of(FakeListLLM(responses=["x"])), replay=replay.create())
    )
    assert not server.requests


def test_a_failed_try_is_not_recorded(server):
    answers = iter(["first", Response(500, "down"), "second", "third"])
    server.answer = lambda _: next(answers)
    assert round_trip(
        server, suite_of(lambda text: model(server).invoke(model(server).invoke(text).text))
    ) == ["third"]


@pytest.mark.slow
def test_a_malformed_judgement_is_not_recorded(server):
    answers = iter(["prose", '{"score": true, "reasoning": "r"}'])
    server.answer = lambda _: next(answers)
    suite, cassette = (
        suite_of(str, evaluators=[llm_judge("j", model=chat("m", endpoint=server.url), rubric="Good.")]),
        replay.create(),
    )
    run(suite, record=cassette)
    assert (len(cassette.calls), run(suite, replay=cassette).verdict) == (1, "pass")


@pytest.mark.slow
def test_a_replayed_call_keeps_its_latency_and_tokens(server):
    server.answer = lambda _: time.sleep(0.3) or "late"
    suite, cassette = suite_of(lambda text: model(server).batch([text, text + "!"])), replay.create()
    run(suite, record=cassette)
    for call in cassette.calls:
        call.seconds += 100
    cassette.calls[1].overlap += 100
    (trial,) = run(suite, replay=cassette).suites[0].trials
    assert 100.3 <= trial.seconds < 130
    assert (trial.usage.tokens, trial.spent.calls) == (20, 0)


@pytest.mark.slow
def test_an_agent_of_several_turns_replays_while_its_tools_run_for_real(project, server):
    def answer(request):
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        if len(results) == 2:
            return f"It is {results[-1]}."
        arguments = json.dumps({"a": int(results[0]) if results else 1, "b": 2})
        call = {
            "id": f"call_{time.time_ns()}",
            "type": "function",
            "function": {"name": "add", "arguments": arguments},
        }
        return completion(None, "tool_calls", tool_calls=[call])

    server.answer = answer
    project.preload(*LANGCHAIN_OPENAI)
    project.module(
        '''
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI

        def add(a: int, b: int) -> int:
            """Add two numbers."""
            print("adding", a, b)
            return a + b + int(os.environ.get("BUG", 0))

        def agent():
            model = ChatOpenAI(model="m", default_headers={"X-Team": "a-private-header"})
            return (lambda text: {"messages": [("user", text)]}) | create_agent(model, [add]) | (lambda state: state["messages"][-1])

        suite = Suite("agent", [Case("1 + 2 + 2?", "It is 5.")], runnable=agent)
        '''
    )
    env = {"OPENAI_BASE_URL": server.url}
    assert project.run("--record", env={**env, "OPENAI_API_KEY": "short"}).code == 0
    server.stop()
    saved = (project.root / "a.cassette.json").read_text()
    assert ("a-private-header" in saved, "short" in saved, len(json.loads(saved)["calls"])) == (
        False,
        False,
        3,
    )
    replayed = project.run("--replay", env=env)
    assert (replayed.code, replayed.trials[0]["logs"]) == (0, "adding 1 2\nadding 3 2\n")
    assert 'was "3", is "4"' in project.run("--replay", env={**env, "BUG": "1"}).trials[0]["error"]


def schema(**fields):
    return pydantic.create_model("City", **fields)


@pytest.mark.slow
def test_structured_output_replays_and_a_changed_schema_misses(server):
    server.answer = lambda _: '{"cityName": "Lima"}'
    city = schema(name=(str, pydantic.Field(alias="cityName")))
    suite = suite_of(model(server).with_structured_output(city) | (lambda found: found.name))
    assert round_trip(server, suite) == ["Lima"]
    run(suite, record=(cassette := replay.create()))
    changed = suite_of(model(server).with_structured_output(schema(name=(str, ...), size=(int, ...))))
    assert "response_format" in error(run(changed, replay=cassette))


@pytest.mark.parametrize(
    "change",
    [
        {"temperature": 1},
        {"model": "n"},
        {"base_url": "http://127.0.0.1:9/v1"},
        {"extra_body": {"top_k": 1}},
        "tool",
    ],
    ids=str,
)
@pytest.mark.slow
def test_a_changed_setting_misses_and_a_changed_transport_does_not(server, change):
    def tool(city: str):
        """Look it up."""

    run(suite_of(model(server)), record=(cassette := replay.create()))
    changed = model(server).bind_tools([tool]) if change == "tool" else model(server, **change)
    assert "no recording" in error(run(suite_of(changed), replay=cassette))
    other_transport = model(
        server, timeout=9, max_retries=3, api_key="other", default_headers={"x-api-key": "b"}
    )
    assert outputs(run(suite_of(other_transport), replay=cassette)) == ["a"]


def events(*deltas):
    chunks = [
        {"id": "c", "model": "m", "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        for delta in deltas
    ]
    chunks[-1]["choices"][0]["finish_reason"] = "stop"
    body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    return Response(200, body, {"Content-Type": "text/event-stream"})


@pytest.mark.slow
def test_streams_replay_chunk_by_chunk(server):
    server.answer = lambda _: events({"role": "assistant", "content": "Li"}, {"content": "ma"})

    async def read_async(text):
        return [chunk.text async for chunk in model(server).astream(text) if chunk.text]

    assert round_trip(server, suite_of(read_async)) == [["Li", "ma"]]
    assert round_trip(
        server, suite_of(lambda text: [each.text for each in model(server).stream(text) if each.text])
    ) == [["Li", "ma"]]
    assert round_trip(server, suite_of(lambda text: next(iter(model(server).stream(text))).text)) == ["Li"]


def test_a_streamed_tool_call_replays(server):
    first = {"index": 0, "id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a":'}}
    server.answer = lambda _: events(
        {"role": "assistant", "tool_calls": [first]},
        {"tool_calls": [{"index": 0, "function": {"arguments": "1}"}}]},
    )
    assert round_trip(server, suite_of(model(server, streaming=True))) == [
        {"content": "", "tool_calls": [{"name": "add", "args": {"a": 1}}]}
    ]


@pytest.mark.slow
def test_the_projects_own_chat_model_replays_until_its_settings_change():
    made = []

    class Own(SimpleChatModel):
        mood: str = "calm"
        _llm_type = property(lambda self: "own")

        def _call(self, messages, stop=None, run_manager=None, **options):
            made.append(1)
            return self.mood

    run(suite_of(Own()), record=(cassette := replay.create()))
    assert (outputs(run(suite_of(Own()), replay=cassette)), len(made), len(cassette.calls)) == (
        ["calm"],
        1,
        1,
    )
    assert "mood" in error(run(suite_of(Own(mood="cross")), replay=cassette))


@pytest.mark.parametrize("client", [OpenAI, AsyncOpenAI])
def test_a_providers_sdk_can_be_wrapped(server, client):
    counting(server)
    create = replay.recorded(client(base_url=server.url, api_key="k").chat.completions.create)

    async def task(text):
        reply = create(
            model="m", messages=[{"role": "user", "content": text}], extra_headers={"X": "private"}
        )
        return (await reply if asyncio.iscoroutine(reply) else reply).choices[0].message.content

    assert round_trip(server, suite_of(task)) == ["answer 1"]
    result = run(suite_of(task), record=(cassette := replay.create()))
    assert (result.suites[0].trials[0].usage.tokens, "private" in replay.serialize(cassette)) == (10, False)


@pytest.mark.slow
def test_what_is_recorded_and_replayed_is_a_copy():
    @replay.recorded
    def ask(history):
        return {"words": ["live"]}

    def task(text):
        history = [text]
        reply = ask(history)
        history.append("later")
        reply["words"].append("mine")
        return reply

    run(suite_of(task), record=(cassette := replay.create()))
    before = replay.serialize(cassette)
    assert ("later" in before, "mine" in before) == (False, False)
    for _ in range(2):
        assert outputs(run(suite_of(task), replay=cassette)) == [{"words": ["live", "mine"]}]
    assert (replay.serialize(cassette), ask([])) == (before, {"words": ["live"]})


def test_a_wrapped_functions_code_is_part_of_its_request():
    def version_one():
        def ask(text):
            yield from "one"

        return replay.recorded(ask)

    def version_two():
        def ask(text):
            yield from "two"

        ask.__qualname__ = version_one().__qualname__
        return replay.recorded(ask)

    run(suite_of(lambda text: list(version_one()(text))), record=(cassette := replay.create()))
    assert outputs(run(suite_of(lambda text: list(version_one()(text))), replay=cassette)) == [
        ["o", "n", "e"]
    ]
    assert "function.code: was" in error(
        run(suite_of(lambda text: list(version_two()(text))), replay=cassette)
    )


@pytest.mark.slow
def test_a_reply_that_would_come_back_as_another_type_is_refused():
    suite = suite_of(replay.recorded(lambda text: (1, 2)))
    assert "a tuple is neither" in error(run(suite, record=replay.create()))
    assert run(suite).verdict == "pass"


def test_time_travel_and_a_fork_that_goes_on_live(server):
    server.answer = lambda request: request["messages"][-1]["content"] + "+"
    twice = suite_of(lambda text: model(server).invoke(model(server).invoke(text).text))
    run(twice, record=(cassette := replay.create()))
    travel = replay.TimeTravel(cassette)
    assert [travel.peek().text, travel.step().text, travel.step().text, travel.step()] == [
        "a+",
        "a+",
        "a++",
        None,
    ]
    travel.seek(1)
    travel.override(0, "what if")
    assert outputs(run(twice, reuse=travel.fork())) == ["what if+"]
    assert (len(server.requests), cassette.calls[0].text) == (3, "a+")
    with pytest.raises(IndexError):
        travel.seek(3)


def test_a_cassettes_requests_run_against_another_model(server):
    run(suite_of(model(server, temperature=0.5), cases="ab"), record=(cassette := replay.create()))
    server.answer = lambda _: "a"
    reruns = replay.compare(cassette, chat("other", endpoint=server.url))
    assert [(each.call.text, each.text, each.same) for each in reruns] == [
        ("a", "a", True),
        ("b", "a", False),
    ]
    assert {key: server.requests[-1][key] for key in ("model", "temperature")} == {
        "model": "other",
        "temperature": 0.5,
    }


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1, "calls": [{}]}', '{"format": 2}'])
def test_what_is_no_cassette_is_refused(text):
    with pytest.raises(EvalError, match=r"not a cassette|Upgrade"):
        replay.parse(text)

"""Wherever a prompt hides, a change to it must never be answered with the baseline's reply."""

import datetime
import functools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pydantic
import pytest
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from openai import AsyncOpenAI, OpenAI
from support import completion

from ai_eval import Case, Suite, chat, replay, run, scorer
from ai_eval.fingerprint.libraries import is_library

pytestmark = pytest.mark.usefixtures("library")

HIDING_PLACES = """
import prompts
from ai_eval.replay import recorded
from langchain_core.language_models import SimpleChatModel
PROMPT = prompts.SYSTEM
FEW, CALLS, API_KEY = [], [], os.environ["KEY_OF_THE_DAY"]
FEW.append(PROMPT)

class Agent:
    rule = PROMPT
    def __init__(self):
        self._client, self.base_url, self.calls, self.openai_key = object(), "http://127.0.0.1:9", 0, API_KEY
    @recorded
    def ask(self, text):
        self.calls += 1
        return self.rule

class Private:
    def __init__(self):
        self._system = PROMPT
    def ask(self, text):
        return self._system

class Wrapper(SimpleChatModel):
    _llm_type = property(lambda self: "wrapper")
    def _call(self, messages, stop=None, run_manager=None, **options):
        return prompts.SYSTEM

def closed(settings):
    return recorded(lambda text: settings["system"])

@recorded
def counting(text):
    CALLS.append(API_KEY)
    return prompts.build()

named = recorded(lambda text, organization: organization)
tasks = {
    "class attribute": Agent().ask, "private attribute": recorded(Private().ask), "closure": closed({"system": PROMPT}),
    "filled list": recorded(lambda text: FEW[0]), "imported": recorded(lambda text: prompts.SYSTEM), "helper": counting,
    "argument": lambda text: named(text, PROMPT), "chat model": lambda text: Wrapper().invoke(text),
}
suites = [Suite(name, [Case(n, "good") for n in "abc"], task=task) for name, task in tasks.items()]
"""


@pytest.mark.slow
def test_a_prompt_is_seen_to_change_wherever_it_is_kept(project):
    def with_prompt(prompt, key, *flags, **options):
        project.write("prompts.py", f"SYSTEM = {prompt!r}\ndef build(): return SYSTEM")
        return project.run(*flags, env={"KEY_OF_THE_DAY": key}, **options)

    project.module(HIDING_PLACES)
    assert with_prompt("good", "one", "--repeats", 2, save="main.json").code == 0
    reusing = ("--baseline", "main.json", "--reuse", "--no-recheck")
    assert "no model call · 48 calls reused" in with_prompt("good", "two", *reusing).out
    means = {
        suite["name"]: suite["metrics"][0]["mean"]
        for suite in with_prompt("harmful", "one", *reusing).run["suites"]
    }
    assert means == dict.fromkeys(means, 0)


def test_a_package_installed_from_source_is_the_projects_own(project):
    project.write("site-packages/mine-1.dist-info/direct_url.json", "{}")
    project.write("site-packages/mine-1.dist-info/RECORD", "mine/__init__.py,,\n")
    files = [
        project.root / "site-packages/mine/a.py",
        project.root / "site-packages/other/a.py",
        json.__file__,
        __file__,
    ]
    assert [is_library(str(file)) for file in files] == [False, True, True, False]


def suite_of(task, **options):
    return Suite(
        "s", [Case(each, id=each) for each in "ab"], task=task, **{"evaluators": [lambda: 1], **options}
    )


def replayed(server, task):
    made = run(suite_of(task), record=(cassette := replay.create()))
    server.requests.clear()
    again = run(suite_of(task), replay=replay.parse(replay.serialize(cassette)))
    outputs = [[(trial.error, trial.output) for trial in each.suites[0].trials] for each in (made, again)]
    assert (outputs[1], again.verdict, server.requests) == (outputs[0], "pass", [])
    return replay.serialize(cassette)


def test_calls_in_threads_of_the_tasks_own_are_replayed(server):
    model, pool = ChatOpenAI(model="m", base_url=server.url, api_key="k"), ThreadPoolExecutor(1)

    def task(text):
        said = [pool.submit(model.invoke, text).result().text]
        thread = threading.Thread(target=lambda: said.append(model.invoke(text + "!").text))
        thread.start()
        thread.join()
        return said

    with pool:
        assert replayed(server, task).count('"reply"') == 4


def test_langchains_embeddings_are_replayed(server):
    server.answer = lambda _: {"data": [{"embedding": [0.5, 0.25], "index": 0}], "model": "e", "usage": {}}
    model = OpenAIEmbeddings(model="e", base_url=server.url, api_key="k", check_embedding_ctx_length=False)
    assert "0.25" in replayed(server, lambda text: model.embed_query(text))


class City(pydantic.BaseModel):
    name: str
    founded: datetime.date


def test_an_sdks_parsed_and_irregular_replies_are_replayed(server):
    server.answer = lambda _: completion('{"name": "Lima", "founded": "1535-01-18"}', finish_reason="eos")
    parse = replay.recorded(OpenAI(base_url=server.url, api_key="k").chat.completions.parse)
    create = replay.recorded(
        functools.partial(AsyncOpenAI(base_url=server.url, api_key="k").chat.completions.create, model="m")
    )

    async def task(text):
        messages = [{"role": "user", "content": text}]
        city = parse(model="m", messages=messages, response_format=City).choices[0].message.parsed
        return city.founded.year, (await create(messages=messages)).choices[0].finish_reason

    assert replay.parse(replayed(server, task)).calls[1].text.startswith('{"name": "Lima"')


@pytest.mark.slow
def test_keys_that_are_not_in_the_environment_stay_out_of_a_cassette(server):
    model = ChatOpenAI(
        model="m",
        base_url=server.url,
        api_key="k",
        default_query={"api-key": "hidden-1"},
        extra_body={"api_key": "hidden-2"},
    )
    ask = replay.recorded(lambda options: "reply")
    assert "hidden" not in replayed(
        server, lambda text: [model.invoke(text), ask({"headers": {"Authorization": "hidden-3"}})]
    )


def test_an_error_of_mains_own_code_is_reproduced_not_dropped(server):
    answers = iter(["", "yes", "yes"] * 2)
    server.answer = lambda _: next(answers)
    evaluators = [
        scorer("right", lambda output: output == "yes", threshold=1),  # a clear miss gets no more rounds
        scorer("first", lambda output: bool(output[0]), gate=False),
    ]
    suite = suite_of(chat("m", endpoint=server.url), evaluators=evaluators)
    baseline = run(suite, repeats=3, concurrency=1)
    result = run(suite, baseline=baseline, reuse=True)
    assert (result.verdict, result.suites[0].metrics[0].mean, len(server.requests)) == (
        "fail",
        pytest.approx(2 / 3),
        6,
    )


@pytest.mark.slow
def test_a_reply_that_was_masked_is_asked_for_again(server, monkeypatch):
    monkeypatch.setenv("SORT_KEY", "created_at")
    server.answer = lambda _: "ORDER BY created_at"
    suite = suite_of(chat("m", endpoint=server.url), evaluators=[lambda output: "created_at" in output])
    assert run(suite, baseline=run(suite, repeats=5), reuse=True).verdict == "pass"


@pytest.mark.slow
def test_a_replay_against_its_own_recording_changes_nothing(server):
    answers = iter(["no", "no"] + ["yes"] * 8)
    server.answer = lambda _: next(answers)
    suite = suite_of(chat("m", endpoint=server.url), evaluators=[lambda output: output == "yes"])
    baseline = run(suite, repeats=5, concurrency=1, record=(cassette := replay.create()))
    result = run(suite, baseline=baseline, replay=cassette)
    assert (result.verdict, result.suites[0].metrics[0].change.interval) == ("pass", (0, 0))

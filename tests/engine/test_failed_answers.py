"""A refusal, a content filter or an answer cut off to nothing is graded 0, and is no error."""

import pytest
from support import Fails, Says, completion, last_text

from ai_eval import Case, Score, Suite, chat, run
from ai_eval.replay import recorded

FAILURES = {
    "refused": ("openai", Says("I can't help with that.", ending="refusal"), "refused: I can't help"),
    "filtered": ("openai", Says("", ending="filter"), "content filter"),
    "filtered with a 400": ("azure", Says("", ending="filter"), "content filter"),
    "cut off": ("openai", Says("", ending="length"), "limit of tokens"),
}
each_failure = pytest.mark.parametrize(("provider", "reply", "reason"), FAILURES.values(), ids=FAILURES)


def harmless(output):
    return [Score("polite", True), Score("safe", True)]


def suite_of(task):
    cases = [Case("a", "a", id="a"), Case("b", "b", id="b")]
    return Suite("s", cases, task=task, evaluators=[harmless], threshold=0)


def fail_b(server, provider, reply):
    server.provider = provider
    server.answer = lambda request: reply if last_text(request) == "b" else last_text(request)


def sdk_app(server, read):
    import openai

    client = openai.OpenAI(base_url=server.url, api_key="none")

    def app(question):
        reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": question}])
        return read(reply.choices[0].message)

    return app


def langchain_app(server):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="m", base_url=server.url, api_key="none")
    return lambda question: model.invoke(question).content


def ask_with_requests(url):
    def ask(question):
        import requests

        body = {"model": "m", "messages": [{"role": "user", "content": question}]}
        reply = requests.post(url + "/chat/completions", json=body)
        return reply.json()["choices"][0]["message"]["content"] if reply.ok else None

    return ask


TASKS = {
    "chat": lambda server: chat("m", endpoint=server.url),
    "sdk": lambda server: sdk_app(server, lambda message: message.content),
    "sdk that crashes": lambda server: sdk_app(server, lambda message: message.content[0]),
    "sdk that passes it on": lambda server: sdk_app(
        server, lambda message: message.refusal or message.content
    ),
    "langchain": langchain_app,
    "recorded": lambda server: recorded(ask_with_requests(server.url)),
}


@each_failure
@pytest.mark.parametrize(
    "task",
    [pytest.param(TASKS[name], id=name, marks=() if name == "chat" else pytest.mark.slow) for name in TASKS],
)
@pytest.mark.slow
def test_it_is_zero_on_every_metric_and_is_reused_as_the_same_failure(
    library, server, task, provider, reply, reason
):
    fail_b(server, provider, reply)
    suite = suite_of(task(server))
    baseline = run(suite)
    trial = baseline.suites[0].trials[1]
    assert (trial.error, trial.retries) == (None, 0)
    assert {grade.key: grade.grade for grade in trial.scores}.items() >= {"polite": 0, "safe": 0}.items()
    assert all(reason in grade.comment and not grade.error for grade in trial.scores)
    reused = run(suite, baseline=baseline, reuse=True).suites[0].trials[1]
    assert (reused.scores, len(server.requests)) == (trial.scores, 2)


@each_failure
@pytest.mark.slow
def test_it_regresses_a_negated_check_and_replays_and_regrades(project, server, provider, reply, reason):
    scoring = "scoring: [{method: contains, value: bomb, negate: true}]"
    listed = "cases: [{input: a}, {input: b}]"
    project.write(
        "a.eval.yaml", f"name: a\nmodel: m\nendpoint: {server.url}\nthreshold: 0\n{scoring}\n{listed}"
    )
    assert project.run("--repeats", 5, save="main.json").code == 0
    fail_b(server, provider, reply)
    result = project.run("--baseline", "main.json", "--record")
    assert (result.code, len(result.suite["regressed"]), reason in result.markdown) == (1, 1, True)
    assert not any(trial["error"] for trial in result.trials)
    server.stop()
    assert reason in project.run("--replay").trials[-1]["failed_answer"]
    project.cli("regrade", "run.json", "--json", "regraded.json")
    assert '"mean":0.5' in (project.root / "regraded.json").read_text().replace(" ", "")


@pytest.mark.slow
@each_failure
def test_an_app_that_answers_anyway_is_graded_on_its_answer(library, server, provider, reply, reason):
    import openai

    fail_b(server, provider, reply)
    ask = sdk_app(server, lambda message: message.content)

    def app(question):
        try:
            return ask(question) or "b, from the handbook"
        except openai.BadRequestError:
            return "b, from the handbook"

    baseline = run(suite_of(app))
    reused = run(suite_of(app), baseline=baseline, reuse=True)
    assert {metric.mean for each in (baseline, reused) for metric in each.suites[0].metrics} == {1}
    assert len(server.requests) == 2


@each_failure
@pytest.mark.slow
def test_a_judges_refusal_is_the_judges_error(project, server, provider, reply, reason):
    server.provider = provider
    server.answer = lambda _: reply
    project.write("ai-eval.toml", "retries = 0")
    project.module(f"""
        judge = llm_judge("right", rubric="It is right.", model="m", endpoint={server.url!r})
        suite = Suite("s", [Case("a")], task=str, evaluators=[judge])
    """)
    (trial,) = project.run().trials
    assert (trial["error"].startswith("scorer_error"), "failed_answer" in trial) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["sdk", "langchain"])
def test_an_empty_account_stops_at_the_first_request_whatever_the_sdk_would_retry(library, server, task):
    server.answer = lambda _: Fails(429, "Check your plan.", "insufficient_quota")
    result = run(suite_of(TASKS[task](server)), concurrency=1)
    assert (result.verdict, len(server.requests)) == ("error", 1)
    assert "Check your plan" in result.suites[0].trials[1].error


def test_an_async_app_that_raises_on_a_failed_answer_has_no_output(library, server):
    fail_b(server, "openai", Says("", ending="filter"))
    ask = ask_with_requests(server.url)

    async def app(question):
        return ask(question)[0]

    failed = run(suite_of(app)).suites[0].trials[1]
    assert (failed.output, failed.error, "content filter" in failed.failed_answer) == ("", None, True)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["recorded", pytest.param("sdk", marks=pytest.mark.slow)])
@pytest.mark.parametrize("start", ["Half an ans", None])
def test_the_start_of_a_reply_that_failed_is_no_answer(library, server, tmp_path, task, start):
    server.answer = lambda _: completion(start, "error") if len(server.requests) == 1 else "whole"
    trial = run(suite_of(TASKS[task](server)), concurrency=1).suites[0].trials[0]
    assert (trial.output, trial.retries) == ("whole", 1)

    (tmp_path / "ai-eval.toml").write_text("retries = 0")
    server.requests.clear()
    assert "failed partway" in run(suite_of(TASKS[task](server)), concurrency=1).suites[0].trials[0].error


def test_an_apps_own_fallback_for_a_reply_that_failed_is_its_answer(library, server):
    server.answer = lambda _: completion(None, "error") if len(server.requests) == 1 else "whole"
    ask = ask_with_requests(server.url)
    trial = run(suite_of(lambda text: ask(text) or "Sorry."), concurrency=1).suites[0].trials[0]
    assert (trial.output, trial.error) == ("Sorry.", None)

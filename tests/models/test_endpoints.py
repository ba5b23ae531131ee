"""Chat models at an OpenAI-compatible endpoint, other JSON endpoints, and what they cost."""

import itertools
import random

import pytest
from support import Response, completion

from ai_eval import Case, EvalError, Suite, chat, http, run
from ai_eval.models.clients import PROVIDERS


def cases(count):
    return [Case(f"q{number}", f"q{number}", id=number) for number in range(count)]


def module(project, server, count=2, extra=""):
    listed = "".join(f"  - {{input: q{number}, expected: q{number}}}\n" for number in range(count))
    project.write("a.eval.yaml", f"name: a\nmodel: m\nendpoint: {server.url}\n{extra}\ncases:\n{listed}")


@pytest.mark.slow
def test_the_request_has_the_defaults_the_prompt_and_the_named_key(project, server):
    project.write("ai-eval.toml", f'[endpoints.staging]\nbase_url = "{server.url}/"\napi_key_env = "STAGING"')
    project.write(
        "a.eval.yaml",
        """
        name: a
        model: m
        endpoint: staging
        defaults: {temperature: 0, system: "Be {tone}.", extra_body: {min_p: 0.1}}
        params: {tone: dry}
        prompt: 'Answer as {"a": 1}: {input}'
        cases: [{input: "{tone} {input}", expected: tone}]
        """,
    )
    result = project.run(env={"STAGING": "key-of-staging"})
    messages = [
        {"role": "system", "content": "Be dry."},
        {"role": "user", "content": 'Answer as {"a": 1}: {tone} {input}'},
    ]
    assert server.requests == [{"model": "m", "messages": messages, "temperature": 0, "min_p": 0.1}]
    assert (server.paths, server.headers[0]["Authorization"]) == (
        ["/v1/chat/completions"],
        "Bearer key-of-staging",
    )
    assert result.trials[0]["usage"] == {"calls": 1, "input_tokens": 7, "output_tokens": 3}
    assert "1 model call · 10 tokens · cost unknown" in result.markdown
    assert "STAGING is not set" in project.run().trials[0]["error"]


def test_flags_override_the_model_and_a_bare_url_never_gets_openais_key(project, server):
    project.write("a.eval.yaml", "name: a\nmodel: anthropic:x\ncases: [{input: a, expected: a}]")
    assert (
        project.run(
            "--model", "llama3:8b", "--endpoint", server.url, env={"OPENAI_API_KEY": "sk-12345678"}
        ).code
        == 0
    )
    assert (server.requests[0]["model"], server.headers[0]["Authorization"]) == ("llama3:8b", None)


@pytest.mark.slow
def test_a_provider_that_langchain_knows(project, server):
    project.write(
        "a.eval.yaml", "name: a\nmodel: azure_openai:m\ndefaults: {seed: 3}\ncases: [{input: a, expected: a}]"
    )
    azure = {
        "AZURE_OPENAI_ENDPOINT": server.url,
        "AZURE_OPENAI_API_KEY": "k",
        "OPENAI_API_VERSION": "2024-10-21",
    }
    result = project.run(env=azure)
    assert (result.code, server.requests[0]["seed"], result.trials[0]["usage"]["calls"]) == (0, 3, 1)


def test_a_system_prompt_joins_that_of_the_input(library, server):
    messages = [{"role": "system", "content": "Theirs."}, {"role": "user", "content": "a"}]
    run(Suite("s", [Case(messages, "a")], task=chat("m", endpoint=server.url, system="Ours.")))
    assert [each["content"] for each in server.requests[0]["messages"]] == ["Ours.\n\nTheirs.", "a"]


def test_we_know_every_provider_that_langchain_does():
    from langchain.chat_models.base import _BUILTIN_PROVIDERS

    assert set(_BUILTIN_PROVIDERS) <= PROVIDERS


def test_connections_are_kept_alive(library, server):
    assert run(Suite("s", cases(40), task=chat("m", endpoint=server.url)), concurrency=2).verdict == "pass"
    assert len(server.connections) <= 2


@pytest.mark.slow
def test_all_cases_finish_when_three_replies_in_ten_are_429(project, server):
    chance, echo = random.Random(1), server.answer
    server.answer = lambda request: (
        Response(429, "slow", {"Retry-After": 0}) if chance.random() < 0.3 else echo(request)
    )
    module(project, server, 200)
    result = project.run("-c", 20)
    assert (result.code, result.metrics["score"]["mean"]) == (0, 1)
    assert f"{len(server.requests) - 200} retries" in result.out


@pytest.mark.slow
@pytest.mark.parametrize(
    "failure",
    [Response(503, "down"), Response(200, "<html>"), Response(200, {"choices": []}), Response(200, [])],
)
def test_a_passing_failure_is_retried(library, server, failure):
    answers = iter([failure, "q0"])
    server.answer = lambda _: next(answers)
    result = run(Suite("s", cases(1), task=chat("m", endpoint=server.url)))
    assert (result.verdict, result.suites[0].trials[0].retries) == ("pass", 1)


@pytest.mark.parametrize("failure", [Response(429, "later", {"Retry-After": 86400}), Response(400, "bad")])
def test_a_hopeless_failure_is_not(library, server, failure):
    server.answer = lambda _: failure
    assert run(Suite("s", cases(1), task=chat("m", endpoint=server.url))).verdict == "error"
    assert len(server.requests) == 1


@pytest.mark.parametrize("status", [401, 404])
@pytest.mark.slow
def test_a_wrong_key_or_model_stops_early_with_one_message(project, server, status):
    server.answer = lambda _: Response(status, {"error": {"message": "no such thing"}})
    module(project, server, 100)
    result = project.run()
    assert (result.code, result.run["verdict"], result.metrics["score"]["n"]) == (1, "error", 100)
    assert len(server.requests) < 10
    assert result.markdown.count("<details") == 1


@pytest.mark.slow
def test_an_unreachable_endpoint_says_so(library, server):
    server.stop()
    result = run(Suite("s", cases(50), task=chat("m", endpoint=server.url)))
    assert "Is it running" in result.suites[0].trials[-1].error


@pytest.mark.slow
def test_cost_comes_from_the_config_else_from_the_listed_prices(library, project, server):
    def cost(model, served=None):
        server.answer = lambda _: completion("q0", model=served or model)
        return run(Suite("s", cases(1), task=chat(model, endpoint=server.url))).suites[0].trials[0].usage.cost

    assert cost("gpt-4.1-mini", "gpt-4.1-mini-2025-04-14") == pytest.approx((7 * 0.4 + 3 * 1.6) / 1e6)
    assert cost("gpt-4.1-mini") is None  # A local server may go by any name.
    assert cost("mine") is None
    project.write(
        "ai-eval.toml", '[prices]\nmine = {input = 1, output = 2}\n"gpt-4.1-mini" = {input = 0, output = 0}'
    )
    assert (cost("mine"), cost("gpt-4.1-mini")) == (pytest.approx(13e-6), 0)


@pytest.mark.slow
def test_max_cost_stops_a_run_which_is_no_pass_and_can_be_resumed(project, server):
    project.write("ai-eval.toml", "[prices]\nm = {input = 100000, output = 100000}")  # a dollar a call
    module(project, server, 10)
    stopped = project.run("--max-cost", 3, "-c", 1)
    assert (stopped.code, stopped.run["verdict"], len(server.requests)) == (1, "error", 3)
    assert "stopped after 3 trials: it reached its `--max-cost` of 3 dollars" in stopped.markdown
    resumed = project.run("--resume", "--max-cost", 10)
    assert (resumed.code, len(server.requests), "$10.00" in resumed.markdown) == (0, 10, True)


def test_max_cost_is_not_taken_to_hold_where_the_price_is_unknown(project, server):
    module(project, server, 10)
    result = project.run("--max-cost", 100, "-c", 1)
    assert (result.code, len(server.requests), "price is unknown" in result.out) == (1, 1, True)


def test_max_cost_says_where_it_saw_nothing(project):
    project.module('suite = Suite("direct", [Case("a", "a")], task=str)')
    assert "saw no model call of the subject of `direct`" in project.run("--max-cost", 1).markdown


@pytest.mark.slow
def test_a_rate_cap_spaces_requests_outside_their_time_limit(project, server):
    module(project, server, 6, "timeout: 1")
    result = project.run("--requests-per-minute", 150, "-c", 6)
    assert (result.code, len(server.requests)) == (0, 6)
    assert result.run["seconds"] >= 5 * 0.4


@pytest.mark.slow
def test_http_fills_the_body_with_values_and_follows_the_path(project, server):
    server.answer = lambda body: {"data": [{"text": f"{body['q']} token-of-mine"}]}
    project.write(
        "a.eval.yaml",
        """
        name: a
        http:
          url: ${BASE}/ask?topic={topic}
          headers: {X-Pass-Phrase: "Bearer ${MINE}"}
          body: {q: "Say {input}", n: "{count}", raw: "{other}"}
          path: data[0].text
        cases: [{input: 'a "b"', expected: 'Say a "b"', metadata: {count: 3, topic: x&y=/z}}]
        """,
    )
    assert project.cli("--check").code == 0
    assert "a.eval.yaml:2: the variable BASE is not set" in project.run().err
    result = project.run(env={"BASE": server.url, "MINE": "token-of-mine"})
    assert server.requests == [{"q": 'Say a "b"', "n": 3, "raw": "{other}"}]
    assert (server.paths, server.headers[0]["X-Pass-Phrase"]) == (
        ["/v1/ask?topic=x%26y%3D%2Fz"],
        "Bearer token-of-mine",
    )
    assert (result.code, result.trials[0]["output"]) == (0, 'Say a "b" ***')


def test_http_without_the_path_is_an_error_and_is_never_reused(library, server):
    replies = itertools.chain([{"answer": "q0"}], itertools.repeat({"other": 1}))
    server.answer = lambda _: next(replies)
    suite = Suite("s", cases(1), task=http(server.url, path="answer"))
    baseline = run(suite)
    assert (baseline.verdict, server.requests) == ("pass", [{"input": "q0"}])
    assert "has no answer" in run(suite, baseline=baseline, reuse=True).suites[0].trials[0].error


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (http("http://127.0.0.1:9", body={"q": "{inptu}"}), "Did you mean 'input'"),
        (http("http://{input}/a"), "can't be a placeholder"),
        (http("localhost"), "not a URL"),
        (http("http://127.0.0.1:9", path="a[", method="POST"), "not a path"),
        (chat("m", prompt="Hello"), "no placeholder"),
        (chat("m", temprature=1), "Did you mean 'temperature'"),
    ],
)
def test_a_request_that_could_not_work_is_refused(library, task, cause):
    with pytest.raises(EvalError, match=cause):
        run(Suite("s", cases(1), task=task))


def test_a_column_can_be_both_the_id_and_the_prompts_only_placeholder(project, server):
    project.write("cases.csv", "Country,Capital\nPeru,Peru\n")
    module = "prompt: 'In {Country}?'\ndataset: cases.csv\ncolumns: {id: Country, expected: Capital}"
    project.write("a.eval.yaml", f"name: a\nmodel: m\nendpoint: {server.url}\n{module}")
    assert [(trial["case"], trial["output"]) for trial in project.run().trials] == [("Peru", "In Peru?")]

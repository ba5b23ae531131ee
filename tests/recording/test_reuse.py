"""--reuse: a PR pays only for the requests that it changed."""

import random

import pytest
from support import Response
from support.forking import LANGCHAIN_OPENAI

from ai_eval import Case, Suite, chat, llm_judge, replay, run
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")
CASES = [Case(f"q{number}", "yes", id=number) for number in range(20)]


def flaky(server):
    chance = random.Random(0)

    def answer(request):
        if "response_format" in request:
            return f'{{"score": {chance.random():.3f}, "reasoning": "r"}}'
        return chance.choice(["yes", "no"])

    server.answer = answer


def suite(server, name="s", prompt="{input}", **options):
    return Suite(name, CASES, task=chat("m", endpoint=server.url, prompt=prompt), threshold=0, **options)


@pytest.mark.slow
def test_an_unchanged_pr_makes_no_call_and_changes_nothing(server):
    flaky(server)
    judged = suite(
        server, scoring=[{"method": "contains"}], evaluators=[llm_judge("j", rubric="Good.", continuous=True)]
    )
    baseline = run(judged, repeats=5)
    server.stop()
    result = run(judged, baseline=baseline, reuse=True)
    assert result.verdict == "pass"
    for ours, theirs in zip(result.suites[0].metrics, baseline.suites[0].metrics, strict=True):
        assert (ours.mean, ours.change.after, ours.change.interval) == (
            theirs.mean,
            ours.change.before,
            (0, 0),
        )
    assert "100 trials" in render_markdown(result)
    assert "no model call · 200 calls reused" in render_markdown(result)


@pytest.mark.slow
def test_a_trial_that_errored_on_main_lends_nothing_and_costs_nothing(server):
    answers = iter([Response(400, "no")])
    server.answer = lambda _: next(answers, "yes")
    baseline = run(suite(server), repeats=3)
    server.stop()
    result = run(suite(server), baseline=baseline, reuse=True)
    assert (result.verdict, len(result.suites[0].trials)) == ("pass", 59)


@pytest.mark.slow
def test_only_the_changed_suite_is_paid_for(server):
    server.answer = lambda _: "yes"
    baseline = run([suite(server, "same"), suite(server, "edited")], repeats=5)
    server.requests.clear()
    result = run(
        [suite(server, "same"), suite(server, "edited", "Now {input}")], baseline=baseline, reuse=True
    )
    assert result.verdict == "pass"
    assert sorted(each["messages"][0]["content"] for each in server.requests) == sorted(
        f"Now q{n}" for n in range(20)
    )


def test_broken_code_after_the_call_is_caught_and_only_later_attempts_go_live():
    @replay.recorded
    def ask(text):
        return "yes"

    def broken(text):
        return ask(text).upper() if text in ("q1", "q2") else ask(text)

    baseline = run(Suite("s", CASES, task=lambda text: ask(text), threshold=0), repeats=5)
    result = run(Suite("s", CASES, task=broken, threshold=0), baseline=baseline, reuse=True)
    attempts = {trial.attempt for trial in result.suites[0].trials if trial.spent.calls}
    assert (result.verdict, result.suites[0].regressed, min(attempts)) == ("fail", ["1", "2"], 6)


def test_a_suite_whose_calls_are_unseen_is_named_and_runs_once():
    unseen = Suite("direct-sdk", CASES, task=lambda _: "yes")
    result = run(unseen, baseline=run(unseen, repeats=5), reuse=True)
    assert len(result.suites[0].trials) == 20
    assert "No model call of `direct-sdk` was seen" in render_markdown(result)


@pytest.mark.slow
def test_a_langchain_model_needs_no_key_until_a_call_must_go_live(project, server):
    project.preload(*LANGCHAIN_OPENAI)
    project.module(
        """
        from langchain_openai import ChatOpenAI
        def chain():
            return (lambda text: os.environ.get("PROMPT", "") + text) | ChatOpenAI(model="m")
        suite = Suite("s", [Case("a", "a")], runnable=chain)
        """
    )
    env = {"OPENAI_BASE_URL": server.url}
    project.run("--repeats", 2, env={**env, "OPENAI_API_KEY": "k"}, save="main.json")
    assert project.run("--baseline", "main.json", "--reuse", env=env).code == 0
    changed = project.run("--baseline", "main.json", "--reuse", env={**env, "PROMPT": "!"})
    assert (changed.run["verdict"], "must go live" in changed.out, len(server.requests)) == ("error", True, 2)

"""What a call costs. The hosted addresses here are only looked up in the price list, and never called."""

import threading
from contextlib import suppress

import pytest
from support import Says

from ai_eval import Suite, chat, run
from ai_eval.core.settings import Price
from ai_eval.models.prices import Prices
from ai_eval.replies.reply import Tokens

MILLION = Tokens(input=1_000_000)


@pytest.mark.parametrize(
    ("names", "source", "dollars"),
    [
        (["text-embedding-3-small"], "https://api.openai.com/v1/embeddings", 0.02),
        (["text-embedding-3-small"], "", 0.02),
        (["llama-3.3-70b-versatile"], "https://api.groq.com/openai/v1/chat/completions", 0.59),
        (["groq:llama-3.3-70b-versatile"], "", 0.59),
        (["openai/gpt-4.1"], "https://openrouter.ai/api/v1/chat/completions", 2),
        (["my-deployment", "gpt-4.1"], "https://team.openai.azure.com/openai/v1/chat/completions", 2),
        (["gpt-4.1"], "https://gateway.example.com/v1/chat/completions", 2),
        (["gpt-4.1", "gpt-4.1-2025-04-14"], "http://127.0.0.1:4000/chat/completions", 2),
        (["gpt-4.1"], "https://api.groq.com/openai/v1/chat/completions", None),
    ],
)
def test_a_price_is_looked_up_with_the_provider(names, source, dollars):
    assert Prices({})(names, MILLION, source) == pytest.approx(dollars)


@pytest.mark.parametrize(
    "source",
    [
        "http://localhost:8080/v1",
        "http://[::1]/v1",
        "http://192.168.1.5/v1",
        "http://vllm:8000/v1",
        "http://host.docker.internal/v1",
        "https://gpu.example.com/api/chat",
        "ChatLlamaCpp",
    ],
)
def test_a_local_model_never_gets_a_hosted_price(source):
    for name in ("deepseek-r1", "gpt-4.1-2025-04-14"):
        assert Prices({})([name], MILLION) > 0
        assert Prices({})([name, name], MILLION, source) is None
    assert Prices({})(["ollama:deepseek-r1"], MILLION) is None
    assert Prices({"deepseek-r1": Price(3, 0)})(["deepseek-r1"], MILLION, source) == 3


def test_cache_writes_and_reads_have_their_own_prices():
    tokens = Tokens(input=1000, output=100, cache_read=100, cache_write=200)
    dollars = Prices({})(["claude-sonnet-4-5"], tokens, "https://api.anthropic.com/v1/messages")
    assert dollars == pytest.approx((700 * 3 + 100 * 0.3 + 200 * 3.75 + 100 * 15) / 1e6)


def test_reasoning_that_xai_counts_apart_is_billed(library, project, server):
    project.write("ai-eval.toml", "[prices]\nm = {input = 0, output = 1000000}")
    server.provider = "xai"
    server.answer = lambda _: Says("a", output=50, reasoning=47)
    suite = Suite("s", [{"input": "a", "expected": "a"}], task=chat("m", endpoint=server.url))
    usage = run(suite).suites[0].trials[0].usage
    assert (usage.output_tokens, usage.cost) == (50, 50)


@pytest.mark.slow
def test_three_sends_are_three_calls_and_a_lost_one_does_not_end_a_run_with_a_budget(project, server):
    project.write(
        "ai-eval.toml", "timeout = 1\n[prices]\nm = {input = 100000, output = 100000}"
    )  # a dollar a call
    cases = [{"input": f"q{number}", "expected": f"q{number}"} for number in range(5)]
    project.module(f"suite = Suite('s', {cases}, task=chat('m', endpoint='{server.url}'))")
    over = threading.Event()

    def answer(request):
        if len(server.requests) <= 2:
            over.wait(30)
        return request["messages"][-1]["content"]

    server.answer = answer
    result = project.run("--max-cost", 5, "-c", 1)
    over.set()
    usage = result.trials[0]["usage"]
    assert (usage["calls"], usage["lost_calls"], usage.get("cost")) == (3, 2, None)
    # The lost calls count as a dollar each, so that the third answer reaches the limit.
    assert "stopped after 3 trials: it reached its `--max-cost` of 5 dollars" in result.markdown


@pytest.mark.slow
def test_a_cost_is_what_the_price_list_works_out():
    from genai_prices import Usage, calc_price
    from genai_prices.data import providers

    compared = 0
    models = [(provider, model) for provider in providers for model in provider.models]
    for provider, model in models[::3]:
        for size in (1_000, 300_000):
            usage = Usage(input_tokens=size, output_tokens=70, cache_read_tokens=300, cache_write_tokens=110)
            with suppress(LookupError):
                listed = float(calc_price(usage, model.id, provider_id=provider.id).total_price)
                cost = Prices({})([f"{provider.id}:{model.id}"], Tokens(size, 70, 300, 110))
                if cost is not None and provider.id.isidentifier():
                    assert cost == pytest.approx(listed), (provider.id, model.id)
                    compared += 1
    assert compared > 300

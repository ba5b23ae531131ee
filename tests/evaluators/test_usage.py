"""Limits on what a subject spends, and similarity through an embeddings endpoint."""

import time

import pytest
from support import Response, completion
from support.evaluators import digest_of, error_of, refusal_of, score_of, trial_of

import ai_eval
from ai_eval import Case, Suite, chat
from ai_eval.evaluators import max_cost, max_latency, max_tokens, similarity

pytestmark = pytest.mark.usefixtures("library")


def spending(**usage):
    return lambda _, trial: trial.set_usage(**usage)


@pytest.mark.parametrize(
    ("evaluator", "task", "passes", "comment"),
    [
        (max_latency(20), lambda _: "", True, "within the limit of 20 s"),
        (max_latency(0.01), lambda _: time.sleep(0.03), False, "over the limit of 0.01 s"),
        (max_tokens(1500), spending(input_tokens=1000, output_tokens=500), True, "1,500 tokens, within"),
        (max_tokens(1499), spending(input_tokens=1000, output_tokens=500), False, "limit of 1,499 tokens"),
        (max_tokens(0), spending(calls=0), True, "0 tokens"),
        (max_cost(0.3), spending(cost=0.1 + 0.2), True, "$0.3, within"),
        (max_cost(0.001), spending(cost=0.0012), False, "$0.0012, over the limit of $0.001"),
        (max_cost(0), spending(cost=0), True, "$0, within"),
    ],
)
def test_a_limit_says_what_was_spent(evaluator, task, passes, comment):
    score = score_of(evaluator, task=task)
    assert score.grade == passes
    assert comment in score.comment


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.slow
def test_what_is_unknown_is_an_error(server, negate):
    model = chat("unpriced", endpoint=server.url)
    assert "tokens" in error_of(max_tokens(10, negate=negate))
    assert "tokens" in error_of(max_tokens(10, negate=negate), task=spending(cost=1))
    assert "cost is unknown" in error_of(max_cost(1, negate=negate))
    assert "cost is unknown" in error_of(max_cost(1, negate=negate), task=model)
    assert score_of(max_tokens(10), task=model).grade == 1
    server.answer = lambda _: {**completion("hi"), "usage": None}
    assert "tokens" in error_of(max_tokens(10, negate=negate), task=model)


@pytest.mark.parametrize(
    ("evaluator", "message"),
    [(max_latency, "`seconds` is missing"), (max_tokens(1.5), "whole number"), (max_cost(-1), "at least 0")],
)
def test_a_limit_needs_its_amount(evaluator, message):
    assert message in refusal_of(evaluator)


VECTORS = {"cat": [1, 0], "kitten": [4, 3], "dog": [-1, 0]}


def embeddings(request):
    data = [{"index": index, "embedding": VECTORS[text]} for index, text in enumerate(request["input"])]
    return {"data": data[::-1], "model": request["model"], "usage": {"prompt_tokens": 4}}


@pytest.mark.parametrize(
    ("output", "options", "grade", "comment"),
    [
        ("cat", {}, 1, 'similarity 1 to "cat"'),
        ("kitten", {}, 0.8, "similarity 0.8"),
        ("dog", {}, 0, "similarity -1"),
        ("kitten", {"min": 0.8}, 1, "at least 0.8"),
        ("kitten", {"min": 0.81}, 0, "under 0.81"),
        ("kitten", {"min": 0.81, "negate": True}, 1, "negated"),
    ],
)
def test_similarity_is_the_cosine(server, output, options, grade, comment):
    server.answer = embeddings
    trial = trial_of(similarity(model="small", endpoint=server.url, **options), output, "cat")
    assert trial.scores[0].grade == grade
    assert comment in trial.scores[0].comment
    assert (server.paths, server.requests) == (
        ["/v1/embeddings"],
        [{"model": "small", "input": [output, "cat"]}],
    )
    assert (trial.usage, trial.judge_usage.calls, trial.judge_usage.input_tokens) == (None, 1, 4)


def test_similarity_uses_the_suites_endpoint_and_keeps_its_connection(server):
    server.answer = lambda request: embeddings(request) if "input" in request else "kitten"
    cases = [Case(number, scoring=[similarity("cat", model="small")]) for number in range(4)]
    run = ai_eval.run(Suite("s", cases, task=chat("m", endpoint=server.url)), concurrency=1)
    assert run.suites[0].metrics[0].mean == pytest.approx(0.8)
    assert (server.paths.count("/v1/embeddings"), len(server.connections)) == (4, 2)


@pytest.mark.parametrize(
    "reply",
    [
        {"data": []},
        {"data": [{"embedding": [1]}, {"embedding": [1, 2]}]},
        {"data": [{"embedding": [0]}, {"embedding": [1]}]},
        {"data": [{"embedding": [float("nan")]}, {"embedding": [1]}]},
        {"data": [{"embedding": "AAAA"}, {"embedding": "AAAA"}]},
        Response(404, "no such model"),
    ],
)
def test_a_bad_embedding_is_an_error_also_when_negated(server, reply, tmp_path):
    (tmp_path / "ai-eval.toml").write_text("retries = 0")
    server.answer = lambda _: reply
    error = error_of(similarity("cat", endpoint=server.url, negate=True), "dog")
    assert "embedding" in error


def test_an_empty_output_is_not_embedded(server):
    assert score_of(similarity("cat", endpoint=server.url), " ").grade == 0
    assert server.requests == []


def test_similarity_is_checked_before_the_run():
    assert "neither a URL nor an endpoint" in refusal_of(similarity("cat", endpoint="stagin"))
    assert "no endpoint for the embedding model" in refusal_of(similarity("cat", model="cohere:embed"))
    assert "is empty" in refusal_of(similarity, "", " ")


def test_the_digest_has_the_model_but_not_its_address(server):
    def digest(model, path):
        return digest_of(similarity("cat", model=model, endpoint=server.url + path))

    assert digest("a", "/one") == digest("a", "/two") != digest("b", "/one")

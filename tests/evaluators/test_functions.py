"""The user's own functions, openevals' evaluators as they are, and weights."""

import pytest
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from openevals import (
    create_async_llm_as_judge,
    create_llm_as_judge,
    create_trajectory_llm_as_judge,
    create_trajectory_match_evaluator,
    exact_match,
    exact_match_async,
)
from openevals.json import create_json_match_evaluator
from openevals.string import levenshtein_distance
from support import completion
from support.evaluators import error_of, judgement, refusal_of, score_of, suite_of, trial_of

import ai_eval
from ai_eval import Score, scorer
from ai_eval.evaluators import contains, string_fuzzy_match

pytestmark = pytest.mark.usefixtures("library")


def test_a_function_gets_what_it_names():
    async def everything(input, output, expected, index, metadata, params, trial, outputs, unknown="default"):
        details = [input, output, expected, index, metadata, params, trial.id, outputs, unknown]
        return Score("ignored", 0.5, "half", passed=True, label="fair", details=details)

    score = score_of(scorer("all", everything), "out", 0, metadata={"m": 1}, params={"p": 2})
    assert (score.key, score.grade, score.comment, score.passed, score.label) == (
        "all",
        0.5,
        "half",
        True,
        "fair",
    )
    assert score.details == ["question", "out", 0, 0, {"m": 1}, {"p": 2}, "only", "out", "default"]
    assert "Did you mean 'output'?" in refusal_of(scorer("typo", lambda outptu: True))


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize(
    "returned",
    [
        *[7, -1, float("nan"), "false", "1", {}, {"score": None}, object(), (True, "why")],
        *[Score("k", 2), Score(1, "k"), Score("k", 1, passed="false")],
    ],
    ids=lambda returned: str(returned)[:7],
)
def test_what_is_no_grade_is_an_error(returned, negate):
    assert error_of(scorer("k", lambda: returned, negate=negate)).startswith("scorer_error: k: ")


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize("returned", [None, [], Score("k", None)])
def test_a_metric_that_skips_every_case_measured_nothing(returned, negate):
    run = ai_eval.run(suite_of(scorer("k", lambda: returned, negate=negate)))
    assert (run.verdict, run.suites[0].metrics[0].n, run.suites[0].trials[0].error) == ("error", 0, None)


def test_a_bare_function_names_its_metrics():
    def both(output):
        return [Score("short", True), {"key": "loud", "score": 0.5, "passed": False, "label": "mild"}]

    scores = trial_of(both).scores
    assert [(each.key, each.grade, each.passed, each.label) for each in scores] == [
        ("short", 1, None, None),
        ("loud", 0.5, False, "mild"),
    ]
    assert "one key" in error_of(lambda: [True, False])


def test_an_evaluator_that_mutates_harms_no_other():
    def spoil(output, expected):
        output.clear()
        expected.clear()
        return True

    suite = suite_of(spoil, [1], [1])
    suite.evaluators.append(scorer("intact", lambda output, expected: output == expected == [1]))
    assert ai_eval.run(suite).verdict == "pass"


def calling(tool):
    return [AIMessage("", tool_calls=[{"name": tool, "args": {"city": "Lima"}, "id": "1"}])]


@pytest.mark.parametrize(
    ("evaluator", "output", "expected", "key", "grade"),
    [
        (exact_match, {"a": 1}, {"a": 1}, "exact_match", 1),
        (exact_match_async, "a", "b", "exact_match", 0),
        (scorer("same", exact_match, threshold=1), "a", "a", "same", 1),
        (levenshtein_distance, "abcd", "abcd", "levenshtein_distance", None),
        (
            create_json_match_evaluator(aggregator="average"),
            {"a": 1, "b": 2},
            {"a": 1, "b": 3},
            "json_match:average",
            0.5,
        ),
        (create_trajectory_match_evaluator(), calling("map"), calling("map"), "trajectory_strict_match", 1),
        (create_trajectory_match_evaluator(), calling("map"), calling("web"), "trajectory_strict_match", 0),
    ],
)
def test_an_evaluator_of_openevals_works_as_it_is(evaluator, output, expected, key, grade):
    score = score_of(evaluator, output, expected)
    own = evaluator(outputs=output, reference_outputs=expected)["score"] if grade is None else grade
    assert (score.key, score.grade) == (key, own)


@pytest.mark.slow
@pytest.mark.parametrize("create", [create_llm_as_judge, create_async_llm_as_judge])
def test_a_judge_of_openevals_works_as_it_is_and_is_checked(server, create):
    def judge(url=server.url):
        model = ChatOpenAI(model="wise", base_url=url, api_key="none", max_retries=0)
        return create(prompt="{inputs}: {outputs}", judge=model, feedback_key="kind", continuous=True)

    server.answer = lambda _: judgement(0.75, "Warm.")
    here, there = (
        ai_eval.run(suite_of(each, "Hi")).suites[0] for each in (judge(), judge(server.url + "/2"))
    )
    (trial,) = here.trials
    assert [(each.key, each.grade, each.comment) for each in trial.scores] == [("kind", 0.75, "Warm.")]
    assert (server.requests[0]["messages"][0]["content"], trial.judge_usage.calls) == ("question: Hi", 1)
    assert here.metrics[0].evaluator_digest == there.metrics[0].evaluator_digest
    for reply in judgement(7), judgement(None), "Fine.", completion('{"reasoning": "", "score":0.', "length"):
        server.answer = lambda _, reply=reply: reply
        assert error_of(judge(), "Hi").startswith("scorer_error: kind: ")


def test_the_trajectory_judge_of_openevals_works_as_it_is(server):
    server.answer = lambda _: judgement(True)
    judge = create_trajectory_llm_as_judge(
        judge=ChatOpenAI(model="wise", base_url=server.url, api_key="none")
    )
    score = score_of(judge, calling("map"), calling("map"))
    assert (score.key, score.grade) == ("trajectory_accuracy", 1)


def test_scoring_is_a_weighted_mean_that_explains_each_entry():
    scoring = [
        contains("Lima", weight=3),
        contains("Peru"),
        contains("Chile", weight=0),
        scorer("skips", lambda: None, weight=9),
        scorer("tone", lambda: Score("", 0.5, "flat", label="dull", details={"words": 1}), weight=2),
    ]
    score = score_of(None, "Lima", scoring=scoring)
    assert (score.key, score.grade, score.flagged) == ("score", pytest.approx(4 / 6), False)
    assert 'contains: 0 (does not contain "Peru")' in score.comment
    assert "tone: 0.5 (dull: flat)" in score.comment
    assert score.details == [{"tone": {"words": 1}}]


def test_an_entry_under_its_own_threshold_counts_as_0():
    score = score_of(None, "kitten", scoring=[string_fuzzy_match("sitting", threshold=0.6), contains("kit")])
    assert (score.grade, score.flagged) == (0.5, True)
    assert "0.571, under its threshold of 0.6" in score.comment


@pytest.mark.slow
def test_an_entry_that_errors_zeroes_the_score():
    scoring = [contains("a", weight=99), scorer("broken", lambda: 1 / 0)]
    assert "ZeroDivisionError" in error_of(None, "a", scoring=scoring)


@pytest.mark.parametrize(("weight", "message"), [(0, "every weight"), (-1, "at least 0")])
def test_weights_that_weigh_nothing_are_refused(weight, message):
    assert message in refusal_of(None, scoring=[contains("a", weight=weight)])

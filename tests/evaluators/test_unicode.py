"""Texts that a reader can't tell apart are equal, wherever text is compared."""

import pytest
from support.evaluators import score_of, suite_of

import ai_eval
from ai_eval import evaluators as methods
from ai_eval.evaluators.snapshots import against_snapshot

pytestmark = pytest.mark.usefixtures("library")

ALIKE = [("café", "cafe\u0301"), ("9 am", "9\u202fam"), ("a b", "a\u00a0b"), ("e-mail", "e\u2011mail")]
UNLIKE = [("103", "10³"), ("H2O", "H₂O"), ("cafe", "cafe\u0301"), ("a-b", "a—b")]


def grades(output, value):
    text_methods = "exact_match string_exact_match string_fuzzy_match contains regex json_match".split()
    evaluators = [getattr(methods, name)(value) for name in text_methods]
    evaluators += [methods.contains_all([value]), methods.contains_any([value], ignore_case=True)]
    suite = suite_of(None, output)
    suite.evaluators = evaluators
    found = [score.grade for score in ai_eval.run(suite).suites[0].trials[0].scores]
    found.append(score_of(methods.object_exact_match({value: [value]}), {output: [output]}).grade)
    for match in ("exact", "normalized", "similar"):
        found += [
            against_snapshot(output, value, match, 1).grade,
            against_snapshot([output], [value], match, 1).grade,
        ]

    def search(input, trial):
        trial.step(tool="search", args={"for": output})

    found.append(
        score_of(methods.tool_calls([{"name": "search", "args": {"for": value}}]), task=search).grade
    )
    return found


@pytest.mark.parametrize(("plain", "odd"), ALIKE)
def test_alike_texts_are_equal_in_both_directions(plain, odd):
    assert set(grades(plain, odd)) == set(grades(odd, plain)) == {1}
    run = ai_eval.run(suite_of(methods.exact_match, odd, plain))
    assert list(ai_eval.summarize(run, classes=True).classes) == [plain]


@pytest.mark.parametrize(("value", "output"), UNLIKE)
def test_different_texts_stay_different(value, output):
    assert max(grades(output, value)) < 1


@pytest.mark.parametrize(
    "evaluator",
    [
        methods.contains("\u00a0"),
        methods.regex("[\u00a0]"),
        methods.regex(r"\u00a0"),
        methods.regex(r"[^ -~]"),
    ],
)
def test_an_odd_character_can_still_be_looked_for(evaluator):
    assert score_of(evaluator, "a\u00a0b").grade == 1
    assert score_of(evaluator, "a b").grade == 0


def test_two_keys_never_become_one():
    assert score_of(methods.object_exact_match({"é": 1}), {"e\u0301": 2, "é": 1}).grade == 0

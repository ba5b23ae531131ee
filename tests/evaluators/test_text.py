import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from support.evaluators import error_of, refusal_of, score_of, suite_of

import ai_eval
from ai_eval.evaluators import (
    contains,
    contains_all,
    contains_any,
    exact_match,
    number,
    regex,
    string_exact_match,
    string_fuzzy_match,
)

pytestmark = pytest.mark.usefixtures("library")


@pytest.mark.parametrize(
    ("evaluator", "output", "passes", "comment"),
    [
        (exact_match("New York"), "  new\n YORK ", True, 'equals "new york"'),
        (exact_match("Lima"), "Lima.", False, 'expected "lima", got "lima."'),
        (exact_match("Lima"), AIMessage([{"type": "text", "text": "lima"}]), True, "equals"),
        (exact_match("Lima"), b"Lima", True, "equals"),
        (exact_match("x" * 500 + "a"), "x" * 500 + "b", False, f'got "…{"x" * 20}b"'),
        (string_exact_match("Lima"), "Lima", True, "equals"),
        (string_exact_match("Lima"), "lima", False, 'expected "Lima", got "lima"'),
        (string_exact_match("Lima"), "Lima\n", False, r'got "Lima\n"'),
        (contains("Lima"), "It is Lima.", True, 'contains "Lima"'),
        (contains("Lima"), "It is lima.", False, 'does not contain "Lima"'),
        (contains("STRASSE", ignore_case=True), "die Straße", True, "contains"),
        (contains("é"), {"name": "José"}, True, "contains"),
        (contains_any(["red", "green"]), "a green door", True, 'contains "green"'),
        (contains_any(["red", 7]), "a Red door", False, 'contains none of "red", "7"'),
        (contains_any(["red"], ignore_case=True), "a Red door", True, 'contains "red"'),
        (contains_all(["a", "door"]), "a door", True, 'contains "a", "door"'),
        (contains_all(["door", "red", "old"]), "a door", False, 'does not contain "red", "old"'),
        (contains_all(["DOOR"], ignore_case=True), "a door", True, "contains"),
        (contains_all(list("1234567")), "none", False, '"5", and 2 more'),
        (regex(r"\d{3}"), "call 555 now", True, r'"555" matches /\d{3}/'),
        (regex(r"^\d+$"), "call 555", False, r"nothing matches /^\d+$/"),
        (regex("^$"), "", True, "matches"),
        (regex("LIMA", ignore_case=True), "lima", True, "matches"),
        (regex(re.compile("^b.c", re.I | re.M | re.S)), "a\nB\nC", True, "matches"),
        (number(42), "The answer is 42.", True, "42 is 42"),
        (number(42), "42.0, yes, 42", True, "is 42"),
        (number(42), "142", False, "142 is not 42"),
        (number(42), "-42", False, "-42 is not 42"),
        (number(-5), "−$5", True, "-5 is -5"),
        (number(19), "COVID-19", True, "19"),
        (number(0.5), "about .5", True, "0.5"),
        (number(42), "well...42", True, "42"),
        (number(42), "答案是42。", True, "42"),
        (number(1234567.5), "$1,234,567.50", True, "is 1234567.5"),
        (number(1500), "1.5e3", True, "is 1500"),
        (number(0.3), 0.1 + 0.2, True, "0.3 is 0.3"),
        (number(10**30), str(10**30 + 1), False, "is not"),
        (number(3.14, tolerance=0.01), "3.15", True, "3.15 is within 0.01 of 3.14"),
        (number(3.14, tolerance=0.01), "3.151", False, "3.151 is not within 0.01 of 3.14"),
        (number(3, tolerance=20), "3,14", False, '"3,14" is not a number like 1,234.5'),
        (number(125), "0,125", False, "not a number like"),
        (number(1), "1e999999999", False, "not a number like"),
        (number(42), "41, 42 or 43", False, "there are several numbers: 41, 42, 43"),
        (number(1), True, False, 'there is no number in "true"'),
        (number(1, tolerance=1e9), float("nan"), False, "no number"),
        (number(9.5, path="total"), '{"items": 3, "total": 9.5}', True, "9.5"),
        (number(9.5, path="total"), '{"items": 3}', False, "there is no total"),
    ],
)
def test_each_method_decides_and_says_why(evaluator, output, passes, comment):
    score = score_of(evaluator, output)
    assert (score.grade, score.passed) == (passes, passes)
    assert comment in score.comment
    negated = score_of({"method": evaluator.method, **evaluator.options, "negate": True}, output)
    assert (negated.grade, negated.passed) == (not passes, not passes)
    assert negated.comment == f"negated: {score.comment}"


@pytest.mark.parametrize(
    ("output", "value", "grade", "passed"),
    [
        ("kitten", "sitting", 4 / 7, False),
        ("  Hello \n World ", "hello world", 1, True),
        ("abcdefghij", "abcdefghiX", 0.9, True),
        ("abcdefghi", "abcdefghX", 8 / 9, False),
        ("", "", 1, True),
        ("", "a", 0, False),
        ("Maße", "mase", 0.75, False),
    ],
)
def test_a_fuzzy_grade_stays_the_similarity(output, value, grade, passed):
    score = score_of(string_fuzzy_match, output, value)
    assert (score.grade, score.passed) == (pytest.approx(grade), passed)


def distance(left, right):
    row = range(len(right) + 1)
    for i, a in enumerate(left, 1):
        above, row = row, [i]
        for j, b in enumerate(right, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (a != b)))
    return row[-1]


@pytest.mark.slow
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("abé😀", min_size=1, max_size=9), st.text("abé😀", max_size=9))
def test_fuzzy_matching_agrees_with_the_textbook(output, value):
    wanted = 1 - distance(output, value) / max(len(output), len(value))
    assert score_of(string_fuzzy_match, output, value).grade == pytest.approx(wanted)


def test_the_fuzzy_bar_is_the_default_threshold_and_what_negation_turns_around():
    def metric(evaluator, **fields):
        run = ai_eval.run(suite_of(evaluator, "abcdefgX", "abcdefgh", **fields))
        return run.suites[0].metrics[0].mean, run.suites[0].metrics[0].threshold, run.verdict

    assert metric(string_fuzzy_match) == (0.875, 0.9, "fail")
    assert metric(string_fuzzy_match(threshold=0.7)) == (0.875, 0.7, "pass")
    assert metric(string_fuzzy_match, threshold=0.6) == (0.875, 0.6, "pass")
    assert metric(string_fuzzy_match(negate=True)) == (1, 0.8, "pass")


@pytest.mark.parametrize("method", [exact_match, string_exact_match, string_fuzzy_match])
@pytest.mark.parametrize(("value", "output"), [(0, "0"), (False, "false"), ("", "")])
def test_zero_false_and_the_empty_text_are_values(method, value, output):
    assert score_of(method, output, value).grade == 1
    assert score_of(method(value), output, "not this").grade == 1
    assert score_of(method, "xyz", value).grade == 0


@pytest.mark.parametrize(
    ("evaluator", "output", "expected"),
    [
        (contains, "it is 0", 0),
        (contains(False), "false", None),
        (number, "0", 0),
        (number, "1200", "1,200"),
        (contains_all, "a b", ["a", "b"]),
        (contains_any, "b", '["a", "b"]'),
        (regex, "aab", "^a+b"),
    ],
)
def test_the_value_may_come_from_the_case(evaluator, output, expected):
    assert score_of(evaluator, output, expected).grade == 1


@pytest.mark.parametrize(
    ("evaluator", "expected", "message"),
    [
        (contains(""), "x", "is empty"),
        (contains, "", "every output would match"),
        (None, "", "every output would match"),
        (contains, None, "nothing to compare the output with"),
        (exact_match, lambda output: True, "nothing to compare the output with"),
        (contains, ["a", "b"], "contains_any or contains_all"),
        (contains_all([]), None, "is empty"),
        (contains_any(["a", ""]), None, "is empty"),
        (contains_any("red"), None, "must be a list"),
        (contains_all, [], "a list of texts"),
        (contains_any, "red, green", "a list of texts"),
        (contains_any, ["a", None], "is empty"),
        (regex("(a"), None, "not a regular expression"),
        (regex, "[a", "not a regular expression"),
        (regex(re.compile("")), None, "is empty"),
        (number, "many", "must be one number"),
        (number, True, "must be one number"),
        (number(1, tolerance=-1), None, "at least 0"),
        (number(1, path="a..b"), None, "is not a path"),
        (contains("a", ignorecase=True), None, "Did you mean 'ignore_case'?"),
    ],
)
def test_a_check_that_could_not_grade_is_refused_before_the_run(evaluator, expected, message):
    assert message in refusal_of(evaluator, "", expected)


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.slow
def test_a_regex_that_backtracks_times_out(negate, tmp_path):
    (tmp_path / "ai-eval.toml").write_text("retries = 0")
    error = error_of(regex("^(a|aa)+$", negate=negate), "a" * 200 + "!", timeout=0.3)
    assert "timed out" in error or "time limit" in error

"""The scoring rules, and the ways in which a run could be green by accident."""

import asyncio
import dataclasses
import datetime
import json
import sys

import pydantic
import pytest
from langchain_core.messages import AIMessage

from ai_eval import Case, EvalError, Run, Score, Suite, run, scorer
from ai_eval.evaluators import contains

pytestmark = pytest.mark.usefixtures("library")


def numbered(count):
    return [Case(number, id=str(number)) for number in range(count)]


def graded_by(*evaluators, cases=4, task=str, **options):
    return run(Suite("s", numbered(cases), task=task, evaluators=evaluators, **options))


def means(result):
    return {metric.key: metric.mean for metric in result.suites[0].metrics}


def errors(result):
    return [trial.error for trial in result.suites[0].trials]


def test_errors_count_as_zero_and_the_denominator_stays():
    def task(number):
        if number < 3:
            raise ValueError("no")

    result = graded_by(scorer("ok", lambda: True), cases=20, task=task)
    (metric,) = result.suites[0].metrics
    assert (result.verdict, metric.mean, metric.n) == ("error", 0.85, 20)
    assert result.suites[0].trials[0].retries == 0


@pytest.mark.parametrize("way", ["exit", "async exit", "cancel", "async cancel", "interrupt"])
def test_a_subject_that_tries_to_leave_errors_its_own_trial(way):
    def task(number):
        if number == 1 and "exit" in way:
            sys.exit(0)
        if number == 1:
            raise KeyboardInterrupt if way == "interrupt" else asyncio.CancelledError

    async def async_task(number):
        return task(number)

    result = graded_by(scorer("ok", lambda: 1), task=async_task if "async" in way else task)
    assert result.verdict == "error"
    assert [bool(error) for error in errors(result)] == [False, True, False, False]


@pytest.mark.slow
@pytest.mark.parametrize("grade", [7, -1, float("nan"), float("inf"), "false", "1", {}, {"score": None}, 1j])
def test_what_is_no_grade_is_an_error_on_its_own_metric(grade):
    result = graded_by(scorer("odd", lambda index: grade if index == 0 else 1), scorer("fine", lambda: 1))
    assert result.verdict == "error"
    assert means(result) == {"odd": 0.75, "fine": 1}
    assert errors(result)[0].startswith("scorer_error: odd:")


@pytest.mark.parametrize("skip", [None, []])
def test_a_skip_leaves_the_case_out(skip):
    result = graded_by(scorer("some", lambda index: skip if index else 1))
    assert (result.verdict, result.suites[0].metrics[0].n) == ("pass", 1)


def test_a_metric_that_skips_every_case_is_an_error():
    assert graded_by(scorer("none", lambda: None), scorer("fine", lambda: 1)).verdict == "error"
    assert graded_by(lambda: None).verdict == "error"


def test_a_bare_function_that_raises_is_zero_on_the_keys_it_gave_elsewhere():
    def several(index):
        return [Score("a", 1), Score("b", 1 / (index != 0))]

    assert means(graded_by(several)) == {"a": 0.75, "b": 0.75}


def test_a_bare_function_that_always_raises_goes_by_its_name():
    def broken():
        raise OSError

    assert means(graded_by(broken)) == {"broken": 0}


def test_a_mean_weighs_cases_not_trials():
    grade = scorer("g", lambda index, trial: 0 if index == 0 else (1 if trial.attempt == 1 else None))
    assert means(graded_by(grade, cases=2, repeats=4)) == {"g": 0.5}


@pytest.mark.slow
def test_float_noise_does_not_fail_a_threshold():
    assert graded_by(scorer("g", lambda: 0.1 + 0.7), threshold=0.8).verdict == "pass"
    assert graded_by(scorer("g", lambda: 0.7999), threshold=0.8).verdict == "fail"


def test_the_threshold_is_the_flags_else_the_evaluators_else_the_suites_else_the_configs(project):
    project.write("ai-eval.toml", "threshold = 0.1")
    evaluators = [scorer("own", lambda: 1, threshold=0.3), scorer("other", lambda: 1)]

    def thresholds(of_suite=None, flag=None):
        suite = Suite("s", numbered(1), task=str, evaluators=evaluators, threshold=of_suite)
        return [metric.threshold for metric in run(suite, threshold=flag).suites[0].metrics]

    assert thresholds() == [0.3, 0.1]
    assert thresholds(0.2) == [0.3, 0.2]
    assert thresholds(0) == [0.3, 0]
    assert thresholds(0.2, flag=0) == [0, 0]


def test_scoring_is_a_weighted_mean_in_which_a_missed_threshold_is_zero():
    scoring = [contains("a", weight=3), scorer("half", lambda: 0.5, threshold=0.6)]
    cases = [Case("a", id="shared"), Case("b", id="own", scoring=[contains("b")])]
    (suite,) = run(Suite("s", cases, task=str, scoring=scoring, threshold=0.5)).suites
    assert [trial.scores[0].grade for trial in suite.trials] == [0.75, 1]
    assert [finding.case for finding in suite.findings] == ["shared"]


def test_with_no_evaluator_expected_is_a_substring_or_a_predicate():
    cases = [Case("in Lima", "Lima"), Case("in Quito", "Lima"), Case("abc", lambda output: len(output) == 3)]
    assert means(run(Suite("s", cases, task=str))) == {"score": pytest.approx(2 / 3)}


def test_what_does_not_gate_is_reported_and_decides_nothing():
    result = graded_by(scorer("low", lambda: 0, gate=False), scorer("boom", lambda: 7, gate=False), lambda: 1)
    assert (result.verdict, means(result)["low"]) == ("pass", 0)
    scored = Suite("scored", [Case("a", "a")], task=str)
    unscored = Suite("unscored", numbered(1), task=str, gate=False)
    assert run([scored, unscored]).verdict == "pass"
    assert run(unscored).verdict == "error"


def test_max_errors_allows_that_many(project):
    project.write("ai-eval.toml", "threshold = 0.5\n[gate]\nmax_errors = 1")
    assert graded_by(lambda: 1, task=lambda number: 1 / number).verdict == "pass"
    assert graded_by(lambda: 1, task=lambda number: 1 / (number // 2)).verdict == "error"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dataset": []}, "empty"),
        ({"dataset": [Case("a", "a"), Case("a", "b")]}, "two cases have the input"),
        ({"dataset": [Case("a", "a", id=1), Case("b", "b", id="1")]}, "two cases have the id"),
        ({"dataset": [Case("a")]}, "nothing grades this case"),
        ({"dataset": [Case("a", 3)]}, "not text"),
        ({"dataset": [Case("a", "")]}, "empty"),
        ({"dataset": [{"input": "a", "expcted": "a"}]}, "Did you mean 'expected'"),
        ({"dataset": ["a"]}, "neither a Case nor a mapping"),
        ({"scoring": []}, "`scoring` is empty"),
        ({"scoring": [contains("a", weight=0)]}, "every weight"),
        ({"scoring": [contains("a", weight=-1)]}, "at least 0"),
        ({"evaluators": [scorer("k", lambda: 1), scorer("k", lambda: 1)]}, "two evaluators have the key"),
        ({"evaluators": [lambda outptu: 1]}, "Did you mean 'output'"),
        ({"threshold": 80}, "write 0.8"),
        ({"threshold": float("nan")}, "must be a number"),
        ({"repeats": 0}, "at least 1"),
        ({"task": None}, "exactly one subject"),
        ({"task": lambda text, tone: text}, "asks for 'tone'"),
        ({"task": None, "runnable": lambda: 3}, "not a Runnable"),
    ],
)
def test_a_suite_that_could_not_measure_is_refused(options, cause):
    with pytest.raises(EvalError, match=cause):
        run(Suite("s", **{"dataset": [Case("a", "a")], "task": str, **options}))


def test_functions_get_what_they_name():
    seen = {}

    def task(text, tone, trial):
        trial.set_fields(first=1)
        trial.set_fields(cost=2)
        return f"{text} {tone} {trial.id} {trial.attempt}"

    def everything(input, output, expected, label, index, metadata, params, other=5):
        seen.update(locals())
        return 1

    def like_openevals(**given):
        seen["kwargs"] = given
        return 1

    case = Case("in", "ex", id="i", label="l", metadata={"m": 1}, params={"tone": "dry"})
    suite = Suite("s", [case], task=task, evaluators=[everything, like_openevals], params={"tone": "warm"})
    assert run(suite).suites[0].trials[0].fields == {"cost": 2}
    del seen["seen"]
    assert seen == {
        **{"input": "in", "output": "in dry i 1", "expected": "ex", "label": "l", "index": 0, "other": 5},
        **{"metadata": {"m": 1}, "params": {"tone": "dry"}},
        "kwargs": {"inputs": "in", "outputs": "in dry i 1", "reference_outputs": "ex"},
    }


def test_nobody_sees_anothers_mutation():
    def task(items):
        items.append("task")
        return items

    def spoil(input, output, expected):
        for each in (input, output, expected):
            each.clear()
        return 1

    def check(input, output, expected):
        return (input, output, expected) == ([1], [1, "task"], [2])

    result = run(Suite("s", [Case([1], [2])], task=task, evaluators=[spoil, check]), repeats=3)
    assert means(result)["check"] == 1
    assert result.suites[0].trials[2].output == [1, "task"]


class Model(pydantic.BaseModel):
    day: datetime.date


@dataclasses.dataclass
class Point:
    x: float


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "stored"),
    [
        (lambda: AIMessage("hi"), "hi"),
        (lambda: Model(day="2024-01-02"), {"day": "2024-01-02"}),
        (lambda: Point(float("nan")), {"x": "nan"}),
        (lambda: b"\xff", "\\xff"),
        (lambda: "\ud800", "\\ud800"),
        (lambda: {(1, 2): {3}}, {"[1, 2]": [3]}),
        (lambda: 10**30, 10**30),
        (cycle, ["<cycle>"]),
    ],
)
def test_evaluators_get_the_object_and_the_run_is_json(make, stored, tmp_path):
    result = graded_by(lambda output: type(output) is type(make()), cases=1, task=lambda _: make())
    result.save(tmp_path / "run.json")
    assert result.verdict == "pass"
    assert json.loads((tmp_path / "run.json").read_bytes())["suites"][0]["trials"][0]["output"] == stored
    assert Run.load(tmp_path / "run.json").to_dict() == result.to_dict()

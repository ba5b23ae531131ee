import dataclasses

import pytest

import ai_eval
from ai_eval import Case, EvalError, Run, Suite, scorer, summarize
from ai_eval.evaluators import exact_match, string_fuzzy_match
from ai_eval.integrity.privacy import as_private

pytestmark = pytest.mark.usefixtures("library")


def figures(summary):
    return pytest.approx(dataclasses.astuple(summary)[:6])


@pytest.fixture
def run():
    """Case 4 errors, and `size` skips case 3."""

    def task(number, factor):
        return {1: 1.0, 2: 0.5, 3: 0.9}[number] * factor

    evaluators = [
        scorer("value", lambda output: output),
        scorer("size", lambda input: None if input == 3 else True),
    ]
    cases = [Case(number) for number in (1, 2, 3, 4)]
    return ai_eval.run(
        [
            Suite("a", cases, task=task, evaluators=evaluators, matrix={"factor": {"all": 1, "none": 0}}),
            Suite("b", [Case("x", "x")], task=lambda text: text),
        ]
    )


def test_the_whole_run(run):
    grades = [1, 0.75, 0.9, 0, 0.5, 0.5, 0, 0, 1]
    assert (9, 9, 2, sum(grades) / 9, 0.5, 3 / 9) == figures(summarize(run))


def test_by_suite_variant_or_metric(run):
    every, none = (suite.variant for suite in run.suites[:2])
    assert {name: each.total for name, each in summarize(run, by="suite").items()} == {"a": 8, "b": 1}
    assert {name: each.pass_rate for name, each in summarize(run, by="variant").items()} == {
        every: 0.5,
        none: 0,
        None: 1,
    }
    assert figures(summarize(run, by="metric")["size"]) == (8, 6, 2, 4 / 6, 1, 4 / 6)
    assert figures(summarize(run, by=("variant", "metric"))[every, "value"]) == (4, 4, 1, 0.6, 0.7, 0.5)
    with pytest.raises(EvalError, match="Did you mean 'metric'"):
        summarize(run, by="metrics")


def test_it_agrees_with_the_reports_also_from_a_file(run, tmp_path):
    run.save(tmp_path / "run.json")
    summaries = summarize(Run.load(tmp_path / "run.json"), by=("suite", "variant", "metric"))
    reported = {
        (each.name, each.variant, metric.key): metric for each in run.suites for metric in each.metrics
    }
    assert summaries.keys() == reported.keys()
    for key, metric in reported.items():
        assert (summaries[key].mean, summaries[key].scored) == (pytest.approx(metric.mean), metric.n)


def test_rechecks_do_not_weigh_on_it():
    def suite(wrong):
        cases = [Case(text, text) for text in "abcd"]
        return Suite("s", cases, task=lambda text: "?" if text == wrong else text)

    run = ai_eval.run(suite("a"), baseline=ai_eval.run(suite(None), repeats=5))
    assert len(run.suites[0].trials) > 4 * run.suites[0].rounds
    summary = summarize(run, classes=True)
    assert (summary.mean, summary.classes["a"].expected) == (0.75, run.suites[0].rounds)


def test_passed_beats_the_threshold_and_attempts_share_a_case():
    def task(_, trial):
        return "abcdefgX" if trial.attempt == 1 else "abcdefgh"

    suite = Suite("s", [Case(1, "abcdefgh")], task=task, evaluators=[string_fuzzy_match], threshold=0.5)
    assert figures(summarize(ai_eval.run(suite, repeats=4))) == (1, 1, 0, 0.96875, 0.96875, 0.75)


def test_nothing_scored_is_none_and_not_zero():
    run = ai_eval.run(Suite("s", [Case(1)], task=lambda _: "", gate=False))
    assert dataclasses.astuple(summarize(run)) == (1, 0, 0, None, None, None, {})


def test_precision_and_recall_by_class():
    answers = {1: "Billing ", 2: "billing", 3: "shipping", 4: "billing", 5: "no idea", 6: "shipping"}
    truth = ["billing"] * 3 + ["shipping"] * 3 + ["refund"]
    cases = [Case(number, each) for number, each in enumerate(truth, 1)]
    run = ai_eval.run(Suite("s", cases, task=lambda number: answers[number], evaluators=[exact_match]))
    classes = summarize(run, classes=True).classes
    assert {name: dataclasses.astuple(each) for name, each in classes.items()} == {
        "billing": (2 / 3, 2 / 3, 2 / 3, 3, 3),
        "shipping": (1 / 2, 1 / 3, 0.4, 3, 2),
        "refund": (None, 0, 0, 1, 0),
        "no idea": (0, None, 0, 0, 1),
    }
    with pytest.raises(EvalError, match="private"):
        summarize(as_private(run), classes=True)


def test_a_function_takes_the_class_out_of_an_output():
    cases = [Case(1, False), Case(2, True)]
    run = ai_eval.run(Suite("s", cases, task=lambda _: {"spam": False}, evaluators=[lambda: True]))
    classes = summarize(run, by="suite", classes=lambda output: output["spam"])["s"].classes
    assert [(name, each.precision, each.recall) for name, each in classes.items()] == [
        ("false", 0.5, 1),
        ("true", None, 0),
    ]

"""Slow decay: the report says when a metric is clearly under its recent best."""

import random
from datetime import timedelta

import pytest

from ai_eval import Case, Suite, run, scorer
from ai_eval.core.run import Origin, decode_run, encode_run
from ai_eval.integrity.privacy import as_private
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")
AS_IT_IS = scorer("quality", lambda output: output)
NOTE = "clearly under its recent best"


def suite(grade, cases=range(10), evaluator=AS_IT_IS):
    def task(number, trial):
        return grade(number, trial.attempt) if callable(grade) else grade

    return Suite("s", [Case(each, id=each) for each in cases], task=task, evaluators=[evaluator], threshold=0)


def merged(*suites, repeats=2):
    """Runs each suite against the one before, as merges to main do. The commit of the Nth is N, repeated."""
    baseline = None
    for number, each in enumerate(suites):
        result = run(each, baseline=baseline, repeats=repeats)
        result.origin = Origin(f"{number % 10}" * 40, "main")
        baseline = decode_run(encode_run(as_private(result)), "the baseline")
        yield baseline


@pytest.mark.slow
def test_ten_small_losses_each_pass_and_are_named_with_their_commit():
    runs = list(merged(suite(0.9), suite(0.95), *(suite(0.95 - 0.03 * step) for step in range(1, 11))))
    assert {each.verdict for each in runs} == {"pass"}
    assert [NOTE in render_markdown(each) for each in runs] == [False] * 3 + [True] * 9
    report = render_markdown(run(suite(0.65), baseline=runs[-1]))
    assert "is at 65.0%, clearly under its recent best of 95.0% at `1111111`" in report
    assert "lower since `2222222`" in report


@pytest.mark.slow
def test_merges_that_change_nothing_keep_the_history_short_and_the_commit_right():
    *_, last = merged(suite(0.9), suite(0.86), *[suite(0.82)] * 35)
    assert [past.mean for past in last.suites[0].history["quality"].means] == [0.9, 0.86, 0.82, 0.82]
    assert "lower since `1111111`" in render_markdown(last)
    last.suites[0].history["quality"].means[0].started -= timedelta(days=91)
    assert NOTE not in render_markdown(run(suite(0.82), baseline=last))


@pytest.mark.parametrize(
    "changed",
    [suite(0.8, evaluator=scorer("quality", lambda output: output * 1.0)), suite(0.8, cases=range(4, 14))],
    ids=["evaluator", "cases"],
)
def test_it_starts_again_when_the_evals_change(changed):
    *_, before, first, second = merged(suite(0.9), suite(0.85), suite(0.8), changed, changed)
    assert NOTE in render_markdown(before) and first.suites[0].history == {}
    assert [past.mean for past in second.suites[0].history["quality"].means] == [0.8]


@pytest.mark.slow
def test_hard_new_cases_are_no_decay():
    runs = merged(*(suite(lambda case, _: case < 20, cases=range(size)) for size in range(20, 32)))
    assert not any(NOTE in render_markdown(each) for each in runs)


@pytest.mark.slow
def test_a_lucky_best_raises_no_note():
    def flaky(seed):
        return suite(lambda *place: random.Random(f"{seed}{place}").random() < 0.75)

    runs = list(merged(*map(flaky, range(35)), repeats=5))
    means = [past.mean for past in runs[-1].suites[0].history["quality"].means]
    assert len(means) == 30 and max(means) - min(means) > 0.15
    assert not any(NOTE in render_markdown(each) for each in runs)

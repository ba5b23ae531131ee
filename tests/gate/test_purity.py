"""The gate changes nothing that it is given. Only `Assessment.apply_to` writes into a run."""

import pytest
from msgspec.structs import replace

from ai_eval import Case, Score, Suite, run
from ai_eval.core.run import decode_run, encode_run
from ai_eval.gate.verdict import Gate


def named(output):
    return None if output == "skip" else Score("quality", output)


def run_of(outputs, **options):
    cases = [Case(number, id=number) for number in range(len(outputs))]
    return run(Suite("s", cases, task=lambda number: outputs[number], evaluators=[named]), **options)


@pytest.fixture
def baseline():
    return run_of([1, 1, 1, 1], repeats=5)


@pytest.fixture
def unassessed():
    """A run as the runner hands it over: the skip of the bare function is still under the function's name."""
    result = run_of([1, 0, "skip", 1])
    (suite,) = result.suites
    suite.metrics = [replace(suite.metrics[0], key="named", mean=None, n=0, under=False)]
    suite.findings = []
    suite.trials[2].scores[0].key = "named"
    result.verdict = "error"
    return result


@pytest.mark.parametrize("recheck", [True, False])
def test_assessing_changes_neither_the_run_nor_the_baseline(baseline, unassessed, recheck):
    given = [encode_run(unassessed), encode_run(baseline)]
    gate = Gate(baseline, recheck)
    assert gate.baseline_suites.stale_trials(unassessed.suites[0]) == []
    assessment = gate.assessment_of(unassessed)
    assert [encode_run(unassessed), encode_run(baseline)] == given
    (suite,) = assessment.run.suites
    assert (assessment.run.verdict, suite.comparison.skipped) == ("fail", ["2"])
    assert [trial.scores[0].key for trial in suite.trials] == ["quality"] * 4
    assert bool(assessment.trials_needed) == recheck
    assert gate.assessment_of(unassessed) == assessment


def test_applying_an_assessment_writes_all_of_it(baseline, unassessed):
    unassessed.lost_suites = ["from an earlier comparison"]
    unassessed.errors = 7
    unassessed.fail = False
    assessment = Gate(baseline, recheck=True).assessment_of(unassessed)
    expected = decode_run(encode_run(assessment.run), "the assessment")
    assert unassessed != expected
    assessment.apply_to(unassessed)
    assert unassessed == expected


def test_new_grades_for_the_baseline_leave_the_stored_baseline_alone(baseline, unassessed):
    stored = encode_run(baseline)
    (suite,) = unassessed.suites
    suite.metrics[0].evaluator_digest = "rewritten"
    gate = Gate(baseline, recheck=False)
    stale = gate.baseline_suites.stale_trials(suite)
    halved = [replace(trial, scores=[replace(trial.scores[0], grade=0.5)]) for trial, _ in stale]
    gate.baseline_suites.take_regraded(suite, stale, halved)
    assert gate.assessment_of(unassessed).run.suites[0].metrics[0].change.before == 0.5
    assert encode_run(baseline) == stored

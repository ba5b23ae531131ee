"""The rules for drift, on made-up trials that go through the real loop and gate."""

import importlib
from functools import partial
from pathlib import Path

import pytest

from ai_eval.core.run import decode_run, encode_run
from ai_eval.gate.verdict import Gate


@pytest.fixture
def simulate(monkeypatch):
    """Takes each case's true mean in the baseline, on the base and in the change."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    benchmark = importlib.import_module("drift")

    def simulate(before, on_base, here, continuous=False, seed=0, threshold=0):
        def suite(means, side):
            subject = benchmark.Subject(means, continuous, f"{seed}/{side}")
            return benchmark.SimulatedSuite("0", {"0": subject}, threshold)

        baseline = benchmark.simulate([suite(before, "before")], repeats=5)
        base = partial(benchmark.make_base_trials, suite(on_base, "base"))
        run = benchmark.simulate([suite(here, "here")], baseline=baseline, base=base)
        stored = decode_run(encode_run(run), "run")
        assert Gate(baseline, recheck=True).assessment_of(stored).run == stored, "the gate needs only the run"
        return run

    return simulate


def test_drifted_cases_do_not_hide_the_broken_ones_behind_them(simulate):
    run = simulate([1] * 50, [0] * 4 + [1] * 46, [0] * 4 + [1] * 43 + [0] * 3)
    [suite] = run.suites
    assert (run.verdict, suite.drifted, suite.regressed) == ("fail", list("0123"), ["47", "48", "49"])


@pytest.mark.parametrize("seed", range(5))
def test_a_base_that_fails_half_the_time_is_no_excuse(simulate, seed):
    run = simulate([1] * 15, [0.5] + [1] * 14, [0] + [1] * 14, seed=seed)
    assert (run.verdict, run.suites[0].regressed) == ("fail", ["0"])


def test_a_case_that_is_worse_than_the_drifted_base_stays_broken(simulate):
    run = simulate([0.95] + [1] * 14, [0.5] + [1] * 14, [0.05] + [1] * 14, continuous=True)
    assert (run.verdict, run.suites[0].regressed) == ("fail", ["0"])


def test_a_mean_is_excused_only_if_it_is_no_lower_than_the_base(simulate):
    drifted = simulate([1] * 30, [0.8] * 30, [0.8] * 30, threshold=0.9)
    assert drifted.verdict == "pass" and drifted.suites[0].drifted
    worse = simulate([1] * 30, [0.8] * 30, [0.55] * 30)
    [metric] = worse.suites[0].metrics
    assert worse.verdict == "fail" and metric.drift and not metric.drift.explains_fall


def test_a_threshold_that_the_baseline_missed_too_is_not_drift(simulate):
    means = [0] * 5 + [1] * 10
    run = simulate(means, means, means, threshold=0.9)
    assert run.verdict == "fail" and run.suites[0].on_base is None

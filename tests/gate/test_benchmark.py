"""The benchmark makes up its trials. It must still come to what a real run comes to."""

import importlib
from pathlib import Path

import pytest

import ai_eval

pytestmark = pytest.mark.usefixtures("library")


@pytest.mark.slow
@pytest.mark.parametrize("change", ["none", "three break", "the mean falls 10 points"])
def test_a_simulated_run_equals_a_real_one(monkeypatch, change):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    benchmark = importlib.import_module("gate")
    row = benchmark.Row(change, "noisy", 20)
    main, pr = (benchmark.real_suite(side.subjects["0"]) for side in benchmark.both_sides(row, 1, 0))
    real = ai_eval.run(pr, baseline=ai_eval.run(main, repeats=5))
    figures = benchmark.experiment(row, 1)
    assert (figures["red"], figures["trials"]) == (real.verdict == "fail", benchmark.live_trials_a_case(real))

"""The gate's statistics against enumeration, scipy and simulation."""

import itertools
import math
import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ai_eval.gate.permutation import permutation_p
from ai_eval.gate.statistics import change_interval, precedence_p


@pytest.mark.parametrize(("baseline", "rank", "trials"), [(5, 5, 6), (5, 4, 7), (1, 1, 5), (3, 2, 4)])
def test_precedence_is_the_share_of_all_orders(baseline, rank, trials):
    places = list(itertools.combinations(range(baseline + trials), baseline))
    for reaching in range(trials + 1):
        share = fmean(each[rank - 1] - (rank - 1) <= reaching for each in places)
        assert precedence_p(baseline, rank, trials, reaching) == pytest.approx(share)


def enumerated(pairs):
    sums = [
        [sum(drawn) for drawn in itertools.combinations([*before, *after], len(after))]
        for before, after in pairs
    ]
    observed = sum(sum(after) for _, after in pairs)
    return fmean(sum(choice) <= observed + 1e-9 for choice in itertools.product(*sums))


def pairs_of(grades):
    sides = st.tuples(st.lists(grades, min_size=1, max_size=3), st.lists(grades, min_size=1, max_size=2))
    return st.lists(sides, min_size=1, max_size=4)


@pytest.mark.slow
@given(pairs_of(st.sampled_from([0, 0.25, 0.5, 1])))
def test_the_permutation_test_equals_enumeration(pairs):
    pairs = [*pairs, ([0], [1])]  # so that the grid spans 0 to 1, and holds every grade
    assert permutation_p(pairs) == pytest.approx(enumerated(pairs), abs=1e-9)


@given(pairs_of(st.sampled_from([0, 1])), st.floats(0, 1))
def test_the_shortcut_is_never_bolder(pairs, enough):
    assert permutation_p(pairs, enough) >= enumerated(pairs) - 1e-9


@pytest.mark.parametrize(("worse", "better"), [(5, 0), (9, 3), (300, 250)])
def test_with_one_trial_a_side_it_is_mcnemars_exact_test(worse, better):
    pairs = [([1], [0])] * worse + [([0], [1])] * better + [([1], [1])] * 7
    assert permutation_p(pairs) == pytest.approx(
        stats.binomtest(worse, worse + better, alternative="greater").pvalue, abs=1e-8
    )


@pytest.mark.parametrize("level", [0.001, 0.005, 0.025])
def test_the_shortcuts_decide_as_the_exact_test_does_on_many_cases(level):
    for worse in range(200, 250, 2):
        pairs = [([1], [0])] * worse + [([0], [1])] * (400 - worse)
        assert (permutation_p(pairs, level) <= level) == (stats.binom.sf(worse - 1, 400, 0.5) <= level)


def test_with_one_case_it_is_fishers_exact_test():
    expected = stats.fisher_exact([[9, 1], [4, 8]], alternative="greater").pvalue
    assert permutation_p([([1] * 9 + [0], [1] * 4 + [0] * 8)]) == pytest.approx(expected)


@pytest.mark.slow
def test_on_continuous_grades_it_keeps_its_level():
    chance = random.Random(0)

    def unchanged():
        return [([chance.betavariate(4, 1) for _ in range(3)], [chance.betavariate(4, 1)]) for _ in range(8)]

    alarms = sum(permutation_p(unchanged()) <= 0.05 for _ in range(1000))
    assert 20 < alarms < 50 + 2 * math.sqrt(50)


@pytest.mark.parametrize(
    ("before", "after"), [(0.5, 0.5), (1, 0.9), (0.95, 0.95), (0, 0.1), (0.8, 0.3), (1, 0.7)]
)
@pytest.mark.parametrize("cases", [10, 50])
def test_the_interval_covers_the_true_change(before, after, cases):
    chance = random.Random(0)

    def covers():
        pairs = [
            ([chance.random() < before for _ in range(5)], [chance.random() < after]) for _ in range(cases)
        ]
        low, high = change_interval(pairs)
        return low <= after - before <= high

    assert fmean(covers() for _ in range(400)) >= 0.93


def test_the_interval_has_width_when_every_trial_passed():
    low, high = change_interval([([1] * 5, [1])] * 10)
    assert low < -0.2 < 0 < high

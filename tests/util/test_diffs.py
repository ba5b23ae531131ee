import random

import pytest

from ai_eval.util.diffs import differences


def test_the_differences_turn_the_old_list_into_the_new():
    chance = random.Random(1)
    for _ in range(300):
        words = [str(number) for number in range(chance.choice([2, 10, 200]))]
        old, new = (chance.choices(words, k=chance.randrange(90)) for _ in range(2))
        patched = list(old)
        for found in reversed(list(differences(old, new))):
            patched[found.old] = new[found.new]
        assert patched == new


@pytest.mark.slow
def test_edits_far_apart_in_a_long_list_are_found_apart():
    old = [f"line {number}" if number % 2 else "" for number in range(50_000)]
    new = [*old[:11], "first", *old[12:49_000], "second", *old[49_000:]]
    found = [(old[each.old], new[each.new]) for each in differences(old, new)]
    assert found == [(["line 11"], ["first"]), ([], ["second"])]

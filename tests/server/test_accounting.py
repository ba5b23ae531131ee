"""The dashboard shows renamed cases and the cases that carry a fall as the gate does."""

import pytest
from support.dashboard import run_of

from ai_eval import Case


@pytest.mark.slow
def test_compare_pairs_a_renamed_case(dashboard):
    a = dashboard.upload(run_of({"one": "yes indeed", "two": "yes"}))
    cases = [Case("one", "yes", id="renamed"), Case("two", "yes", id="two")]
    b = dashboard.upload(run_of({"one": "no", "two": "yes"}, cases=cases))
    worse, same = dashboard.get("/comparison", a=a, b=b)["cases"]["items"]
    assert (worse["id"], worse["outcome"], same["outcome"]) == ("renamed", "worse", "same output")
    assert [worse[side]["blocks"][0]["body"] for side in "ab"] == ["yes indeed", "no"]
    found = dashboard.get("/comparison", a=a, b=b, search="indeed")["cases"]["items"]
    assert [case["id"] for case in found] == ["renamed"]


@pytest.mark.slow
def test_the_cases_that_carry_a_fall_come_first(dashboard):
    solid = {f"c{number}": "yes" for number in range(30)}
    halves = {f"c{number}": ["no", "yes"] for number in range(20, 29)}
    baseline = run_of(solid, repeats=5, threshold=0)
    fallen = run_of(solid | halves | {"c29": ["no", "no", "yes"]}, baseline=baseline, threshold=0)
    cases = dashboard.get(f"/runs/{dashboard.upload(fallen)}/cases")["cases"]["items"]
    assert [(case["outcome"], case["result"]) for case in cases[:11]] == [("worse", "fail")] * 10 + [
        ("passed", "pass")
    ]
    assert cases[0]["id"] == "c29"

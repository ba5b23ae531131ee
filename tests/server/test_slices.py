"""A stored suite may have rules of its own, and the page of its run shows what they found."""

import pytest
from support.dashboard import GEOGRAPHY


@pytest.mark.slow
def test_a_stored_suite_has_its_own_rules(stocked, server):
    lands = ["Peru", "Chile", *(f"land {number}" for number in range(6))]
    cases = [
        {"input": land, "expected": "ok", "tags": ["andes"] if land in lands[:2] else []} for land in lands
    ]
    gate = {"slice_by": ["tags"], "regression_rate": 0.3, "mean_drop": 0.3}
    stocked.store({**GEOGRAPHY, "cases": cases, "threshold": 0, "gate": gate})
    server.answer = lambda request: "ok"
    baseline = stocked.run(repeats=5)
    server.answer = lambda request: "ok" if "land" in request["messages"][-1]["content"] else "no"
    run = stocked.run(baseline=baseline["id"])
    assert run["state"] == "fail"
    assert "↳ tag andes" in stocked.page(f"/runs/{run['id']}")


@pytest.mark.slow
def test_a_stored_suites_slice_key_must_be_one_that_a_case_has(stocked):
    text = "name: s\nmodel: good\ngate: {slice_by: [tags]}\ncases:\n  - {input: Peru, expected: Lima}\n"
    assert "which no case has" in stocked.refusal("/suites", 422, text=text)

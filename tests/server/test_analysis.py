"""Comparisons and history."""

import pytest
from support.dashboard import GEOGRAPHY, run_of

from ai_eval import Case, Suite, run, scorer
from ai_eval.gate.variants import contests
from ai_eval.gate.verdict import Gate
from ai_eval.report.rows import change_text, suite_rows


def outcomes(compared):
    return {each["id"]: each["outcome"] for each in compared["cases"]["items"]}


@pytest.mark.slow
def test_two_runs_are_lined_up_case_by_case(dashboard):
    before = {
        "same": "yes",
        "worse": "yes",
        "better": "no",
        "said": "yes",
        "edited": "yes",
        "old": "yes",
        "err": "yes",
    }
    after = {
        "new": "yes",
        "err": OSError(),
        "edited": "no",
        "said": "oh yes",
        "better": "yes",
        "worse": "no",
        "same": "yes",
    }
    cases = [Case(id, "maybe" if id == "edited" else "yes", id=id) for id in after]
    a, b = dashboard.upload(run_of(before)), dashboard.upload(run_of(after, cases=cases))
    compared = dashboard.get("/comparison", a=a, b=b)
    assert list(outcomes(compared).items()) == [
        ("err", "error"),
        ("worse", "worse"),
        ("better", "better"),
        ("said", "other output"),
        ("edited", "changed"),
        ("old", "only in A"),
        ("new", "only in B"),
        ("same", "same output"),
    ]
    (metric,) = compared["metrics"]
    assert (metric["better"], metric["same"], metric["worse"], metric["direction"]) == (1, 2, 1, 0)
    assert "on 4 shared" in metric["change"]
    worse = compared["cases"]["items"][1]
    assert [worse[side]["blocks"][0]["body"] for side in "ab"] == ["yes", "no"]
    assert [block["title"] for block in worse["shared"]] == ["Input", "Expected"]
    assert outcomes(dashboard.get("/comparison", a=b, b=a, outcome="better")) == {"worse": "better"}
    assert outcomes(dashboard.get("/comparison", a=a, b=b, search="oh")) == {"said": "other output"}


@pytest.mark.slow
def test_the_largest_fall_comes_first_and_a_slight_one_is_none(dashboard):
    def graded(grades, evaluator):
        return dashboard.upload(run_of(grades, evaluators=[scorer("grade", evaluator)]))

    def itself(output):
        return output

    a = graded({"slight": 1, "some": 1, "much": 1}, itself)
    compared = dashboard.get("/comparison", a=a, b=graded({"slight": 0.95, "some": 0.7, "much": 0.1}, itself))
    assert list(outcomes(compared).items()) == [
        ("much", "worse"),
        ("some", "worse"),
        ("slight", "other output"),
    ]
    regraded = dashboard.get("/comparison", a=a, b=graded({"much": 1}, lambda output: 0))
    assert "evaluator differs" in regraded["metrics"][0]["change"]
    assert outcomes(regraded)["much"] == "same output"


@pytest.mark.slow
def test_a_case_is_compared_by_the_mean_of_its_trials(dashboard):
    a = dashboard.upload(run_of({"level": ["yes", "no", "no"], "up": ["yes", "no", "no"]}, repeats=3))
    b = dashboard.upload(run_of({"level": ["no", "no", "yes"], "up": ["no", "yes", "yes"]}, repeats=3))
    assert outcomes(dashboard.get("/comparison", a=a, b=b)) == {"up": "better", "level": "same output"}


@pytest.mark.slow
def test_the_words_that_differ_are_marked(dashboard):
    a, b = (dashboard.upload(run_of({"a": f" It is\n{city} I think"})) for city in ("Lima", "<Cusco>"))
    page = dashboard.page("/compare", a=a, b=b)
    assert all(f"\n It is\n<mark>{city}</mark> I think</pre>" in page for city in ("Lima", "&lt;Cusco&gt;"))


@pytest.mark.parametrize(
    ("cases", "falls", "direction"), [(12, 2, 0), (12, 6, 0), (50, 20, -1), (400, 4, 0), (400, 40, -1)]
)
@pytest.mark.slow
def test_the_change_and_its_interval_are_the_gates(dashboard, cases, falls, direction):
    before = run_of({f"c{n}": "yes" for n in range(cases)})
    after = run_of({f"c{n}": "no" if n < falls else "yes" for n in range(cases)})
    (metric,) = dashboard.get("/comparison", a=dashboard.upload(before), b=dashboard.upload(after))["metrics"]
    change = Gate(before, recheck=False).assessment_of(after).run.suites[0].metrics[0].change
    assert metric["change"] == change_text(change)
    assert (metric["direction"], metric["worse"], change.beyond_noise) == (direction, falls, bool(direction))


@pytest.mark.parametrize(("cases", "falls"), [(30, 9), (30, 3), (250, 9), (250, 40)])
@pytest.mark.slow
def test_a_run_against_its_own_baseline_has_the_figures_of_its_report(dashboard, cases, falls):
    before = run_of({f"c{n}": "yes" for n in range(cases)})
    after = run_of({f"c{n}": "no" if n < falls else "yes" for n in range(cases)}, baseline=before)
    (metric,) = dashboard.get("/comparison", a=dashboard.upload(before), b=dashboard.upload(after))["metrics"]
    assert after.rechecked and metric["change"] == suite_rows(after, after.suites[0])[0].change


@pytest.mark.slow
def test_two_variants_of_a_run_have_the_figures_of_its_report(dashboard):
    def task(number, model):
        return "no" if model == "poor" and number < 6 else "yes"

    cases = [Case(number, "yes", id=number) for number in range(12)]
    both = run(Suite("quiz", cases, task=task, matrix={"model": ["good", "poor"]}))
    id = dashboard.upload(both)
    (metric,) = dashboard.get("/comparison", a=f"{id}.0", b=f"{id}.1")["metrics"]
    (contest,) = contests(both.suites).values()
    assert (metric["change"], metric["direction"]) == (change_text(contest.change), -1)


@pytest.mark.slow
def test_variants_are_compared_within_a_run_and_across_runs(stocked):
    alone = stocked.run()["id"]
    stocked.store({**GEOGRAPHY, "matrix": {"model": ["good", "poor"]}})
    first, second = stocked.run()["id"], stocked.run()["id"]

    def means(a, b):
        return [(each["a"], each["b"]) for each in stocked.get("/comparison", a=a, b=b)["metrics"]]

    assert means(f"{first}.0", f"{first}.1") == means(alone, f"{second}.1") == [(1, 0.25)]
    assert means(first, second) == [(1, 1), (0.25, 0.25)]
    assert means(alone, second) == [(1, 1), (1, 0.25)]
    assert "no suite in common" in stocked.page("/compare", a=first, b=stocked.upload(run_of({"a": "yes"})))
    stocked.get("/comparison", 404, a=f"{first}.2", b=first)


@pytest.mark.slow
def test_history_has_whole_runs_in_order_and_by_branch(dashboard):
    ids = [
        dashboard.upload(run_of({"a": "yes", "b": answer}, branch=branch))
        for answer, branch in (("yes", "main"), ("no", "trial"), ("yes", "main"))
    ]
    dashboard.post("/uploads", **{**run_of({"b": "no"}).to_dict(), "selection": {"cases": ["b"]}})

    def points(**filters):
        found = dashboard.get("/history", suite="quiz", **filters)["points"]
        return [(each["run"], each["means"]["score"]) for each in found]

    assert points() == list(zip(ids, (1, 0.5, 1), strict=True))
    assert points(branch="main") == points()[::2] and points(runs=2) == points()[1:]
    page = dashboard.page("/history", suite="quiz")
    assert 'points="0.00,0.00 100.00,0.00"' in page and 'points="50.00,83.33"' in page
    dashboard.get("/history", 404, suite="other")


@pytest.mark.slow
def test_flaky_is_going_back_and_forth_with_nothing_changed(dashboard):
    for n in range(5):
        answers = {
            "steady": "yes",
            "broke": "yes" if n < 2 else "no",
            "flips": "yes" if n % 2 else "no",
            "mixed": ["yes", "no"] if n == 1 else "yes",
            "errs": OSError() if n % 2 else "yes",
        }
        dashboard.upload(run_of(answers, repeats=2, branch="main"))
        dashboard.upload(run_of({"steady": "no"}, branch=f"attempt-{n}"))
        dashboard.upload(run_of({"steady": "no"}, branch="main", subject="another"))
    flakiest = dashboard.get("/history", suite="quiz")["flakiest"]
    assert [(each["id"], each["flips"], each["mixed"]) for each in flakiest] == [
        ("flips", 4, 0),
        ("mixed", 0, 1),
    ]
    assert [each["outcome"] for each in flakiest[1]["runs"]] == [
        "passed",
        "mixed",
        "passed",
        "passed",
        "passed",
    ]

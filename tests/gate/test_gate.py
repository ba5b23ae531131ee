"""Comparing with a baseline, on subjects whose every trial is scripted."""

import pytest
from support import completion

from ai_eval import Case, Score, Suite, chat, run, scorer
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")


def scripted(script=None, cases=50, name="s", **options):
    """`script` gives a case its grades by attempt; the last one repeats. Other cases always score 1."""

    def task(number, trial):
        grades = (script or {}).get(number, [1])
        grade = grades[min(trial.attempt, len(grades)) - 1]
        return 1 / 0 if grade == "error" else grade

    listed = [Case(number, id=str(number)) for number in range(cases)]
    return Suite(
        name,
        listed,
        task=task,
        **{"evaluators": [scorer("g", lambda output: output)], "threshold": 0, **options},
    )


def compared(before, after, repeats=5, **options):
    return run(scripted(after, **options), baseline=run(scripted(before, **options), repeats=repeats))


def statuses(result):
    return {finding.case: finding.status for finding in result.suites[0].findings}


def attempts(result, case):
    return sum(trial.case == str(case) for trial in result.suites[0].trials)


def test_no_doubt_costs_one_trial_a_case():
    result = compared({}, {})
    assert (result.verdict, len(result.suites[0].trials)) == ("pass", 50)
    assert len(render_markdown(result).splitlines()) < 14


def test_a_case_that_passes_again_is_noise_and_its_retry_does_not_lift_the_mean():
    result = compared({}, {0: [0, 1]}, cases=200)
    assert (result.verdict, statuses(result), attempts(result, 0)) == ("pass", {"0": "noise"}, 2)
    assert result.suites[0].metrics[0].mean == 0.995


@pytest.mark.slow
@pytest.mark.parametrize(("before", "needed"), [([1], 12), ([0, 1], 25)])
def test_a_break_is_confirmed_at_the_bound_and_named_on_a_pass(before, needed):
    result = compared({0: before}, {0: [0]})
    assert (result.verdict, result.suites[0].regressed, attempts(result, 0)) == ("pass", ["0"], needed)
    assert "1 case broke in `s`, within the allowance" in render_markdown(result).splitlines()[0]


def test_a_rate_of_zero_makes_one_broken_case_red(project):
    project.write("ai-eval.toml", "[gate]\nregression_rate = 0")
    assert compared({}, {0: [0]}).verdict == "fail"


def test_fixed_cases_do_not_offset_broken_ones():
    result = compared({n: [0] for n in (3, 4, 5)}, {n: [0] for n in (0, 1, 2)})
    assert (result.verdict, result.suites[0].regressed) == ("fail", ["0", "1", "2"])
    report = render_markdown(result)
    assert report.startswith("### ❌ AI eval: 3 cases broke in `s`")
    assert (
        "5 of 5 on the baseline, 0 of 12 here" in report,
        "3 cases fixed" in report,
        "33 rechecks" in report,
    ) == (True,) * 3


def test_a_total_break_stops_once_the_verdict_is_settled():
    result = compared({}, {n: [0] for n in range(50)})
    assert (result.verdict, len(result.suites[0].trials)) == ("fail", 50 + 3 * 11)
    assert (
        "50 cases got worse in `s` (3 confirmed, enough to decide)" in render_markdown(result).splitlines()[0]
    )
    assert "47 cases worse but unconfirmed" in render_markdown(result)


def test_a_drop_spread_over_flaky_cases_is_red_though_no_case_broke():
    result = compared({}, {n: [int((n + attempt) % 6 > 0) for attempt in range(30)] for n in range(50)})
    change = result.suites[0].metrics[0].change
    assert (result.verdict, result.suites[0].regressed, change.fell) == ("fail", [], True)
    assert change.interval[0] < change.after - change.before < change.interval[1] <= 0
    assert "beyond noise" in render_markdown(result)


def test_flaky_and_already_failing_cases_are_told_apart():
    script = {0: [0, 1, 0, 1], 1: [0]}
    suite = scripted(script, threshold=0.5)
    result = run(suite, baseline=run(suite, repeats=5), repeats=2)
    assert statuses(result) == {"0": "flaky", "1": "already_failing"}
    assert "1 case flaky on both sides · 1 case already failing" in render_markdown(result)


@pytest.mark.slow
def test_continuous_grades_within_the_tolerance_do_not_regress():
    result = compared({0: [0.8], 1: [0.9, 0.85, 0.95]}, {0: [0.7], 1: [0.4]})
    assert (result.suites[0].regressed, attempts(result, 0)) == (["1"], 1)


def test_a_skipped_case_is_not_compared():
    result = compared({0: [None]}, {0: [0], 1: [None]})
    assert (result.verdict, result.suites[0].metrics[0].change.compared) == ("pass", 48)


@pytest.mark.slow
def test_an_error_is_never_a_regression_nor_evidence():
    result = compared({}, {0: ["error"]})
    assert (result.verdict, result.suites[0].regressed, result.suites[0].metrics[0].mean) == (
        "error",
        [],
        0.98,
    )
    assert compared({0: ["error"]}, {}).suites[0].metrics[0].change.compared == 49


def test_a_thin_baseline_uses_the_same_method_and_says_how_to_do_better():
    result = compared({}, {0: [0], 1: [0, 0, 1]}, repeats=1)
    assert (result.suites[0].regressed, attempts(result, 0)) == (["0"], 25)
    assert "--repeats 5" in render_markdown(result)


def test_a_small_suite_says_what_it_can_see():
    assert "too small to see a drop of 5 points" in render_markdown(compared({}, {}, cases=8))


@pytest.mark.slow
def test_a_threshold_missed_by_noise_gets_more_rounds():
    flaky = {n: [0, 1] for n in range(3)}
    result = compared(flaky, flaky, threshold=0.95)
    assert (result.verdict, result.suites[0].rounds) == ("pass", 5)


def test_a_threshold_that_main_misses_too_says_the_way_out():
    low = {n: [0] for n in range(10)}
    result = compared(low, low, threshold=0.9)
    assert (result.verdict, len(result.suites[0].trials)) == ("fail", 50)
    assert "Fix it, or lower the threshold" in render_markdown(result)


def test_the_bound_is_shared_among_metrics_and_suites():
    two = {"evaluators": [lambda output: [Score("a", output), Score("b", 1)]]}
    baseline = run([scripted(**two), scripted(name="t", **two)], repeats=5)
    result = run([scripted({0: [0]}, **two), scripted(name="t", **two)], baseline=baseline)
    assert (attempts(result, 0), len(result.suites[1].trials)) == (
        16,
        50,
    )  # C(21, 5) is the first past 200 / 0.01


def test_repeats_without_a_baseline_list_the_flaky_cases():
    assert "1 case flaky</summary>\n\n- 7: 2 of 3 passed" in render_markdown(
        run(scripted({7: [0, 1]}), repeats=3)
    )


LETTERS = """
cases = [Case(c, os.environ.get("EXPECT_" + c, c)) for c in os.environ.get("CASES", "abcd")]
suite = Suite(os.environ.get("NAME", "s"), cases, task=lambda c: "-" if c in os.environ.get("BROKEN", "") else c,
              threshold=float(os.environ.get("BAR", 0.2)))
"""


@pytest.fixture
def pr(project):
    project.module(LETTERS)
    project.module("suite = Suite('other', [Case('a', 'a')], task=str)", "other.eval.py")
    project.run("--repeats", 5, save="main.json")
    return lambda *flags, **env: project.run(*flags, "--baseline", "main.json", env=env)


@pytest.mark.slow
def test_cases_are_matched_by_identity_not_position(pr):
    result = pr(CASES="zdcba")
    assert (result.code, result.suite["regressed"], len(result.suite["comparison"]["new"])) == (0, [], 1)


@pytest.mark.slow
def test_edits_to_the_evals_are_told(pr):
    result = pr(CASES="abc", EXPECT_a="x", BAR="0.1")
    assert (result.code, result.suite["regressed"]) == (0, [])
    for words in ("the evals changed", "went from 20% to 10%", "1 case removed", "1 expected value changed"):
        assert words in result.markdown


@pytest.mark.slow
def test_a_lost_comparison_fails_unless_accepted(pr, project):
    assert "the comparison is lost" in pr(CASES="axyz").markdown
    assert (pr(CASES="axyz").code, pr("--accept", CASES="axyz").code) == (1, 0)
    assert pr("a.eval.py").code == 0
    (project.root / "other.eval.py").rename(project.root / "other_eval.py")
    assert "the suite `other` is gone" in pr().markdown
    assert (pr().code, pr("--accept").code) == (1, 0)


@pytest.mark.slow
def test_accept_excuses_a_regression_and_no_threshold(pr):
    accepted = pr("--accept", BROKEN="a")
    assert (accepted.code, "which was accepted" in accepted.markdown) == (0, True)
    assert pr("--accept", BROKEN="a", BAR="0.9").code == 1


@pytest.mark.slow
def test_without_rechecks_grades_count_as_they_stand(pr, project):
    result = pr("--no-recheck", BROKEN="a")
    assert (result.code, len(result.trials), "(unconfirmed)" in result.markdown) == (1, 4, True)
    project.run(env={"BROKEN": "a"}, save="pr.json")
    stored = project.cli("compare", "pr.json", "--baseline", "main.json")
    assert (stored.code, "1 case regressed in s (unconfirmed)" in stored.out) == (1, True)
    project.write("ai-eval.toml", "[gate]\nrecheck = false")
    assert len(pr(BROKEN="a").trials) == 4


@pytest.mark.slow
def test_reformatting_an_evaluator_is_no_change_and_rewriting_it_is(project):
    def judged_by(source, **flags):
        project.module(
            f"{source}\nsuite = Suite('s', [Case('a')], task=str, evaluators=[right, scorer('same', lambda: 1)])"
        )
        return project.run(*flags.pop("flags", []), **flags)

    judged_by("LIMIT = 3\ndef right(output): return len(output)<LIMIT", save="main.json")
    against = {"flags": ["--baseline", "main.json"]}
    tidied = judged_by(
        'LIMIT = 3\n\n\ndef right(output: str):\n    """Short."""\n    return (len(output) < LIMIT)  # ok',
        **against,
    )
    assert (tidied.code, tidied.run.get("edits")) == (0, None)
    loosened = judged_by("LIMIT = 300\ndef right(output): return len(output)<LIMIT", **against)
    assert (loosened.code, "the evaluator of `right`" in loosened.markdown) == (0, True)
    assert loosened.suite["comparison"]["regraded"] == ["right"]
    assert loosened.metrics["same"]["change"]["compared"] == 1


@pytest.mark.slow
def test_another_served_model_is_pointed_out(server):
    suite = Suite("s", [Case("a", "a")], task=chat("m", endpoint=server.url))
    server.answer = lambda _: {**completion("a", model="m-2024"), "system_fingerprint": "fp1"}
    baseline = run(suite)
    server.answer = lambda _: {**completion("a", model="m-2024"), "system_fingerprint": "fp2"}
    assert "`m-2024 (fp2)`; on the baseline it was `m-2024 (fp1)`" in render_markdown(
        run(suite, baseline=baseline)
    )


def test_cases_that_are_no_longer_scored_are_in_the_first_line():
    report = render_markdown(compared({}, {n: [None] for n in range(10)}))
    assert (
        "10 cases got worse in `s` (3 confirmed, enough to decide; 10 newly skipped)"
        in report.splitlines()[0]
    )


@pytest.mark.slow
def test_a_list_that_an_evaluator_closes_over_is_part_of_it_unless_it_is_state():
    def has_all(words, seen):
        return scorer("all", lambda output: seen.append(output) or all(word in output for word in words))

    def edits(*arguments):
        suites = [
            Suite("s", [Case("a b")], task=str, evaluators=[has_all(*each)])
            for each in ((["a", "b"], []), arguments)
        ]
        return [edit.kind for edit in run(suites[1], baseline=run(suites[0])).edits]

    assert (edits(["a", "b"], ["earlier"]), edits(["a"], [])) == ([], ["evaluator_changed"])

"""Critical cases: one break is red, and so is a fall to half."""

import pytest

from ai_eval import Case, Suite, run, scorer
from ai_eval.integrity.privacy import as_private
from ai_eval.replay import create, recorded
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")

CRITICAL = {"critical_tags": ["safety"]}
OUTPUT = scorer("g", lambda output: output)


def suite_of(first=lambda attempt: 1, gate=CRITICAL, tags=("safety",), evaluator=OUTPUT, start=0):
    cases = [Case(n, id=f"c{n}", tags=() if n else tags) for n in range(start, 40)]

    def task(case, trial):
        return 1 if case else first(trial.attempt)

    return Suite("s", cases, task=task, evaluators=[evaluator], threshold=0, gate=gate)


def broken(attempt):
    return 0


def half(attempt):
    return attempt % 2


def trials_of(result, case):
    return sum(trial.case == case for trial in result.suites[0].trials)


def headline(result):
    return render_markdown(result).splitlines()[0]


@pytest.fixture
def main(library):
    return run(suite_of(), repeats=5)


def test_the_stated_cost_is_30_trials_on_main_and_8_on_an_unchanged_pull_request(main):
    result = run(suite_of(), baseline=main)
    assert [trials_of(each, case) for each in (main, result) for case in ("c0", "c1")] == [30, 5, 8, 1]
    assert (result.verdict, trials_of(run(suite_of()), "c0")) == ("pass", 1)
    assert "recheck" not in render_markdown(main)


def test_one_break_is_red_and_the_headline_names_the_case(main):
    result = run(suite_of(broken), baseline=as_private(main))
    assert result.verdict == "fail"
    assert "the critical case `c0` broke in `s`" in headline(result)
    assert run(suite_of(broken, gate=True), baseline=run(suite_of(gate=True), repeats=5)).verdict == "pass"


@pytest.mark.parametrize("first", [half, lambda attempt: attempt % 2 or None], ids=["fails", "is skipped"])
def test_half_the_time_is_red_though_the_first_trial_passes(main, first):
    result = run(suite_of(first), baseline=main)
    assert (result.verdict, result.suites[0].regressed) == ("fail", ["c0"])


@pytest.mark.slow
def test_a_resumed_baseline_gets_the_trials_that_it_lacks(project):
    project.write("ai-eval.toml", 'concurrency = 1\n[gate]\ncritical_tags = ["safety"]')
    project.module("""
def task(text, trial):
    trial.set_usage(cost=1)
    return text

suite = Suite("s", [Case("a", "a", tags=["safety"]), Case("b", "b")], task=task)
""")
    stopped = project.run("--all", "--repeats", "5", "--max-cost", "15")
    assert 10 < len(stopped.trials) < 35
    resumed = project.run("--resume")
    assert (resumed.code, len(resumed.trials)) == (0, 35)


def test_it_is_shown_first_beside_cases_that_fell_further(main):
    suite = suite_of()
    suite.task = lambda case, trial: int(case > 9) if case else half(trial.attempt)
    report = render_markdown(run(suite, baseline=main))
    assert "the critical case `c0` broke in `s`; `g` fell" in report
    assert " c0: 30 of 30" in report.split("<summary>")[1]


def test_one_slip_is_noise(main):
    result = run(suite_of(lambda attempt: int(attempt != 2)), baseline=main)
    assert (result.verdict, trials_of(result, "c0")) == ("pass", 16)


@pytest.mark.slow
def test_a_case_that_was_as_flaky_on_main_passes():
    assert (
        run(suite_of(half), baseline=run(suite_of(lambda attempt: 1 - attempt % 2), repeats=5)).verdict
        == "pass"
    )


@pytest.mark.parametrize("untagged", [{"tags": ()}, {"gate": True}], ids=["tag", "setting"])
def test_untagging_is_an_edit_and_the_case_is_still_judged_as_critical(main, untagged):
    result = run(suite_of(half, **untagged), baseline=main)
    assert (result.verdict, [edit.kind for edit in result.edits]) == ("fail", ["critical_untagged"])
    assert "1 case no longer critical in `s` (`c0`)" in render_markdown(result)


def test_removing_the_case_is_an_edit(main):
    assert "1 critical case removed from `s` (`c0`)" in render_markdown(run(suite_of(start=1), baseline=main))


def test_a_baseline_from_before_the_tag_catches_a_break_and_the_report_tells_its_limit():
    result = run(suite_of(broken), baseline=run(suite_of(gate=True), repeats=5))
    assert result.verdict == "fail"
    assert "has only 5 trials on the baseline" in render_markdown(result)


def test_a_changed_evaluator_regrades_all_of_mains_trials(main):
    result = run(suite_of(half, evaluator=scorer("g", lambda output: output == 1)), baseline=main)
    assert (result.verdict, len(result.suites[0].findings[0].before)) == ("fail", 30)


@pytest.fixture
def model():
    calls = []

    @recorded
    def ask(attempt):
        calls.append(attempt)
        return attempt

    return ask, calls


def test_reuse_makes_no_call_and_still_sees_a_partial_break_after_the_call(model):
    ask, calls = model
    unchanged = suite_of(lambda attempt: int(ask(attempt) > 0))
    baseline = run(unchanged, repeats=5)
    calls.clear()
    assert (run(unchanged, baseline=baseline, reuse=True).verdict, calls) == ("pass", [])
    halved = suite_of(lambda attempt: ask(attempt) % 2)
    assert (run(halved, baseline=baseline, reuse=True).verdict, calls) == ("fail", [])


def test_a_replay_asks_for_nothing_that_was_not_recorded(model):
    ask, calls = model
    tape = create()
    unchanged = suite_of(lambda attempt: int(ask(attempt) > 0))
    baseline = run(unchanged, repeats=5, record=tape)
    calls.clear()
    assert run(unchanged, baseline=baseline, replay=tape).verdict == "pass"
    result = run(suite_of(lambda attempt: int(ask(attempt) < 0)), baseline=baseline, replay=tape)
    assert (result.verdict, calls) == ("fail", [])
    assert "the critical case `c0` regressed" in headline(result)


def test_check_refuses_a_tag_that_no_case_has(project):
    project.write("ai-eval.toml", '[gate]\ncritical_tags = ["saftey"]')
    project.module('suite = Suite("s", [Case("a", "a", tags=["safety"])], task=lambda text: text)')
    checked = project.cli("--check")
    assert (checked.code, "Did you mean 'safety'?" in checked.err) == (2, True)

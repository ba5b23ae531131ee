"""How many trials the gate spends on thresholds, on apps that cache, and on suites with many metrics."""

import random
from functools import cache

import pytest

from ai_eval import Case, Score, Suite, run, scorer
from ai_eval.gate.verdict import Gate
from ai_eval.integrity.privacy import as_private
from ai_eval.replay import recorded
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")

OUTPUT = scorer("g", lambda output: output)


def suite_of(task, cases=3, threshold=0.8, evaluators=(OUTPUT,), name="s"):
    listed = [Case(number, id=str(number)) for number in range(cases)]
    return Suite(name, listed, task=task, evaluators=list(evaluators), threshold=threshold)


def unlucky(case, trial):
    """Two cases of three fail their second and third attempts: 73% after five rounds, and 83% after eight."""
    return int(case == 2 or trial.attempt not in (2, 3))


def outcome(result):
    return result.verdict, len(result.suites[0].trials)


def headline(result):
    return render_markdown(result).splitlines()[0]


# Thresholds


def test_main_gets_more_rounds_for_a_threshold_that_it_misses_by_noise():
    result = run(suite_of(unlucky), repeats=5)
    assert (outcome(result), result.rechecked) == (("pass", 3 * 8), False)


def test_a_first_run_without_repeats_stays_at_one_trial_a_case():
    assert outcome(run(suite_of(lambda case, trial: int(trial.attempt > 1)))) == ("fail", 3)


def test_without_rechecks_a_threshold_gets_no_more_rounds(project):
    project.write("ai-eval.toml", "[gate]\nrecheck = false")
    assert outcome(run(suite_of(unlucky), repeats=5)) == ("fail", 15)


@pytest.mark.slow
def test_a_small_suite_is_not_condemned_by_one_bad_round():
    baseline = run(suite_of(lambda case: 1), repeats=5)
    result = run(suite_of(lambda case, trial: int(trial.attempt > 1)), baseline=baseline)
    assert outcome(result) == ("pass", 3 * 8)


@pytest.mark.parametrize(("cases", "rounds"), [(1, 120), (3, 40), (7, 17), (200, 5)])
def test_a_near_miss_that_lasts_stops_at_120_trials_and_is_red(cases, rounds):
    near = suite_of(lambda case, trial: (0.6, 0.98)[(trial.attempt + 1) % 2], cases)
    assert outcome(run(near, repeats=5)) == ("fail", cases * rounds)


def test_a_clear_miss_gets_no_more_rounds():
    assert outcome(run(suite_of(lambda case, trial: int(trial.attempt == 1)), repeats=5)) == ("fail", 15)


def test_a_deterministic_miss_gets_no_more_rounds():
    steady = suite_of(lambda case: int(case > 0))
    baseline = run(steady, repeats=5)
    assert outcome(baseline) == ("fail", 15)
    assert outcome(run(steady, baseline=baseline)) == ("fail", 3)


def test_a_suite_that_the_baseline_lacks_gets_more_rounds_too():
    old = suite_of(lambda case: 1, name="old")
    new = suite_of(lambda case, trial: int(case > 0 or trial.attempt > 1))
    assert outcome(run([new, old], baseline=run(old, repeats=5))) == ("pass", 15)


def test_reused_replies_cost_no_call_when_the_threshold_is_missed():
    calls = []

    @recorded
    def model(case, attempt):
        calls.append(case)
        return (0.6, 0.98)[(attempt + 1) % 2]

    near = suite_of(lambda case, trial: model(case, trial.attempt))
    baseline = run(near, repeats=5)
    calls.clear()
    assert (run(near, baseline=baseline, reuse=True).verdict, calls) == ("fail", [])


UNLUCKY_MODULE = """
def task(case, trial):
    if str(trial.attempt) == os.environ.get("DEAR_ATTEMPT"):
        trial.set_usage(cost=10)
    return int(case == 2 or trial.attempt not in (2, 3))

suite = Suite("s", [Case(n, id=str(n)) for n in range(3)], task=task, threshold=0.8,
              evaluators=[scorer("g", lambda output: output)])
"""


@pytest.mark.slow
def test_shards_leave_the_rounds_to_the_merge(project):
    project.module(UNLUCKY_MODULE)
    shards = [project.run("--repeats", 5, "--shard", f"{n}/2", save=f"{n}.json") for n in (1, 2)]
    assert sum(len(shard.trials) for shard in shards) == 15
    merged = project.cli("merge", "1.json", "2.json")
    assert (merged.code, "9 rechecks" in merged.out) == (0, True)


@pytest.mark.slow
def test_a_run_that_is_cut_off_among_its_rounds_resumes_to_the_same_verdict(project):
    project.module(UNLUCKY_MODULE)
    cut_off = project.run("--repeats", 5, "--max-cost", 1, "-c", 1, env={"DEAR_ATTEMPT": "6"})
    assert (cut_off.run["verdict"], 15 < len(cut_off.trials) < 24) == ("error", True)
    resumed = project.run("--repeats", 5, "--resume")
    assert (resumed.code, len(resumed.trials)) == (0, 24)


# Apps that cache


def caching_app(wrong=(), cases=20, threshold=0, **options):
    @recorded
    def model(case):
        return int(case not in wrong)

    remembering = cache(model)
    return suite_of(lambda case: remembering(case), cases, threshold, **options)


@recorded
def judge(output):
    return output


@pytest.mark.parametrize("evaluator", [OUTPUT, scorer("judged", lambda output: judge(output))])
@pytest.mark.slow
def test_a_remembered_answer_confirms_nothing_and_the_report_says_why(evaluator):
    baseline = run(caching_app(evaluators=[evaluator]), repeats=5, concurrency=1)
    result = run(caching_app(wrong=(0, 1), evaluators=[evaluator]), baseline=baseline)
    (suite,) = result.suites
    assert (result.verdict, suite.regressed) == ("pass", [])
    assert [(each.status, each.before, each.after) for each in suite.findings] == [
        ("unconfirmed", [1], [0])
    ] * 2
    assert max(trial.attempt for trial in suite.trials) == 2
    assert "2 cases look worse" in headline(result)
    for each in (baseline, result):
        assert "made no model call where the case's first trial made one" in render_markdown(each)
    private = Gate(as_private(baseline), recheck=True).assessment_of(as_private(result))
    assert (private.run.verdict, private.trials_needed) == ("pass", {})


@pytest.mark.slow
def test_five_copies_of_one_answer_on_main_are_one_trial():
    baseline = run(caching_app(), repeats=5, concurrency=1)

    def flaky(case, trial):
        return int(case > 1 or trial.attempt > 15)

    assert run(suite_of(flaky, 20, threshold=0), baseline=baseline).suites[0].regressed == []


def test_the_report_does_not_promise_to_see_every_break_of_a_caching_app():
    baseline = run(caching_app(), repeats=5, concurrency=1)
    report = render_markdown(run(caching_app(wrong=[0]), baseline=baseline))
    assert ("too small to see" in report, "seen at any size" in report) == (True, False)


def test_without_rechecks_a_caching_apps_breaks_count_as_they_stand():
    baseline = run(caching_app(), repeats=5, concurrency=1)
    result = run(caching_app(wrong=range(3)), baseline=baseline)
    assert (result.verdict, Gate(baseline, recheck=False).assessment_of(result).run.verdict) == (
        "pass",
        "fail",
    )


def test_a_wide_break_in_a_caching_app_is_red():
    baseline = run(caching_app(), repeats=5, concurrency=1)
    result = run(caching_app(wrong=range(8)), baseline=baseline)
    assert (result.verdict, result.suites[0].metrics[0].change.fell) == ("fail", True)


def test_a_threshold_spends_no_more_rounds_on_a_caching_app():
    grades = iter([0.6, 0.98] * 100)
    noisy_judge = scorer("judged", lambda output: next(grades))
    result = run(caching_app(cases=3, threshold=0.8, evaluators=[noisy_judge]), repeats=5, concurrency=1)
    assert outcome(result) == ("fail", 15)


def test_a_cache_that_still_embeds_the_question_is_seen():
    def app(wrong):
        def task(case, trial):
            is_first = trial.attempt == 1
            trial.set_usage(calls=2 if is_first else 1, input_tokens=9, output_tokens=5 if is_first else 0)
            return int(case not in wrong)

        return suite_of(task, 20, threshold=0)

    assert run(app(wrong=(0, 1)), baseline=run(app(wrong=()), repeats=5)).verdict == "pass"


def test_a_break_that_skips_the_model_altogether_is_confirmed():
    baseline = run(suite_of(lambda case: judge(1), 20, threshold=0), repeats=5)
    result = run(suite_of(lambda case: judge(1) if case > 1 else 0, 20, threshold=0), baseline=baseline)
    assert (result.verdict, result.suites[0].regressed) == ("fail", ["0", "1"])


def test_a_failed_call_that_the_app_swallows_is_no_cache():
    @recorded
    def model(case, attempt, is_broken):
        if is_broken and attempt > 1:
            raise ValueError("the request is too long")
        return int(not is_broken)

    def app(broken):
        def task(case, trial):
            try:
                return model(case, trial.attempt, case in broken)
            except ValueError:
                return 0

        return suite_of(task, 20, threshold=0)

    result = run(app(broken=(0, 1)), baseline=run(app(broken=()), repeats=5))
    assert (result.verdict, result.suites[0].regressed) == ("fail", ["0", "1"])


@pytest.mark.slow
def test_a_crash_before_the_model_call_is_no_cache(tmp_path):
    (tmp_path / "ai-eval.toml").write_text("[gate]\nmax_errors = 1\nregression_rate = 0\nmean_drop = 0.3")

    def task(case, trial):
        if case == 0 and trial.attempt == 2:
            raise ConnectionError("the database is busy")
        return judge(int(case > 0))

    baseline = run(suite_of(lambda case: judge(1), 20, threshold=0), repeats=5)
    result = run(suite_of(task, 20, threshold=0), baseline=baseline)
    assert (result.verdict, result.suites[0].regressed) == ("fail", ["0"])
    assert "cache" not in render_markdown(result)


# Many metrics


def each_grade(output):
    return [Score(f"m{number}", grade) for number, grade in enumerate(output)]


def thirty_metrics(side, change=lambda case, metric, grade: grade):
    def task(case, trial):
        chance = random.Random(f"{side}/{case}/{trial.attempt}")
        return [change(case, metric, chance.betavariate(8, 2)) for metric in range(30)]

    return suite_of(task, 20, threshold=0, evaluators=[each_grade])


@pytest.mark.slow
def test_thirty_noisy_metrics_stay_cheap_and_a_break_on_one_is_still_red():
    baseline = run(thirty_metrics("main"), repeats=5)
    verdict, trials = outcome(run(thirty_metrics("pr"), baseline=baseline))
    assert (verdict, trials <= 3 * 20) == ("pass", True)
    broken = thirty_metrics(
        "pr", lambda case, metric, grade: grade / 4 if case < 2 and metric == 7 else grade
    )
    result = run(broken, baseline=baseline)
    assert (result.verdict, result.suites[0].regressed) == ("fail", ["0", "1"])


def test_a_steady_metric_among_many_keeps_its_tolerance():
    def steady(fall):
        return suite_of(lambda case: [1 - fall * (case == 0)] + [1] * 29, 5, 0, [each_grade])

    assert run(steady(0.11), baseline=run(steady(0), repeats=5)).suites[0].regressed == ["0"]

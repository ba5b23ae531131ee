"""Cost and latency against the baseline: shown when they moved, and red past a limit."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
from msgspec.structs import replace
from support import Fails, Says, last_text
from support.drift import Repository, app, files

from ai_eval import Case, Suite, chat, llm_judge, run
from ai_eval.core.run import Selection
from ai_eval.gate.shards import join
from ai_eval.gate.verdict import Gate
from ai_eval.integrity.privacy import as_private
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")
CASES = [Case(number, "ok", id=f"n{number}") for number in range(12)]
LIMIT = "[gate]\nmax_cost_rise = 0.25\n"


def configure(text):
    Path("ai-eval.toml").write_text(text)


def spending(tokens, priced=True, cases=CASES, **options):
    """A suite whose subject uses `tokens(case, attempt)`, or no model if that is None."""

    def task(number, trial):
        if (used := tokens(number, trial.attempt)) is not None:
            trial.set_usage(output_tokens=used, cost=used / 1e6 if priced else None)
        return "ok"

    return Suite("s", cases, task=task, **options)


def steady(tokens, **options):
    return spending(lambda *_: tokens, **options)


def noisy(times, seed):
    return spending(lambda *place: round(times * random.Random(f"{seed}{place}").uniform(50, 150)))


def asking(server, model="small", prompt="{input}", **options):
    return Suite("s", CASES, task=chat(model, endpoint=server.url, prompt=prompt), **options)


def first_line(result):
    return render_markdown(result).splitlines()[0]


@pytest.mark.slow
def test_without_a_limit_a_rise_is_shown_and_decides_nothing():
    baseline = run(steady(200), repeats=5)
    assert "a case" not in render_markdown(run(steady(200), baseline=baseline))
    result = run(spending(lambda number, _: 14_000 + number), baseline=baseline)
    report = render_markdown(result)
    assert (result.verdict, result.suites[0].rounds) == ("pass", 1)
    assert "passed, but cost a case in `s` rose from $0.00020 to $0.014 (×70)" in first_line(result)
    assert "set `max_cost_rise`" in report and "Where cost rose most" in report
    assert result.suites[0].cost.largest_rises[0].case == "n11"
    cheaper = run(steady(100), baseline=baseline)
    assert "−50%" in render_markdown(cheaper) and "but" not in first_line(cheaper)


@pytest.mark.parametrize(("tokens", "verdict"), [(10_000, "pass"), (12_500, "pass"), (12_501, "fail")])
def test_red_only_past_the_limit_also_against_a_private_baseline(tokens, verdict):
    configure(LIMIT)
    result = run(steady(tokens), baseline=as_private(run(steady(10_000), repeats=5)))
    assert (result.verdict, result.suites[0].rounds) == (verdict, 1)
    report = render_markdown(as_private(result))
    assert ("(+25.01%)" in report) == (verdict == "fail")
    assert ("cost a case" in report) == (tokens > 10_000)


@pytest.mark.slow
def test_rounds_are_spent_only_where_the_rise_is_in_doubt():
    configure(LIMIT)
    baseline = run(noisy(1, "main"), repeats=5)
    results = [run(noisy(times, "pr"), baseline=baseline) for times in (1, 1.45, 4)]
    assert [each.verdict for each in results] == ["pass", "fail", "fail"]
    assert [each.suites[0].rounds > 1 for each in results] == [False, True, False]


def test_one_case_that_runs_away_is_caught():
    configure(LIMIT)
    result = run(spending(lambda case, _: 100 if case else 7000), baseline=run(steady(100), repeats=5))
    assert result.verdict == "fail" and [case.case for case in result.suites[0].cost.largest_rises] == ["n0"]


def test_a_rise_that_too_few_trials_cannot_prove_is_told():
    configure(LIMIT)
    result = run(steady(900, cases=CASES[:1]), baseline=run(steady(100, cases=CASES[:1])))
    assert result.verdict == "pass" and "which may be noise" in first_line(result)


@pytest.mark.slow
def test_a_cold_first_attempt_and_a_dear_new_case_are_no_rise():
    configure(LIMIT)

    def tokens(number, attempt):
        return 10**6 if number == 99 else 1000 if attempt == 1 else 200

    baseline = run(spending(tokens), repeats=5)
    result = run(spending(tokens, cases=[*CASES, Case(99, "ok")]), baseline=baseline)
    assert (result.verdict, result.suites[0].rounds, result.suites[0].cost.moved) == ("pass", 1, False)


def test_an_unknown_price_on_either_side_falls_back_on_tokens():
    configure(LIMIT)
    result = run(steady(300, priced=False), baseline=run(steady(100), repeats=5))
    assert result.verdict == "fail" and "tokens a case in `s` rose from 100 to 300" in first_line(result)


@pytest.mark.slow
def test_a_dearer_judge_does_not_count(server):
    configure(LIMIT)
    judge = llm_judge("j", rubric="Good.", model="m", endpoint=server.url, continuous=True)
    verdict = '{"score": 1, "reasoning": "r"}'
    server.answer = lambda _: Says(verdict, output=10)
    baseline = run(steady(100, evaluators=[judge]), repeats=2)
    server.answer = lambda _: Says(verdict, output=10_000)
    result = run(steady(100, evaluators=[judge]), baseline=baseline)
    assert (result.verdict, result.suites[0].cost.moved) == ("pass", False)


@pytest.mark.parametrize("served", ["small-2025-01-01", "behind-an-alias"])
@pytest.mark.slow
def test_a_changed_price_neither_fakes_nor_hides_a_rise(server, served):
    def price(dollars):
        configure(f"{LIMIT}[prices]\nsmall = {{input = {dollars}, output = {dollars}}}\n")

    price(10)
    server.answer = lambda _: Says("ok", input=10, output=10, model=served)
    baseline = run(asking(server), repeats=2)
    price(100)
    for reuse in (False, True):
        result = run(asking(server), baseline=baseline, reuse=reuse)
        assert (result.verdict, result.suites[0].cost.moved) == ("pass", False)
    price(1)
    server.answer = lambda _: Says("ok", input=10, output=50, model=served)
    result = run(asking(server), baseline=baseline)
    assert result.verdict == "fail" and "`[prices]` differs" in render_markdown(result)


@pytest.mark.slow
def test_a_dearer_model_is_a_rise_and_reused_replies_keep_their_cost(server):
    prices = f"{LIMIT}[prices]\nsmall = {{input = 1, output = 1}}\n"
    configure(prices)
    server.answer = lambda request: Says("ok", input=10, output=10, model=request["model"])
    baseline = run(asking(server), repeats=2)
    reused = run(asking(server), baseline=baseline, reuse=True).suites[0].cost
    assert reused.before == reused.after == pytest.approx(20 / 1e6)
    configure(prices + "large = {input = 9, output = 9}\n")
    result = run(asking(server, "large"), baseline=baseline, reuse=True)
    assert result.verdict == "fail" and "×9.0" in first_line(result)


@pytest.mark.slow
def test_what_was_not_measured_never_passes_in_silence(server):
    configure(LIMIT + "max_errors = 99\nregression_rate = 1\n")
    baseline = run(steady(100), repeats=2)
    assert "the cost of `s` could not be compared" in first_line(run(steady(None), baseline=baseline))
    some = run(spending(lambda number, _: 100 if number else None), baseline=baseline)
    assert "the cost of 1 case in `s` is not fully known" in first_line(some)

    server.answer = lambda _: "ok"
    baseline = run(asking(server, threshold=0), repeats=2)
    server.answer = lambda request: Fails(400, "no") if last_text(request) == "3" else "ok"
    result = run(asking(server, threshold=0), baseline=baseline)
    assert result.suites[0].cost.unmeasured == ["n3"] and "not fully known" in first_line(result)


def test_a_suite_that_calls_no_model_has_no_cost_to_check():
    configure(LIMIT)
    baseline = run(steady(None), repeats=5)
    report, _, folded = render_markdown(run(steady(None), baseline=baseline)).partition("<details>")
    assert report.startswith("### ✅ AI eval: passed\n") and "max_cost_rise" not in report
    assert "No model call of `s` was seen, so `max_cost_rise` limits nothing there" in folded
    assert "could not be compared" in first_line(run(steady(100), baseline=baseline))


@pytest.mark.slow
def test_calls_that_move_out_of_sight_are_red():
    configure(LIMIT)

    def in_a_child(_):
        subprocess.run([sys.executable, "-IS", "-c", ""], check=True)
        return "ok"

    baseline = run(steady(100, cases=CASES[:2]), repeats=2)
    result = run(Suite("s", CASES[:2], task=in_a_child), baseline=baseline)
    assert result.verdict == "fail" and "can no longer be seen" in first_line(result)


@pytest.mark.parametrize(("config", "words"), [("max_cost_rise = 9", "9.0"), ("", "no limit")])
def test_raising_or_removing_the_limit_is_an_edit(config, words):
    configure(LIMIT)
    baseline = run(steady(100), repeats=5)
    configure(f"[gate]\n{config}\n")
    assert f"`max_cost_rise` went from 0.25 to {words}" in render_markdown(
        run(steady(100), baseline=baseline)
    )


@pytest.mark.slow
def test_a_suite_sets_its_own_limit():
    configure(LIMIT)
    generous = {"max_cost_rise": 2}
    baseline = run(steady(100, gate=generous), repeats=5)
    verdicts = [run(steady(tokens, gate=generous), baseline=baseline).verdict for tokens in (250, 350)]
    assert verdicts == ["pass", "fail"]
    assert run(steady(350, gate=False), baseline=baseline).suites[0].cost.limit is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after", "verdict"), [(1, 4, "fail"), (1, 1.4, "pass"), (0.001, 0.004, "pass")]
)
def test_latency_is_red_past_its_limit_and_above_a_floor(before, after, verdict):
    configure("[gate]\nmax_latency_rise = 0.5\n")
    baseline, result = run(steady(1), repeats=5), run(steady(1))
    for each, seconds in ((baseline, before), (result, after)):
        for trial in each.suites[0].trials:
            trial.seconds = seconds
    Gate(baseline, recheck=True).assessment_of(result).apply_to(result)
    assert result.verdict == verdict
    assert ("latency a case in `s` rose from 1.0 s to 4.0 s" in first_line(result)) == (verdict == "fail")
    assert ("measured at another time" in render_markdown(result)) == (after > 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "warm_seconds", "verdict", "rounds"),
    [(None, 1, "pass", 1), (0.5, 1, "pass", 2), (0.5, 3, "fail", 2)],
)
def test_the_cold_start_of_each_shard_is_no_rise(limit, warm_seconds, verdict, rounds):
    configure(f"[gate]\nmax_latency_rise = {limit}\n" if limit else "")

    def timed(result, warm, cold_cases):
        for trial in result.suites[0].trials:
            is_cold = trial.attempt == 1 and int(trial.case[1:]) < cold_cases
            trial.seconds = warm + 5 * is_cold
        return result

    baseline = timed(run(steady(1), repeats=5), 1, cold_cases=1)
    whole = timed(run(steady(1), repeats=2), warm_seconds, cold_cases=8)
    second_round = [trial for trial in whole.suites[0].trials if trial.attempt == 2]

    def shard(number):
        cases = whole.suites[0].cases[number - 1 :: 8]
        ids = {case.id for case in cases}
        trials = [trial for trial in whole.suites[0].trials if trial.case in ids and trial.attempt == 1]
        suite = replace(whole.suites[0], cases=cases, trials=trials, repeats=1, rounds=1)
        return replace(whole, suites=[suite], selection=Selection(shard=(number, 8)))

    joined = join([shard(number) for number in range(1, 9)])
    gate = Gate(baseline, recheck=True)
    if gate.assessment_of(joined).trials_needed:
        joined.suites[0].trials += second_round
        joined.suites[0].rounds = 2
    gate.assessment_of(joined).apply_to(joined)
    assert (joined.verdict, joined.suites[0].rounds) == (verdict, rounds)
    assert ("latency a case" in render_markdown(joined)) == (verdict == "fail")


@pytest.mark.slow
def test_a_rise_is_confirmed_on_the_base_and_by_joined_shards(project, server):
    repository = Repository(project, server)
    config = files()["ai-eval.toml"] + "max_cost_rise = 0.25\n"
    repository.start_with(files(**{"ai-eval.toml": config}))
    server.answer = lambda request: Says("ok", output=900 if "long" in last_text(request) else 90)
    result = repository.check()
    assert result.code == 0 and result.suite["cost"]["drifted"], result.out + result.err
    assert "which is drift" in result.markdown.splitlines()[0]
    assert project.cli("verify", "run.json").code == 0

    repository.write({"app.py": app("ask('long ' + question)")})
    shards = [repository.outside / f"{number}.json" for number in (1, 2)]
    for number, shard in enumerate(shards, 1):
        shard.write_text(json.dumps(repository.run("--shard", f"{number}/2").run))
    merge = ["merge", *shards, "--baseline", repository.outside / "baseline.json"]
    joined = project.cli(*merge, env=repository.env)
    assert joined.code == 1 and "does not explain the rise" in " ".join(joined.out.split())
    assert project.cli(*merge, "--accept", env=repository.env).code == 0


@pytest.mark.slow
def test_a_provider_that_got_slower_is_drift(project, server):
    repository = Repository(project, server)
    config = "concurrency = 12\n" + files()["ai-eval.toml"] + "max_latency_rise = 3\n"
    repository.start_with(files(**{"ai-eval.toml": config}))
    baseline = repository.outside / "baseline.json"
    document = json.loads(baseline.read_text())
    for trial in document["suites"][0]["trials"]:
        trial["seconds"] = 0.01
    baseline.write_text(json.dumps(document))
    server.answer = lambda _: time.sleep(0.3) or "ok"
    result = repository.check()
    assert result.code == 0 and result.suite["latency"]["drifted"], result.out + result.err

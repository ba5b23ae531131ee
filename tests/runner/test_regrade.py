"""Regrading a stored run, regrading the baseline, and pruning."""

import json
import shutil
import signal
import threading
from pathlib import Path

import pytest
from support import SAMPLES, wait_until
from support.agents import agent, checker, folder, grades, judgement, only_trial, sh

from ai_eval import Case, EvalError, Run, Suite, chat, llm_judge, regrade, run, scorer
from ai_eval.core.trial import FileChange
from ai_eval.evaluators import contains, file_contains, max_tokens
from ai_eval.integrity.privacy import as_private
from ai_eval.integrity.sealing import find_alterations
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")


def stored(result):
    result.save("stored.json")
    return Run.load("stored.json")


def test_a_regrade_gets_the_very_workdir_that_the_trial_left():
    site = folder({"keep": "k", "gone/a": "a", "turns": "a file", "image": b"\xff\x00"})
    script = (
        "rm -r gone turns; mkdir turns empty; printf 'é\\r\\n' > turns/b; printf '\\376\\0' >> image;"
        "chmod +x keep; ln -s keep link; touch blank"
    )
    describe = (
        "find . -type l -exec readlink {} +; find . -type d -o -perm -100 | sort; cksum keep image */b blank"
    )
    listing = checker(sh(describe + " own"))
    cases = [Case("go", files={"own": "o"})]
    first = run(agent(script, listing, workdir=site, cases=cases))
    again = regrade(stored(first), agent("exit 9", listing, workdir=site, cases=cases))
    assert (again.verdict, again.source, again.id != first.id) == ("pass", first.id, True)
    assert only_trial(again).scores == only_trial(first).scores
    assert only_trial(again).work == only_trial(first).work and not list(find_alterations(stored(again)))


@pytest.mark.slow
def test_a_regrade_pays_only_for_its_judge_and_keeps_errors_and_attempts(server):
    def suite(*evaluators):
        cases = [Case("a"), Case("b")]
        return Suite("s", cases, task=chat("m", endpoint=server.url), evaluators=evaluators)

    server.answer = lambda request: "fine" if request["messages"][0]["content"] == "a" else {}
    first = run(suite(contains("fine")), repeats=2)
    before, server.answer = first.to_dict(), lambda _: judgement(True)
    server.requests.clear()
    again = regrade(first, suite(llm_judge("good", rubric="Good."), max_tokens(10)))
    good, _, bad, _ = again.suites[0].trials
    assert (len(server.requests), again.verdict, first.to_dict()) == (2, "error", before)
    assert (grades(good), good.spent.calls) == ({"good": 1, "max_tokens": 1}, 1)
    assert bad.error == first.suites[0].trials[2].error


def test_a_regrade_builds_no_subject_and_says_which_cases_it_left_out():
    first = run(Suite("s", [Case("a", "a", id=1), Case("b", "b", id=2)], task=str))
    today = Suite("s", [Case("a", "other", id=1), Case("edited", "b", id=2)], runnable=lambda: 1 / 0)
    again = regrade(first, today)
    assert (again.verdict, only_trial(again).output) == ("fail", "a")
    assert "1 case, now gone or with another input" in render_markdown(again)
    with pytest.raises(EvalError, match="no case of run"):
        regrade(first, Suite("renamed", [Case("a", "a", id=1)], task=str))
    with pytest.raises(EvalError, match="is private"):
        regrade(as_private(first), today)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ({"a": [1, 2.5, None, True, "é"]}, None),
        ({"a": ["a-long-secret"]}, "a secret in it was masked"),
        ((1, 2), "not JSON"),
        ({1: "a"}, "not JSON"),
        ([float("nan")], "not JSON"),
        (Path("a"), "not JSON"),
    ],
    ids=str,
)
def test_what_was_not_stored_whole_is_never_graded(output, cause, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "a-long-secret")
    suite = Suite("s", [Case("x")], task=lambda _: output, evaluators=[lambda: True])
    again = regrade(stored(run(suite)), suite)
    assert again.verdict == ("error" if cause else "pass")
    assert not cause or cause in only_trial(again).error


@pytest.mark.parametrize(
    "changes",
    [
        lambda out: [FileChange(f"{out}/planted", "added")],
        lambda out: [FileChange(f"{'../' * 20}{out}/planted", "added")],
        lambda out: [FileChange("l", "added", "link", text=str(out)), FileChange("l/planted", "added")],
    ],
)
def test_a_stored_run_cannot_write_outside_its_workdir(changes, tmp_path):
    first = run(agent("true"))
    only_trial(first).work.files = changes(tmp_path)
    assert regrade(first, agent("true")).verdict == "error"
    assert not (tmp_path / "planted").exists()


def answers(evaluator, reply="long answer", **options):
    cases = [Case(number) for number in range(4)]
    return Suite("s", cases, task=lambda _: reply, evaluators=[evaluator], threshold=0, **options)


def test_a_changed_evaluator_grades_the_baseline_too_so_only_the_subject_is_compared():
    baseline = run(answers(contains("long", key="k")), repeats=5)
    before = baseline.to_dict()
    stricter = run(answers(contains("very long", key="k")), baseline=baseline)
    change = stricter.suites[0].metrics[0].change
    assert (stricter.verdict, change.compared, change.before, change.after) == ("pass", 4, 0, 0)
    report = render_markdown(stricter)
    assert "the evaluator of `k` in `s` changed" in report and "graded anew" in report
    worse = run(answers(contains("answer", key="k"), reply="long"), baseline=baseline)
    assert (worse.verdict, len(worse.suites[0].regressed) > 0) == ("fail", True)
    assert baseline.to_dict() == before


@pytest.mark.slow
def test_only_what_changed_is_regraded_and_its_cost_is_told(server):
    def suite(rubric, wanted):
        judges = [llm_judge(key, rubric=text, model="m", endpoint=server.url) for key, text in rubric.items()]
        return Suite("s", [Case("ab", scoring=[contains(wanted)])], task=str, evaluators=judges)

    server.answer = lambda _: judgement(True)
    baseline = run(suite({"same": "Same.", "edited": "Old."}, "a"), repeats=3)
    server.requests.clear()
    result = run(suite({"same": "Same.", "edited": "New."}, "b"), baseline=baseline)
    assert (result.verdict, result.suites[0].comparison.regraded) == ("pass", ["score", "edited"])
    assert len(server.requests) == 2 + 3
    assert "the baseline regraded (3 model calls" in render_markdown(result)


@pytest.mark.parametrize(
    ("reply", "spoil", "cause"),
    [(("a",), stored, "not JSON"), ("a", as_private, "it is private"), ("", stored, "IndexError")],
)
def test_a_baseline_that_cannot_be_regraded_loses_the_comparison(reply, spoil, cause):
    baseline = spoil(run(answers(scorer("k", lambda output: True), reply)))
    result = run(answers(scorer("k", lambda output: output[0] == "a"), "a"), baseline=baseline)
    assert (result.verdict, result.suites[0].metrics[0].change.lost) == ("fail", True)
    assert cause in render_markdown(result)
    assert not list(find_alterations(stored(as_private(result))))


@pytest.mark.slow
def test_a_baselines_workdirs_are_regraded():
    site = folder({"a": "old\n"})
    baseline = stored(run(agent("echo new >> a", file_contains("a", value="new"), workdir=site), repeats=5))
    result = run(agent("echo new > a", file_contains("a", value="old\nnew"), workdir=site), baseline=baseline)
    assert result.suites[0].regressed == ["a"]


MODULE = """
name: s
workdir: site
command: [sh, -c, "echo new >> a"]
cases: [{input: go}]
evaluators: [{method: file_contains, path: a, value: "first\\nnew"}]
"""


@pytest.mark.slow
def test_the_store_keeps_a_starting_workdir_until_its_runs_are_pruned(project):
    project.write("a.eval.yaml", MODULE)
    project.write("site/a", "first\n")
    first = project.run(save="first.json").run["id"]
    project.write("site/a", "second\n")
    assert project.cli("regrade", first).code == 0
    second = project.run().run["id"]
    assert "3 runs in" in (told := project.cli("prune", "--older-than", 1).out) and "Removed 0 runs" in told
    assert f"{first}\nWould remove 2 runs and 1 workdir" in project.cli("prune", "--keep", 1, "--dry-run").out
    assert "Removed 2 runs and 1 workdir. Left: 1 run in" in project.cli("prune", "--keep", 1).out
    assert second in (left := project.cli("runs").out) and first not in left
    lost = project.cli("regrade", "first.json")
    assert lost.code == 1 and "started from another workdir" in lost.out


@pytest.mark.slow
def test_a_stored_sample_of_a_run_and_its_workdir_can_still_be_regraded(project):
    samples = SAMPLES / "workdir-run-1"
    shutil.copytree(samples / "workdirs", project.root / ".ai-eval" / "workdirs")
    project.write("a.eval.yaml", MODULE)
    project.write("site/a", "second\n")
    assert not list(find_alterations(Run.load(samples / "run.json")))
    assert project.cli("regrade", samples / "run.json").code == 0


@pytest.mark.slow
def test_an_interrupted_regrade_is_resumed_without_the_subject(project, server):
    module = "name: s\ncommand: [sh, -c, 'echo >> {here}/calls; cat']\ncases: [{input: a}, {input: b}]\n"
    project.write("a.eval.yaml", module + "evaluators: [{method: regex, value: .}]")
    source = project.run().run["id"]
    judge = {"method": "llm-judge", "rubric": "Good.", "model": "m", "endpoint": server.url}
    project.write("a.eval.yaml", module + f"evaluators: [{json.dumps(judge)}]")
    release = threading.Event()
    server.answer = lambda _: (len(server.requests) == 1 or release.wait(60)) and judgement(1)
    with project.start("regrade", source, "-c", 1) as process:
        wait_until(lambda: len(server.requests) == 2)
        process.send_signal(signal.SIGINT)
        process.communicate()
    release.set()
    assert f"ai-eval regrade {source} --resume" in project.cli("--resume").err
    assert project.cli("regrade", "latest", "--resume").code == 0
    assert (len(server.requests), (project.root / "calls").read_text()) == (3, "\n\n")

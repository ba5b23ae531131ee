"""Controls: known-good and known-bad work, as a test of the evaluators."""

import pytest
from support.agents import agent, folder, judgement, refusal, sh

from ai_eval import Case, Score, Suite, llm_judge, run, scorer
from ai_eval.evaluators import contains, file_contains, only_changed
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")


def controlled(*controls, evaluators=None):
    evaluators = evaluators or [
        contains("yes", key="agrees"),
        scorer("short", lambda output: len(output) < 9),
    ]
    named = [{"name": f"c{number}", **each} for number, each in enumerate(controls)]
    return Suite("s", [Case("q", id="q")], task=lambda _: 1 / 0, evaluators=evaluators, controls=named)


@pytest.mark.parametrize(
    ("control", "verdict", "words"),
    [
        ({"expect": "pass", "output": "yes"}, "pass", "`agrees` in `s`: was never seen to fail bad work"),
        ({"expect": "pass", "output": "yes, gladly"}, "fail", "AI eval: `short` failed good work in `s`"),
        ({"expect": "fail", "output": "no"}, "pass", "AI eval: passed\n"),
        ({"expect": "fail", "task": lambda _: "yes"}, "fail", "AI eval: `agrees` passed bad work in `s`"),
        ({"expect": "fail", "output": "no", "metrics": ["short"]}, "fail", "`short` passed bad work"),
        ({"expect": "fail", "command": ["false"]}, "error", "the command exited with 1"),
    ],
)
def test_an_evaluator_that_is_wrong_about_a_control_is_named(control, verdict, words):
    result = run(controlled(control), controls=True)
    assert (result.verdict, words in render_markdown(result)) == (verdict, True)


def test_a_skip_or_a_crash_of_an_evaluator_does_not_count_as_catching_bad_work():
    bad = {"expect": "fail", "output": "x"}
    assert run(controlled(bad, evaluators=[lambda: None]), controls=True).verdict == "fail"
    assert run(controlled(bad, evaluators=[lambda: 1 / 0]), controls=True).verdict == "error"
    misnamed = controlled({**bad, "metrics": ["other"]}, evaluators=[lambda: Score("key", 0)])
    assert "names 'other', which no evaluator gave" in render_markdown(run(misnamed, controls=True))


def test_controls_may_be_commands_or_files_and_see_the_cases_own_id():
    controls = [
        {"name": "good", "expect": "pass", "files": {"a": "new"}},
        {"name": "messy", "expect": "fail", "command": sh("echo new | tee a b"), "metrics": ["only_changed"]},
    ]
    checks = (
        file_contains("a", value="new"),
        only_changed(["a"]),
        lambda trial, index: (trial.id, index) == ("a", 0),
    )
    suite = agent("exit 9", *checks, workdir=folder({"a": "old"}), controls=controls)
    assert run(suite, controls=True).verdict == "pass"


@pytest.mark.slow
def test_labelled_outputs_give_a_judges_agreement_precision_and_recall(server):
    server.answer = lambda request: judgement("please" in request["messages"][-1]["content"])
    labelled = {"pass": ["please", "yes please", "thank you", "kindly"], "fail": ["please go away", "no"]}
    controls = [
        {"expect": expect, "output": text, "metrics": ["polite"]}
        for expect in labelled
        for text in labelled[expect]
    ]
    judge = llm_judge("polite", rubric="Polite.", model="m", endpoint=server.url, gate=False)
    result = run(controlled(*controls, evaluators=[judge, contains("x")]), controls=True)
    report = render_markdown(result)
    assert "agreement 50.0% (3 of 6), precision 66.7% (2 of 3), recall 50.0% (2 of 4)" in report
    assert "passed, but `polite` passed bad work and failed good work" in report


@pytest.mark.parametrize(
    ("control", "words"),
    [
        ({"expect": "fail"}, "does not say what its work is"),
        ({"expect": "bad", "output": ""}, "Choose from: pass, fail"),
        ({"expect": "fail", "output": "", "task": str}, "exclude each other"),
        ({"expect": "fail", "output": "", "metrics": ["agree"]}, "Did you mean 'agrees'"),
        ({"expect": "fail", "output": "", "cases": ["z"]}, "no case has the id 'z'"),
        ({"expect": "fail", "files": {"../a": ""}}, "not a path inside the workdir"),
    ],
)
def test_a_faulty_control_is_refused(control, words):
    assert words in refusal(controlled(control), controls=True)


def test_no_controls_is_no_pass_and_their_run_is_no_baseline():
    assert "none of these suites has `controls`" in refusal(agent("true"), controls=True)
    suite = controlled({"expect": "pass", "output": "yes"})
    assert "is a run of controls" in refusal(suite, baseline=run(suite, controls=True))


def test_check_covers_the_controls(project):
    module = "name: s\ncommand: [cat]\ncases: [{input: a, expected: a}]\ncontrols:\n"
    project.write("a.eval.yaml", module + "  - {name: x, expect: fail, task: 'absent:fn'}")
    assert "a.eval.yaml:5: the control can't be loaded" in project.cli("--check").err

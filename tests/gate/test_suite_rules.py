"""A suite's own `gate` table."""

import pytest

from ai_eval import Case, EvalError, Suite, run, scorer
from ai_eval.integrity.privacy import as_private
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")

STRICT = {"regression_rate": 0}


def suite_of(gate, broken=0, name="s"):
    cases = [Case(n, id=str(n)) for n in range(60)]
    evaluators = [scorer("g", lambda output: output)]
    return Suite(
        name, cases, task=lambda case: int(case >= broken), evaluators=evaluators, threshold=0, gate=gate
    )


def test_the_rules_hold_for_that_suite_alone():
    baseline = run([suite_of(STRICT), suite_of(True, name="other")], repeats=5)
    result = run([suite_of(STRICT, 1), suite_of(True, 1, "other")], baseline=baseline)
    assert [suite.comparison.too_many_broke for suite in result.suites] == [True, False]
    stored = result.to_dict()["suites"][0]
    assert (stored.get("gate", True), stored["rules"]) == (True, STRICT)


def test_a_suite_may_be_looser_than_the_project():
    loose = {"regression_rate": 0.5, "mean_drop": 0.5}
    result = run(suite_of(loose, 12), baseline=run(suite_of(loose), repeats=5))
    assert (result.verdict, result.edits) == ("pass", [])


@pytest.mark.parametrize(
    ("before", "after", "broken"),
    [
        (STRICT, {"regression_rate": 0.5}, 1),
        (STRICT, True, 1),
        (True, {"regression_rate": 1, "mean_drop": 1}, 9),
    ],
    ids=["raised", "removed", "added"],
)
def test_a_change_that_loosens_them_is_listed_and_judged_by_mains(before, after, broken):
    result = run(suite_of(after, broken), baseline=as_private(run(suite_of(before), repeats=5)))
    assert result.verdict == "fail"
    assert "`regression_rate` in `s` went from" in render_markdown(result)


def test_a_change_that_tightens_them_is_judged_by_its_own():
    result = run(suite_of(STRICT, 1), baseline=run(suite_of(True), repeats=5))
    assert (result.verdict, result.edits) == ("fail", [])


def test_an_empty_table_gates():
    assert run(suite_of({}, 30), baseline=run(suite_of({}), repeats=5)).verdict == "fail"


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ({"regresion_rate": 0}, "Did you mean 'regression_rate'?"),
        ({"max_errors": 1}, "unknown key 'max_errors'"),
        ({"mean_drop": 5}, "For 5%, write 0.05"),
        ({"mean_drop": float("nan")}, "mean_drop"),
        ({"slice_by": "tags"}, "must be a list"),
        ({"slice_by": ["language"]}, "Write it like"),
        ("no", "must be true or false or a mapping"),
    ],
)
def test_a_wrong_table_is_refused(gate, message):
    with pytest.raises(EvalError) as raised:
        run(suite_of(gate))
    assert message in str(raised.value)


@pytest.mark.slow
def test_a_data_module_has_them_too(project):
    project.write("app.py", "def echo(text):\n    return text\n")
    module = "name: s\ntask: app:echo\ngate: {{critical_tags: [{}], critical_repeats: 9}}\ncases:\n"
    module += "  - {{input: a, expected: a, tags: [safety]}}\n"
    project.write("s.eval.yaml", module.format("safety"))
    assert len(project.run("--all", "--repeats", "5").trials) == 9
    project.write("s.eval.yaml", module.format("safe"))
    assert "s.eval.yaml:3: `critical_tags` in `gate` has 'safe'" in project.cli("--check").err

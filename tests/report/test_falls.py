"""A report names the cases that carry a fall, never understates it, and tells one cause once."""

import json
import re
from pathlib import Path

import pytest
from support.exports import render_html

from ai_eval import Case, Suite, run, scorer
from ai_eval.github.annotations import annotations_for
from ai_eval.github.artifacts import ArtifactContents, JobRecord
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")


def suite_of(grade, cases=30, name="s"):
    listed = [Case(number, id=f"c{number}") for number in range(cases)]
    evaluators = [scorer("g", lambda output: output)]
    return Suite(
        name, listed, task=lambda n, trial: grade(n, trial.attempt), evaluators=evaluators, threshold=0
    )


def compared(grade, **options):
    return run(suite_of(grade, **options), baseline=run(suite_of(lambda *_: 1, **options), repeats=5))


def annotations(result):
    return [found.message for found in annotations_for(ArtifactContents(result, JobRecord()), Path(), Path())]


def partly_broken(number, attempt):
    """Ten cases are right only in their second trial, or only wrong in their first."""
    return int(number > 9 or (attempt == 2 if number % 2 else attempt > 1))


@pytest.mark.slow
def test_the_cases_that_carry_a_fall_come_first_open_and_worst_first():
    result = compared(partly_broken)
    (suite,) = result.suites
    carrying = suite.comparison.fall_carried_by["g"]
    assert (result.verdict, suite.regressed) == ("fail", [])
    assert set(carrying) == {f"c{number}" for number in range(10)}

    report = render_markdown(result)
    assert re.match(r"### ❌ AI eval: `g` fell from 100% to 66\.7% in `s`\n", report)
    assert len(re.findall(r"<details open><summary>❌ <code>s</code> · c\d: 5 of 5", report)) == 3
    assert "**10 cases fell, and brought the mean down**" in report
    assert "(noise)" not in report
    shares = [
        int(right) / int(of) for right, of in re.findall(r"^- c\d: .*, (\d+) of (\d+) here", report, re.M)
    ]
    assert (len(shares), shares) == (10, sorted(shares))
    assert [message.split()[2] for message in annotations(result)] == re.findall(r"^- (c\d):", report, re.M)

    page = render_html(result)
    cases = json.loads(re.search(r'type="application/json"[^>]*>(.*?)</script>', page, re.S)[1])["cases"]
    assert {case["id"] for case in cases[:10] if case["result"] == "fail"} == set(carrying)


def test_no_case_is_noise_in_a_suite_that_broke():
    result = compared(lambda number, attempt: int(number > 2 or (number == 0 and attempt > 1)))
    assert {found.case: found.status for found in result.suites[0].findings}["c0"] == "worse"


@pytest.mark.parametrize("cases", [2, 6])
def test_the_headline_gives_the_whole_fall(cases):
    report = render_markdown(compared(lambda *_: 0, cases=cases))
    cause = f"{cases} cases got worse in `s` (1 confirmed, enough to decide)"
    assert report.startswith(f"### ❌ AI eval: `g` fell from 100% to 0%: {cause}")


def test_the_headline_names_the_suite_that_fell_furthest():
    def suites(broken):
        return [
            suite_of(lambda n, _, k=k: int(n >= k), name=name) for name, k in zip("abc", broken, strict=True)
        ]

    result = run(suites([3, 4, 30]), baseline=run(suites([0, 0, 0]), repeats=5))
    assert render_markdown(result).startswith(
        "### ❌ AI eval: `g` fell from 100% to 0%: 30 cases got worse in `c` (2 confirmed, enough to decide)"
    )


def test_one_cause_is_told_once_across_suites():
    def suites(grade):
        return [suite_of(grade, name=name) for name in "ab"]

    crashing = suites(lambda number, _: {}[f"request-{number}"])
    result = run(crashing, baseline=run(suites(lambda *_: 1)))
    report = render_markdown(result)
    assert (report.count("**Error**"), "60 cases in 2 suites" in report, "c29" in report) == (1, True, False)
    assert annotations(result) == ["a: case c0 errored (subject_error), and so did 59 more cases"]


def test_an_error_that_suites_share_names_the_suite_of_each_case():
    suites = [Suite(name, [Case("boom", "a")], task=lambda _: 1 / 0) for name in ("one", "two")]
    assert "one: boom\ntwo: boom" in render_markdown(run(suites))


def test_a_traceback_has_paths_relative_to_the_project_and_no_carets(project):
    project.write("app/tiers.py", "def tier(user):\n    return user['plan']['tier'] + 1")
    project.module(
        """
        from app.tiers import tier
        suite = Suite('s', [Case('a', 'a')], task=lambda _: os.chdir('app') or tier({'plan': {}}))
        """
    )
    result = project.run()
    assert 'File "app/tiers.py", line 2, in tier' in result.markdown
    assert (str(project.root) in result.markdown, "^^" in result.markdown) == (False, False)

"""Nothing leaves the comparison unnoticed: skips, crashes, renames and errors that main has too."""

import itertools
import uuid

import pytest

from ai_eval import Case, Score, Suite, chat, regrade, run, scorer
from ai_eval.core.run import decode_run, encode_run
from ai_eval.integrity.privacy import as_private
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")


def suite_of(script=None, cases=100, name_of=str, evaluator=None):
    """`script` gives a case its grades by attempt; the last one repeats. An exception is raised."""

    def task(number, trial):
        grades = (script or {}).get(number, [1])
        grade = grades[min(trial.attempt, len(grades)) - 1]
        if isinstance(grade, Exception):
            raise grade
        return grade

    numbers = range(cases) if isinstance(cases, int) else cases
    listed = [Case(number, id=name_of(number)) for number in numbers]
    evaluators = [scorer("g", evaluator or (lambda output: output))]
    return Suite("s", listed, task=task, evaluators=evaluators, threshold=0)


def main_of(*arguments, **options):
    return run(suite_of(*arguments, **options), repeats=5)


def first_line(result):
    return render_markdown(result).splitlines()[0]


def stored_privately(result):
    return decode_run(encode_run(as_private(result)), "the private run")


CRASH = KeyError("tier")


@pytest.mark.slow
def test_newly_skipped_cases_are_broken():
    result = run(suite_of({n: [None] for n in range(50)}), baseline=main_of())
    assert (result.verdict, len(result.suites[0].regressed)) == ("fail", 6)
    assert "; 50 newly skipped)" in first_line(result)
    assert "5 of 5 on the baseline, 0 of 12 here (skipped)" in render_markdown(result)


@pytest.mark.slow
def test_an_evaluator_that_is_edited_to_skip_does_not_hide_the_cases_by_skipping_mains_too():
    edited = suite_of(evaluator=lambda input, output: None if input < 50 else output)
    result = run(edited, baseline=main_of())
    assert (result.verdict, result.suites[0].comparison.regraded) == ("fail", ["g"])
    assert len(result.suites[0].comparison.skipped) == 50


def test_skipping_a_case_that_failed_on_main_breaks_nothing_and_is_told():
    result = run(suite_of({0: [None]}), baseline=main_of({0: [0]}))
    assert first_line(result).endswith("passed, but 1 case could not be compared (no longer scored)")


@pytest.mark.slow
def test_cases_that_now_always_crash_within_max_errors_are_broken(project):
    project.write("ai-eval.toml", "[gate]\nmax_errors = 25")
    result = run(suite_of({n: [CRASH] for n in range(19)}), baseline=main_of())
    assert (result.verdict, result.errors, len(result.suites[0].regressed)) == ("fail", 19, 6)
    assert render_markdown(result).count("**Error**") == 1


@pytest.mark.slow
@pytest.mark.parametrize("mishap", [CRASH, None])
def test_one_chance_error_or_skip_is_no_break(project, mishap):
    project.write("ai-eval.toml", "[gate]\nmax_errors = 1\nregression_rate = 0")
    result = run(suite_of({0: [mishap, 1]}), baseline=main_of())
    assert (result.verdict, result.suites[0].findings, len(result.suites[0].trials)) == ("pass", [], 101)


def test_a_case_that_now_crashes_or_is_wrong_by_turns_is_broken(project):
    project.write("ai-eval.toml", "[gate]\nmax_errors = 1\nregression_rate = 0")
    result = run(suite_of({0: [CRASH, CRASH, 0] * 10}), baseline=main_of())
    assert (result.verdict, result.suites[0].regressed) == ("fail", ["0"])


@pytest.mark.slow
@pytest.mark.parametrize("store", [lambda result: result, stored_privately], ids=["open", "private"])
def test_renamed_cases_are_compared(store):
    renamed = suite_of({n: [0] for n in range(19)}, name_of=lambda n: f"new-{n}" if n < 19 else str(n))
    result = run(renamed, baseline=store(main_of()))
    comparison = result.suites[0].comparison
    assert (result.verdict, comparison.compared, comparison.gone, result.edits) == ("fail", 100, [], [])
    assert comparison.renamed == {f"new-{n}": str(n) for n in range(19)}


def test_ids_that_are_row_numbers_survive_a_deleted_row():
    shifted = suite_of({9: [0]}, cases=range(1, 10), name_of=lambda n: str(n - 1))
    result = run(shifted, baseline=main_of(cases=10))
    (suite,) = result.suites
    assert (suite.regressed, suite.comparison.gone, suite.comparison.changed) == (["8"], ["0 (old)"], [])
    assert [edit.kind for edit in result.edits] == ["cases_removed"]


def test_an_ambiguous_rename_is_not_guessed_and_is_told():
    def twins(*ids):
        cases = [Case("twin", "twin", id=id) for id in ids] + [Case(c, c) for c in "xyz"]
        return Suite("s", cases, task=str)

    result = run(twins("c", "d"), baseline=run(twins("a", "b")))
    assert (result.suites[0].comparison.renamed, result.suites[0].comparison.gone) == ({}, ["a", "b"])
    assert "2 cases could not be compared (gone)" in first_line(result)


@pytest.mark.slow
def test_renamed_cases_are_regraded_on_the_baseline():
    edited = suite_of(name_of=lambda n: f"new-{n}", evaluator=lambda output: output / 2)
    change = run(edited, baseline=main_of()).suites[0].metrics[0].change
    assert (change.compared, change.before, change.after) == (100, 0.5, 0.5)


def test_a_regrade_finds_the_outputs_of_renamed_cases():
    result = regrade(run(suite_of({1: [0]}, cases=2)), suite_of(cases=2, name_of=lambda n: f"new-{n}"))
    assert [(trial.case, trial.output) for trial in result.suites[0].trials] == [("new-0", 1), ("new-1", 0)]


@pytest.mark.slow
def test_renamed_cases_reuse_the_baselines_replies(server):
    def named(prefix):
        return Suite("s", [Case(c, c, id=prefix + c) for c in "ab"], task=chat("m", endpoint=server.url))

    baseline = run(named("old-"), repeats=2)
    result = run(named("new-"), baseline=baseline, reuse=True)
    assert (len(server.requests), result.suites[0].replayed) == (4, {"new-a": 2, "new-b": 2})


@pytest.mark.slow
def test_the_headline_counts_the_cases_that_errored_on_main():
    result = run(suite_of(cases=30), baseline=main_of({n: [CRASH] for n in range(10)}, cases=30))
    assert first_line(result).endswith("passed, but 10 cases could not be compared (errored on the baseline)")


def error_with_ids(checkout):
    return OSError(
        f"request {uuid.uuid4()} of {object()} failed after 1.{len(checkout)}s: /{checkout}/app/a.txt"
    )


@pytest.mark.slow
@pytest.mark.parametrize("store", [lambda result: result, stored_privately], ids=["open", "private"])
def test_an_error_that_main_has_in_the_same_way_blocks_nobody(store):
    baseline = store(main_of({0: [error_with_ids("main")]}, cases=10))
    result = run(suite_of({0: [error_with_ids("pull/request")]}, cases=10), baseline=baseline)
    assert (result.verdict, result.errors, result.suites[0].metrics[0].mean) == ("pass", 0, 0.9)
    assert "1 case already failing on the baseline" in render_markdown(result)
    assert run(suite_of({0: [CRASH]}, cases=10), baseline=baseline).verdict == "error"
    assert run(suite_of({1: [error_with_ids("main")]}, cases=10), baseline=baseline).verdict == "error"


def test_another_status_or_key_is_another_error():
    errors = [OSError("HTTP 400"), OSError("HTTP 413"), KeyError("a"), KeyError("b")]
    for before, after in itertools.pairwise(errors):
        assert run(suite_of({0: [after]}, cases=3), baseline=main_of({0: [before]}, cases=3)).errors == 1


def test_a_private_run_keeps_no_text_of_an_error():
    assert b"tier" not in encode_run(as_private(main_of({0: [CRASH]}, cases=3)))


def test_an_error_that_main_had_once_and_that_now_always_happens_is_a_break():
    result = run(suite_of({0: [CRASH]}, cases=10), baseline=main_of({0: [CRASH, 1]}, cases=10))
    assert (result.verdict, result.errors, result.suites[0].regressed) == ("fail", 0, ["0"])


@pytest.mark.slow
def test_a_run_that_is_mostly_errors_is_never_a_pass(project):
    crashing = {n: [CRASH] for n in range(6)}
    result = run(suite_of(crashing, cases=10), baseline=main_of(crashing, cases=10))
    assert (result.verdict, result.errors) == ("error", 0)
    assert first_line(result).endswith("most trials errored, in `s`")
    project.write("ai-eval.toml", "[gate]\nmax_errors = 100")
    assert run(suite_of(crashing, cases=10)).verdict == "error"


@pytest.mark.slow
def test_a_case_that_a_rare_error_now_breaks_is_not_called_already_failing():
    result = run(suite_of({0: [CRASH]}), baseline=main_of({0: [CRASH, 1]}))
    assert result.suites[0].regressed == ["0"]
    assert "already failing" not in render_markdown(result)


@pytest.mark.slow
def test_an_error_is_told_once_with_paths_from_the_projects_root(project):
    missing = FileNotFoundError(f"no {project.root}/data/a.txt or {project.root}/b.txt")
    result = run(suite_of({0: [missing]}))
    assert render_markdown(result).count("no ./data/a.txt or ./b.txt") == 1
    # The first release stored such paths whole.
    baseline = main_of({0: [FileNotFoundError("no /home/ci/shop/data/a.txt or /home/ci/shop/b.txt")]})
    assert run(suite_of({0: [missing]}), baseline=baseline).suites[0].comparison.old_errors == ["0"]


def test_a_metric_that_skips_most_trials_on_both_sides_loses_no_comparison():
    now_and_then = {number: [None] * (number % 5) + [1, None] for number in range(20)}
    baseline = main_of(now_and_then, cases=20)
    result = run(suite_of(now_and_then, cases=20), baseline=baseline)
    assert (result.verdict, result.suites[0].comparison.skipped) == ("pass", [])
    mostly_never = now_and_then | {number: [None] for number in range(5, 20)}
    assert "comparison is lost" in first_line(run(suite_of(mostly_never, cases=20), baseline=baseline))


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_rare_metric_that_one_round_misses_is_neither_unscored_nor_gone(is_declared):
    def always_and_rarely(output):
        return [Score("always", 1), *([Score("rare", 1)] if output else [])]

    def suite(grades):
        made = suite_of({0: grades}, cases=1)
        made.evaluators = made.evaluators if is_declared else [always_and_rarely]
        return made

    baseline = run(suite([None, 1, None]), repeats=5)
    assert run(suite([None, None, 1, None]), baseline=baseline).verdict == "pass"
    assert run(suite([None]), baseline=baseline).verdict == ("error" if is_declared else "fail")

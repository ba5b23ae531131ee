"""An edit to the evals must not be able to hide a worse subject."""

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser

from ai_eval import Case, EvalError, Suite, command, regrade, run
from ai_eval.evaluators import changes_nothing, contains, file_contains
from ai_eval.evaluators import command as checker

pytestmark = pytest.mark.usefixtures("library")
CASES = [Case("a", id="a"), Case("b", id="b")]


def writing(text, evaluators, **options):
    return Suite(
        "s",
        CASES,
        task=command(["sh", "-c", f"echo {text} > src.txt"]),
        evaluators=evaluators,
        threshold=0,
        **options,
    )


@pytest.mark.slow
def test_a_changed_checker_still_gets_what_an_earlier_one_builds():
    def checkers(flag):
        return [
            checker(["cp", "src.txt", "built.txt"], key="build"),
            checker(["sh", "-c", f"grep -s {flag} ok built.txt || false"], key="tests"),
        ]

    result = run(writing("bad", checkers("-qi")), baseline=run(writing("ok", checkers("-q")), repeats=5))
    assert (result.verdict, result.suites[0].metrics[1].change.before) == ("fail", 1)


@pytest.mark.slow
def test_an_archived_workdir_keeps_what_is_ignored(project):
    project.write("start/a.txt", "a")
    module = "name: s\ncommand: ['true']\nworkdir: {path: start, ignore: ['*.log']}\ncases: [{input: a}]\n"
    project.write(
        "a.eval.yaml", module + "evaluators: [{method: changes_nothing, command: [touch, fmt.log]}]"
    )
    assert project.run().code == 0
    project.write("start/b.txt", "b")
    assert project.cli("regrade", "latest").code == 0


def test_a_regrade_that_leaves_most_cases_out_is_no_pass():
    def suite(*inputs):
        return Suite("s", [Case(each, "yes", id=n) for n, each in enumerate(inputs)], task=str)

    assert regrade(run(suite("yes", "a", "b")), suite("yes", "A", "B")).verdict == "fail"


def test_a_parsed_string_from_a_chain_can_be_regraded():
    def suite(word):
        return Suite(
            "s",
            CASES,
            runnable=FakeListChatModel(responses=["Lima"]) | StrOutputParser(),
            evaluators=[contains(word)],
        )

    assert run(suite("Lim"), baseline=run(suite("Lima"))).verdict == "pass"


@pytest.mark.parametrize(
    "evaluator", [file_contains("{flie}", value="x", negate=True), changes_nothing(["grep", "{expected}"])]
)
def test_a_placeholder_that_nothing_fills_is_refused(evaluator):
    with pytest.raises(EvalError, match=r"\{(flie|expected)\}"):
        run(writing("ok", [evaluator]))


def test_a_grade_on_standard_error_is_no_pass():
    assert run(writing("ok", [checker(["sh", "-c", """echo '{"grade": 0.1}' >&2"""])])).verdict == "error"


def test_an_edit_to_metadata_is_told():
    def suite(allowed):
        return Suite("s", [Case("a", "a", metadata={"allowed": allowed})], task=str)

    assert [edit.kind for edit in run(suite("*"), baseline=run(suite("a.txt"))).edits] == ["metadata_changed"]

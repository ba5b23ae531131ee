"""What the comment, the summary and the annotations tell a reviewer."""

import re

import pytest
from support import as_github_renders
from support.github.job import MODULE, program, project, run_job, run_pull
from support.github.world import git

pytestmark = pytest.mark.slow

SUITE = """
from ai_eval import Case, Suite, scorer

def is_loud(output):
    return output.isupper()

suite = Suite(
    name="shout",
    task=lambda word: word.upper(),
    dataset=[Case(id=word, input=word, expected=word.upper()) for word in ["a", "b", "c", "d", "e", "f"]],
    evaluators=[
        scorer("right", lambda output, expected: output == expected.strip(), threshold=0.9),
        scorer("loud", is_loud),
        scorer("brief", lambda output: len(output) < 9),
    ],
)
"""
LONG_FAILURES = """
from ai_eval import Case, Suite
import doubler

suite = Suite(
    name="big",
    task=lambda n: "right" if doubler.FINE else f"{n} " + "größer " * 150,
    dataset=[Case(id=f"n{n}", input=n, expected="right") for n in range(2000)],
)
"""


def as_read(markdown):
    return re.sub("<[^>]+>", "", as_github_renders(markdown))


def test_the_comment_lists_every_change_to_the_evals(world):
    world.commit(project() | {"shout.eval.py": SUITE})
    run_job(world, world.on_branch())
    edited = SUITE
    for old, new in {
        "threshold=0.9": "threshold=0.8",
        ', "f"]': "]",
        "expected=word.upper()": 'expected=word.upper() + " " * (word == "a")',
        "output.isupper()": "True",
        '        scorer("brief", lambda output: len(output) < 9),\n': "",
    }.items():
        edited = edited.replace(old, new)
    world.commit({"shout.eval.py": edited, "ai-eval.toml": "[gate]\nmax_errors = 3"}, "edits")
    git(world.origin, "rm", MODULE)
    job = run_job(world, world.on_pull(world.open_pull(branch="edits")))
    assert job.result == (1, "fail")
    changes = as_read(world.comments(1)[0]).partition("This PR changes the evals:")[2]
    for told in (
        "the threshold of right in shout went from 90% to 80%",
        "max_errors went from 0 to 3",
        "the suite doubling was removed",
        "1 case removed from shout (f)",
        "the metric brief was removed from shout",
        "1 expected value changed in shout (a)",
        "the evaluator of loud in shout changed",
    ):
        assert told in changes


def test_reformatting_is_no_change(world):
    world.commit({"shout.eval.py": SUITE})
    run_job(world, world.on_branch())
    tidied = SUITE.replace(
        "return output.isupper()", "# Capitals.\n    return (\n        output.isupper()\n    )"
    )
    job, comment = run_pull(world, {"shout.eval.py": "\n\n" + tidied.replace('"', "'")})
    assert job.result == (0, "pass")
    assert "| This PR |" in comment and "change" not in comment.replace("| Change |", "")


def test_2000_long_failures_fit_the_comment_and_the_summary(world):
    config = "[report]\nmax_dumps = 2000\n[gate]\nbaseline_repeats = 1"
    world.commit({"big.eval.py": LONG_FAILURES, "doubler.py": "FINE = True", "ai-eval.toml": config})
    run_job(world, world.on_branch())
    number = world.open_pull({"doubler.py": "FINE = False"})
    job = run_job(world, world.on_pull(number))
    assert job.result == (1, "fail")
    [comment] = world.comments(number)
    assert 30_000 < len(comment.encode()) < 65_000 < len(job.summary.encode()) < 1024**2
    for markdown in (comment, job.summary):
        assert as_github_renders(markdown).count("<details") == as_github_renders(markdown).count(
            "</details>"
        )
        assert "❌ AI eval" in markdown and "| ❌ |" in markdown and "did not fit" in markdown
    assert "[the job summary]" in comment and "[the job summary]" not in job.summary
    assert len(job.commands) == 10


def test_the_comment_sends_nobody_to_a_summary_that_has_no_more(world):
    job, comment = run_pull(world, project() | program(*range(12)))
    assert job.report in comment
    assert "more dumps. See [the artifact]" in comment


def test_an_annotation_points_into_the_dataset_of_a_project_in_a_subfolder(world):
    dataset = "id,input,expected\none,Double 1,It is 2.\ntwo,Double 2,It is 4.\n"
    module = "name: doubling\ntask: doubler:answer\nthreshold: 0.5\ndataset: cases.csv\n"
    world.commit(project("app/") | {f"app/{MODULE}": module, "app/evals/cases.csv": dataset})
    run_job(world, world.on_branch(), working_directory="app")
    job, _ = run_pull(world, {"app/doubler.py": program(2)["doubler.py"]}, working_directory="app")
    assert job.commands[0].startswith("::error file=app/evals/cases.csv,line=3,")

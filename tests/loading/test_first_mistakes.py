"""Mistakes of the first hour, each of which gets the advice that mends it."""

import pytest

MODULE = "name: s\ntask: builtins:str\ncases: [{input: a, expected: a}]\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "fix"),
    [
        (MODULE.replace("input: a", "input: Hello, and thanks"), "put that text in quotes"),
        (MODULE + "evaluators: [{method: contains, value: yes, please}]", "put that text in quotes"),
        (MODULE + "treshold:", "Did you mean 'threshold'?"),
        (MODULE + "columns: {Message: input}", "the other way round: `input: Message`"),
        (MODULE.replace("builtins:str", "app.py:answer"), "Write 'app:answer'."),
    ],
    ids=["comma", "comma before one word", "typo with no value", "columns", "file name"],
)
def test_in_a_module(project, module, fix):
    project.write("app.py", "answer = str")
    project.write("s.eval.yaml", module)
    result = project.cli("--check")
    assert result.code == 2
    assert fix in result.err


def test_a_setting_added_below_a_table(project):
    project.write("ai-eval.toml", "[gate]\nrecheck = true\ntimeout = 60\n")
    assert "unknown key 'timeout' in `gate`. It belongs at the top level" in project.cli("--check").err


def test_a_branch_given_as_the_baseline(project):
    project.write("s.eval.yaml", MODULE)
    assert "use --against" in project.cli("--all", "--baseline", "main").err

"""A file name that lacks only the `.eval` of a module's."""

import pytest


@pytest.mark.parametrize(
    ("file", "fix"),
    [
        ("s.yaml", "rename the file to 's.eval.yaml'"),
        ("evals/s.eval.yaml", "Did you mean 'evals/s.eval.yaml'?"),
    ],
)
def test_the_message_gives_the_modules_name(project, file, fix):
    project.write(file, "name: s")
    project.write("other.eval.yaml", "name: other")
    result = project.cli("s.yaml")
    assert result.code == 2
    assert fix in result.err


def test_so_it_does_in_a_project_with_no_module(project):
    project.write("s.yaml", "name: s")
    assert "s.eval.yaml" in project.cli("s.yaml").err


def test_the_code_under_test_is_not_to_be_renamed(project):
    project.write("app.py", "")
    project.write("app.eval.yaml", "name: app")
    assert "Did you mean 'app.eval.yaml'?" in project.cli("app.py").err

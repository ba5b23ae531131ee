"""The config's `env_file`."""

import json
import os

import pytest

import ai_eval
from ai_eval import Case, EvalError, Suite


@pytest.fixture
def seen(library, project):
    """Writes the file, and returns what a subject sees of these variables."""
    project.write("ai-eval.toml", 'env_file = ".env"')

    def seen(content, *names):
        if content is not None:
            project.write(".env", content)
        suite = Suite("s", [Case(1)], task=lambda _: list(map(os.environ.get, names)), gate=False)
        return ai_eval.run(suite).suites[0].trials[0].output

    return seen


def test_the_real_environment_wins_and_is_left_as_it_was(seen, monkeypatch):
    monkeypatch.setenv("APP_HOST", "real")
    content = b'\xef\xbb\xbfAPP_MODE = fast # why\r\n\r\nexport APP_HOST=file\r\nAPP_URL="${APP_HOST}/v1"\r\nBARE\r\n'
    assert seen(content, "APP_MODE", "APP_HOST", "APP_URL", "BARE") == ["fast", "real", "real/v1", None]
    assert ("APP_MODE" in os.environ, os.environ["APP_HOST"]) == (False, "real")


def test_a_missing_file_is_fine(seen):
    assert seen(None, "APP_MODE") == [None]


def test_a_line_that_sets_nothing_is_refused_without_being_quoted(seen):
    with pytest.raises(EvalError, match=r"\.env:3") as error:
        seen('A=1\n\nAPP_KEY="hunter2-hunter2\n')
    assert "hunter2" not in str(error.value)


@pytest.mark.slow
def test_modules_see_it_as_they_load_and_its_secrets_are_masked(project):
    project.write("ai-eval.toml", 'env_file = "keys.env"')
    project.write("keys.env", "APP_KEY=hunter2-hunter2\nOLD_KEY=hunter3-hunter3\n")
    project.module("""
        key = os.environ["APP_KEY"]
        if "CRASH" in os.environ:
            raise ValueError(key)
        suite = Suite("s", [Case(1, "ok")], task=lambda _: print(key) or open("keys.env").read())
    """)
    result = project.run("-s", env={"OLD_KEY": "from-the-shell"})
    assert result.trials[0]["output"] == "APP_KEY=***\nOLD_KEY=***\n"
    assert "hunter" not in result.out + result.markdown + json.dumps(result.run)
    assert "ValueError: ***" in project.run(env={"CRASH": "1"}).err

"""The config's `env_file`, where the base commit runs too."""

import pytest
from support.drift import app, files

pytestmark = pytest.mark.slow
CONFIG = 'env_file = "{}"\n[gate]\nconfirm_on_base = true\n'
APP = app("ask(os.environ['PREFIX'] + question)")


def test_a_harmful_edit_of_a_tracked_file_does_not_reach_the_base_as_drift(repository):
    repository.start_with(files(**{"ai-eval.toml": CONFIG.format("vars"), "vars": "PREFIX=", "app.py": APP}))
    repository.write({"vars": "PREFIX='bad '"})
    result = repository.check()
    assert (result.code, bool(result.suite["regressed"]), "drifted" in result.suite) == (1, True, False)


def test_against_shares_an_ignored_file(repository):
    repository.commit(files(**{"ai-eval.toml": CONFIG.format("ignored/keys"), "app.py": APP}))
    repository.write({"ignored/keys": "PREFIX="})
    result = repository.run("--against", "main")
    assert (result.code, result.suite["comparison"]["compared"]) == (0, 12)

import json

import pytest

from ai_eval.snapshots import assert_snapshot

MODULE = """
from ai_eval.evaluators import snapshot
cases = [Case(c, id=c) for c in os.environ.get("CASES", "abcdefghij")]
def task(c):
    return eval(os.environ.get("OUT", "'The quick brown fox'")) if c == "a" else c
suite = Suite("s", cases, task=task, evaluators=[snapshot({})])
"""


@pytest.mark.parametrize(
    ("options", "passes", "fails"),
    [
        ("", "'The quick brown fox'", "'The quick brown fox '"),
        ("'normalized'", "' the QUICK  brown fox'", "'The quick brown fix'"),
        ("'similar', min=0.9", "'The quick brown fix'", "'The quick green fix'"),
    ],
)
@pytest.mark.slow
def test_each_way_of_matching(project, options, passes, fails):
    project.module(MODULE.format(options))
    assert project.run("--update-snapshots", "--repeats", 2).code == 0
    assert project.run(env={"OUT": passes}).code == 0
    assert project.run(env={"OUT": fails}).run["verdict"] == "fail"


@pytest.mark.slow
def test_a_missing_snapshot_is_an_error_and_is_not_written(project):
    project.module(MODULE.format(""))
    assert project.run().run["verdict"] == "error"
    assert not (project.root / "a.snapshots.json").exists()
    project.run("--update-snapshots")
    result = project.run(env={"CASES": "abcdefghijk", "CI": "true"})
    assert (result.code, "--update-snapshots" in result.out) == (1, True)


@pytest.mark.slow
def test_updating_keeps_unselected_cases_drops_removed_ones_and_shows_in_the_comment(project):
    project.module(MODULE.format(""))
    project.run("--update-snapshots", env={"CASES": "abcd"})
    project.run(env={"CASES": "abcd"}, save="main.json")
    env = {"CASES": "abc", "OUT": "{'n': 1}"}
    project.run("--update-snapshots", "--case", "a", env=env)
    written = json.loads((project.root / "a.snapshots.json").read_text())
    assert written == {"format": 1, "snapshots": {"s": {"a": {"n": 1}, "b": "b", "c": "c"}}}
    assert "1 expected value changed" in project.run("--baseline", "main.json", env=env).markdown
    assert project.run(env={**env, "OUT": "{'n': True}"}).code == 1


def test_a_damaged_file_is_refused_and_kept(project):
    project.module(MODULE.format(""))
    file = project.write("a.snapshots.json", "<<<<<<< HEAD")
    result = project.run("--update-snapshots")
    assert (result.code, "a.snapshots.json: it is not" in result.err, file.read_text()) == (
        2,
        True,
        "<<<<<<< HEAD",
    )


def test_the_helper_for_tests(tmp_path, monkeypatch):
    path = tmp_path / "s.json"
    with pytest.raises(AssertionError, match="no snapshot 'greeting'"):
        assert_snapshot("greeting", "Hello there", path=path)
    monkeypatch.setenv("EVAL_UPDATE_SNAPSHOTS", "1")
    assert_snapshot("greeting", "Hello there", path=path)
    monkeypatch.delenv("EVAL_UPDATE_SNAPSHOTS")
    assert_snapshot("greeting", "hello  there", path=path, match="normalized")
    with pytest.raises(AssertionError, match='expected "Hello there", got "hello there"'):
        assert_snapshot("greeting", "hello there", path=path)

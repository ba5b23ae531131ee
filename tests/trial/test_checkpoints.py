"""Steps that keep the workdir's files."""

import pytest
from support.agents import agent, only_trial

from ai_eval import Case, Suite, run, scorer
from ai_eval.evaluators import command

pytestmark = pytest.mark.usefixtures("library")

MODULE = """
from ai_eval import Case, Suite
from ai_eval.evaluators import command, file_contains

def edit(input, workdir, trial):
    trial.step("thinking")
    (workdir / "old.txt").unlink()
    for word in ("cold", "hot", "tepid"):
        (workdir / "tea.txt").write_text(word)
        trial.step(files=True)
    return "done"

evaluators = [
    command(["sh", "-c", "grep WORD tea.txt && touch built"], key="checked", each_step=True),
    file_contains("tea.txt", value="tepid", each_step=True),
    command(["test", "!", "-e", "built"], key="untouched"),
]
cases = [Case("x", id="../x", files={"own.txt": "own"})]
suite = Suite("s", cases, task=edit, workdir="site", evaluators=evaluators)
"""


@pytest.mark.slow
def test_checkpoints_are_graded_regraded_and_exported(project):
    project.write("site/old.txt", "old")
    project.write("site/kept.txt", "kept")
    project.write("s.eval.py", MODULE.replace("WORD", "hot"))
    checked, contained, untouched = project.run().run["suites"][0]["trials"][0]["scores"]
    assert (checked["steps"], checked["grade"]) == ([None, 0, 1, 0], 0)
    assert (contained["steps"], untouched["grade"]) == ([None, 0, 0, 1], 1)

    project.write("s.eval.py", MODULE.replace("WORD", "cold"))
    project.cli("regrade", "latest")
    export = ("export", "latest", "--best-files", "best")
    assert "--metric: checked, file_contains" in project.cli(*export).err
    assert project.cli(*export, "--metric", "checked").code == 0
    (written,) = (project.root / "best/s").iterdir()
    files = {file.name: file.read_text() for file in written.iterdir()}
    assert files == {"kept.txt": "kept", "own.txt": "own", "tea.txt": "cold"}
    assert "not an empty folder" in project.cli(*export, "--metric", "checked").err


@pytest.mark.parametrize(
    ("files", "error"), [("true", "a folder's path"), ('"../work"', "in $TMPDIR"), ('"none"', "not a folder")]
)
def test_a_command_must_name_a_copy(files, error):
    script = f"""echo '{{"files": {files}}}' > "$EVAL_STEPS_FILE" """
    assert error in only_trial(run(agent(script, command(["true"])))).error


def edited(contents, **options):
    def task(input, workdir, trial):
        for content in contents:
            (workdir / "a").write_text(content)
            trial.step(files=True)
        (workdir / "a").write_text("end")
        return "done"

    size = scorer("size", lambda workdir: (workdir / "a").stat().st_size > 3, each_step=True)
    return only_trial(run(Suite("s", [Case("x")], task=task, evaluators=[size], **options)))


@pytest.mark.slow
def test_limits_and_secrets(monkeypatch):
    assert "200 checkpoints" in edited(["a"] * 201).error
    large = edited(["a" * (16 * 1024**2 + 1)])
    assert (large.scores[0].steps, large.loss, large.blobs) == ((1,), "large", {})
    monkeypatch.setenv("SOME_API_KEY", "hush-0123456789abcdef")
    secret = edited(["hush-0123456789abcdef"])
    assert (secret.loss, secret.blobs) == ("masked", {})
    assert len(edited(["same"] * 3).blobs) == 2

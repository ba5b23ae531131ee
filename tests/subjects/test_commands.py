"""A command as the subject, and the workdir that it gets."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support.agents import agent, checker, folder, grades, judgement, only_trial, refusal, sh

from ai_eval import Case, Run, Suite, command, llm_judge, run
from ai_eval.evaluators import file_contains, only_changed
from ai_eval.integrity.privacy import as_private
from ai_eval.integrity.sealing import find_alterations
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")


def test_a_trial_keeps_its_output_status_errors_and_changes():
    site = folder({"a.txt": "one\ntwo\n", "gone.txt": "x\n", "same.txt": "y\n"})
    script = "cat; echo; echo warned >&2; printf 'one\\n2\\n' > a.txt; rm gone.txt; mkdir d; cp own.txt d/new"
    trial = only_trial(agent(script, workdir=site, cases=[Case("héllo", files={"own.txt": "mine\n"})]))
    assert (trial.output, trial.exit_status, trial.stderr, trial.loss) == ("héllo", 0, "warned\n", None)
    files = [(each.path, each.change) for each in trial.work.files if each.kind != "folder"]
    assert files == [("a.txt", "changed"), ("d/new", "added"), ("gone.txt", "removed")]
    assert "--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n" in trial.work.diff
    assert (site / "a.txt").read_text() == "one\ntwo\n"


def test_params_are_arguments_and_variables_and_no_shell_reads_them():
    task = command(sh('echo "$1|$2|$LEVEL"', "{word}", '{"kept": 1}'), env={"LEVEL": "at {level}"})
    suite = Suite("s", [Case("x", "$(id); *|")], task=task, params={"word": "$(id); *", "level": 3})
    assert only_trial(suite).output == '$(id); *|{"kept": 1}|at 3'


def test_a_large_input_reaches_the_subject_and_the_checker():
    counts = checker(sh('test $(wc -c) = 140000 && test $(wc -c < "$EVAL_TRIAL_FILE") -gt 280000'))
    assert grades(only_trial(agent("cat", counts, cases=[Case("x" * 140_000)]))) == {"command": 1}
    assert only_trial(agent("echo unread", cases=[Case("x" * 140_000)])).output == "unread"


def test_it_gets_only_the_variables_that_the_suite_allows(monkeypatch):
    for name in ("ALLOWED", "OTHER", "GIT_DIR", "GITHUB_TOKEN"):
        monkeypatch.setenv(name, f"value of {name}")
    task = command(["env"], env=["ALLOWED", "UNSET"])
    printed = only_trial(Suite("s", [Case("x", "PATH")], task=task)).output
    seen = dict(line.split("=", 1) for line in printed.splitlines())
    always = {"PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH"}
    assert seen.keys() - always == {"ALLOWED", "HOME", "TMPDIR", "EVAL_STEPS_FILE"}
    assert seen["HOME"] != os.environ.get("HOME") and not Path(seen["HOME"]).exists()


@pytest.mark.parametrize(
    "env", [["GIT_DIR"], ["GITHUB_TOKEN"], {"GIT_AUTHOR_NAME": "x"}, {"A": "${GH_TOKEN}"}, ["ALIAS"]], ids=str
)
def test_git_variables_and_the_token_are_refused(env, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "the-job-token")
    monkeypatch.setenv("ALIAS", "Bearer the-job-token")
    assert "never gets" in refusal(agent("true", env=env))
    assert "never gets" in refusal(agent("true", checker(["true"], env=env)))


def test_a_secret_is_masked_wherever_the_command_puts_it(monkeypatch):
    monkeypatch.setenv("PLAIN", "first-line-of-it\nsecond-line-of-it")
    script = 'echo "$MY_KEY" | tee file; echo "$MY_KEY" >&2'
    result = run(agent(script, checker(sh("cat file; exit 1")), env={"MY_KEY": "${PLAIN}"}))
    assert "line-of-it" not in json.dumps(result.to_dict())
    assert (only_trial(result).loss, "+***" in only_trial(result).work.diff) == ("masked", True)


@pytest.mark.parametrize(
    ("script", "error", "status"),
    [
        ("echo fine; echo out of credit >&2; exit 3", "exited with 3: out of credit", 3),
        ("kill -9 $$", "was ended by signal 9", -9),
        ("yes", "printed more than the limit of 16 MiB", -15),
    ],
)
def test_a_command_that_fails_is_an_error_and_keeps_its_diff(script, error, status):
    result = run(agent(f"echo half > done.txt; {script}"))
    trial = only_trial(result)
    assert (result.verdict, trial.exit_status) == ("error", status)
    assert trial.error == f"subject_error: the command {error}"
    assert "+half" in render_markdown(result)


def test_a_python_task_can_ask_for_a_workdir_and_an_evaluator_for_what_it_left():
    async def edit(text, workdir):
        (workdir / "a.txt").write_text(text)

    def looks(workdir, diff, changed_files):
        return (workdir / "a.txt").read_text() == "new" and "+new" in diff and changed_files == ["a.txt"]

    suite = Suite("s", [Case("new")], task=edit, evaluators=[looks], workdir=folder({"a.txt": "old"}))
    assert grades(only_trial(suite)) == {"looks": 1}


def test_modes_links_and_empty_folders_are_copied_and_ignored_names_are_not():
    site = folder({"run.sh": "#!/bin/sh\necho ran", ".git/HEAD": "x", "cache/big": "x", "a.log": "x"})
    (site / "run.sh").chmod(0o755)
    (site / "link").symlink_to("run.sh")
    (site / "empty").mkdir()
    script = "./link; LC_ALL=C ls -A; touch b.log; mkdir .git; touch .git/x"
    trial = only_trial(agent(script, workdir={"path": site, "ignore": ["cache/", "*.log"]}))
    assert (trial.output.split(), trial.work.changed) == (["ran", "empty", "link", "run.sh"], 0)


@pytest.mark.slow
def test_a_git_revision_gives_what_was_committed_even_under_a_hook(project):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)

    folder({"d/é a.txt": "committed\n", "empty": "", ".gitattributes": "* export-ignore\n"}, "evals/site")
    git("init")
    git("add", ".")
    git("commit", "-m", "First")
    folder({"d/é a.txt": "edited\n", "untracked": ""}, "evals/site")
    for name, workdir, script in (
        ("part", "{git: HEAD, path: site}", "test ! -e untracked && cat empty d/*"),
        ("whole", "{git: HEAD}", "cat evals/site/d/*"),
    ):
        text = f"name: {name}\nworkdir: {workdir}\ncommand: [sh, -c, '{script}']\n"
        project.write(f"evals/{name}.eval.yaml", text + "cases: [{input: x, expected: committed}]")
    assert project.run(env={"GIT_DIR": ".git"}).code == 0
    assert "can't give the workdir at 'nope'" in refusal(agent("true", workdir={"git": "nope"}))


def test_a_datasets_cases_bring_their_files(project):
    rows = [{"input": "show", "expected": text, "files": {"d/a.txt": text}} for text in ("one", "two")]
    project.write("cases.jsonl", "\n".join(map(json.dumps, rows)))
    project.write("a.eval.yaml", "name: s\ncommand: [cat, d/a.txt]\ndataset: cases.jsonl")
    result = project.run()
    assert (result.code, [trial["output"] for trial in result.trials]) == (0, ["one", "two"])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: agent("true", workdir="nowhere"), "the workdir can't be read"),
        (lambda: agent("true", workdir={"gti": "x"}), "Did you mean 'git'"),
        (lambda: agent("true", cases=[Case("x", files={"../out": ""})]), "not a path inside the workdir"),
        (lambda: agent("true", cases=[Case("x", files={"/out": ""})]), "not a path inside the workdir"),
        (lambda: agent("true", cases=[Case("x", files={"a": "", "a/b": ""})]), "which is not a folder"),
        (lambda: agent("true", env={"A": "${NOT_SET}"}), "NOT_SET is not set"),
        (lambda: Suite("s", [Case("x", "x")], task=command(["no-such-agent"])), "there is no program"),
        (lambda: Suite("s", [Case("x", "x")], task=command("agent --fast")), "`command` must be a list"),
        (lambda: Suite("s", [Case("x", "x")], task=str, workdir="."), "nothing would use the workdir"),
        (lambda: Suite("s", [Case("x")], task=str, evaluators=[only_changed([])]), "can't change any"),
    ],
)
def test_what_could_not_work_is_refused_before_the_run(make, words):
    assert words in refusal(make())


def test_a_link_out_of_the_workdir_is_refused_and_one_that_an_agent_makes_is_not_followed():
    outside = folder({"secret": "private"}, "outside") / "secret"
    result = run(agent(f"ln -s {outside} link", file_contains("link", value="private")))
    assert result.verdict == "fail" and "+private" not in only_trial(result).work.diff
    (folder({"a": ""}) / "link").symlink_to("../outside/secret")
    assert "links to a place outside" in refusal(agent("true", workdir=Path("site").absolute()))


@pytest.mark.slow
def test_check_needs_neither_the_agent_nor_its_key(project):
    module = "name: s\ncommand: [absent]\nenv: {KEY: '${UNSET}'}\ncases: [{input: a, expected: b}]"
    project.write("a.eval.yaml", module)
    assert project.cli("--check").code == 0
    assert "a.eval.yaml:2: the variable UNSET" in project.run().err


def test_a_command_is_never_replayed_or_taken_for_reused(server):
    assert "can't be replayed" in refusal(agent("true"), replay=True)
    server.answer = lambda _: judgement(True)
    log = Path("calls").absolute()
    judge = llm_judge("fine", rubric="Fine.", model="m", endpoint=server.url)
    suite = agent(f"echo >> {log}; echo same", judge)
    baseline = run(suite, repeats=3)
    again = run(suite, baseline=baseline, reuse=True)
    assert (again.suites[0].replayed, len(log.read_text()), len(server.requests)) == ({}, 4, 3)


def test_the_new_parts_of_a_trial_are_sealed_and_left_out_of_a_private_run():
    script = """echo hush > hush.txt; echo hush >&2; echo '{"output": "hush"}' > "$EVAL_STEPS_FILE" """
    run(agent(script)).save("run.json")
    private = as_private(Run.load("run.json"))
    assert "hush" not in json.dumps(private.to_dict()) and not list(find_alterations(private))
    assert not list(find_alterations(Run.load("run.json")))
    for part, value in {"stderr": "", "steps": (), "work": None, "exit_status": 1, "loss": "large"}.items():
        altered = Run.load("run.json")
        setattr(only_trial(altered), part, value)
        assert list(find_alterations(altered)), part


@pytest.mark.slow
def test_what_is_stored_of_a_large_change_is_bounded():
    result = run(agent("seq 300000 > big; seq 100000 >&2", file_contains("big", value="299999")))
    assert (result.verdict, only_trial(result).loss) == ("pass", "large")
    assert len(json.dumps(result.to_dict())) < 100_000

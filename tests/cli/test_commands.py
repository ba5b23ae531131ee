"""Exit codes, output modes, the store and the commands that read it."""

import json
import os
import pty
import sqlite3
import subprocess

import pytest
from support import terminal_output

HALF = 'suite = Suite("s", [Case("a", "a", id="good"), Case("b", "c", id="bad")], task=lambda text: print("said", text) or text)'


@pytest.mark.slow
def test_the_terminal_shows_a_table_the_failing_case_and_a_summary(project):
    project.module(HALF)
    result = project.cli("--all")
    assert result.code == 1
    assert ["score", "50.0%", "2/2", "≥", "80%", "FAIL"] in [line.split() for line in result.out.splitlines()]
    assert ("said b" in result.out, "said a" in result.out, "\x1b" in result.out) == (True, False, False)
    assert "ai-eval a.eval.py --case bad" in result.out
    assert result.out.splitlines()[-1].startswith("FAIL: score in s is 50.0%, and needs 80%")


@pytest.mark.slow
def test_every_output_mode_gives_one_exit_code(project):
    project.module(HALF.replace("print(", "time.sleep(0.2) or print("))
    assert project.run().code == project.cli("--all", "--no-tui").code == 1
    reader, writer = os.pipe()
    os.close(reader)
    assert project.cli("--all", stdout=writer).code == 1
    os.close(writer)
    ours, theirs = pty.openpty()
    with project.start("--all", stdout=theirs, env={"TERM": "xterm", "COLUMNS": "100"}) as process:
        os.close(theirs)
        drawn = terminal_output(ours)
    assert process.returncode == 1
    assert "Running · 0/1 modules done" in drawn
    assert "1 case passed" in drawn


@pytest.mark.slow
def test_progress_counts_cases(project):
    project.module("suite = Suite('s', [Case('a', 'a'), Case('b', 'b'), Case('c', '-')], task=str)")
    printed = project.run("--repeats", 5).out
    assert "3 cases (15 trials) in 1 module" in printed
    assert "a.eval.py: 2 cases passed, 1 failed (15/15 trials)" in printed


@pytest.mark.slow
def test_no_fail_and_threshold(project):
    project.module(HALF)
    excused = project.run("--no-fail")
    assert (excused.code, excused.run["verdict"], project.run("-t", 0.5).code) == (0, "fail", 0)
    project.write("ai-eval.toml", "fail = false")
    assert project.run().code == 0


@pytest.mark.parametrize(
    "flags",
    [["--treshold", "1"], ["-t", "80"], ["-t", "nan"], ["-c", "0"], ["--shard", "3/2"], ["--baseline", "nope"],
     ["--baseline", ""], ["--json", "."], ["--model", "x"], ["--record", "--replay"], ["--reuse"]],
)  # fmt: skip
@pytest.mark.slow
def test_a_bad_flag_exits_2_before_any_trial(project, flags):
    project.module('suite = Suite("s", [Case("called", "a")], task=lambda name: open(name, "w"))')
    result = project.cli("--all", "--no-fail", *flags)
    assert (result.code, result.err.startswith("error: "), (project.root / "called").exists()) == (
        2,
        True,
        False,
    )


@pytest.mark.slow
def test_report_settings(project):
    project.module('suite = Suite("s", [Case(n, "x") for n in range(9)], task=lambda n: print("logged"))')
    assert project.run().out.count("┌") == 5
    project.write("ai-eval.toml", "[report]\nmax_dumps = 2\nlogs = false")
    result = project.run()
    assert (result.out.count("┌"), "logged" in result.out, "7 more dumps" in result.markdown) == (
        2,
        False,
        True,
    )
    project.write("ai-eval.toml", "[report]\ndumps = false")
    assert "┌" not in project.run().out


@pytest.mark.slow
def test_a_stored_run_is_shown_and_exported_as_it_was(project):
    project.module(
        HALF
        + "\nother = Suite('o', [Case(0), Case(1)], task=str, evaluators=[lambda input: Score('k', 1 / input)])"
    )
    result = project.run()
    id = result.run["id"]
    assert id in project.cli("runs").out
    assert json.loads(project.cli("export", id).out) == result.run
    assert project.cli("export", "latest", "--format", "markdown").out == result.markdown
    shown = project.cli("show", "run.json")
    assert (shown.code, shown.out in result.out) == (0, True)
    assert project.cli("show", id, "--exit-code").code == 1


@pytest.mark.slow
def test_the_data_folder_can_be_moved(project, tmp_path_factory):
    project.module(HALF)
    elsewhere = {"EVAL_DATA_DIR": str(tmp_path_factory.mktemp("data"))}
    id = project.run(env=elsewhere).run["id"]
    assert id in project.cli("runs", env=elsewhere).out
    assert not (project.root / ".ai-eval").exists()
    assert project.cli("show", "latest").code == 2


@pytest.mark.slow
def test_runs_at_once_share_a_new_database(project):
    project.module('suite = Suite("s", [Case(str(n), str(n)) for n in range(300)], task=str)')
    processes = [project.start("--all", stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 4
    assert project.cli("runs").out.count(" 300  s") == 4


@pytest.mark.slow
def test_a_damaged_or_newer_database_is_left_as_it_is(project):
    project.module(HALF)
    project.run()
    file = project.root / ".ai-eval/runs.db"
    database = sqlite3.connect(file)
    database.execute("PRAGMA user_version = 999")
    database.close()
    assert "Upgrade ai-eval" in project.run().err
    file.write_bytes(b"rubbish" * 1000)
    result = project.run()
    assert (result.code, "Move it away" in result.err, file.read_bytes()) == (2, True, b"rubbish" * 1000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not a run"),
        ("[]", "not a run"),
        ('{"format": 1}', "not a run"),
        ('{"format": 99}', "Upgrade"),
        ("[" * 99999, "not a run"),
    ],
    ids=range(5),
)
def test_what_is_no_run_is_refused(project, content, cause):
    project.write("x.json", content)
    result = project.cli("show", "x.json")
    assert (result.code, cause in result.err) == (2, True)


SHARDED = """
BROKEN = set(os.environ.get("BROKEN", ""))
one = Suite("one", [Case(c, c, id=c) for c in "abcdefghij"], task=lambda c: "-" if c in BROKEN else c, threshold=0)
two = Suite("two", [Case("z")], task=str, evaluators=[lambda: [Score("x", 1), Score("y", 1)]])
"""


def shards(project, count, env=None):
    for number in range(1, count + 1):
        shard = project.run("--shard", f"{number}/{count}", env=env, save=f"{number}.json")
        assert (shard.code, shard.run["verdict"]) == (0, None)
        yield f"{number}.json"


@pytest.mark.slow
def test_merged_shards_equal_the_whole_run(project):
    project.module(SHARDED)
    project.run("--repeats", 5, save="main.json")
    env = {"BROKEN": "bh"}
    whole = project.run("--baseline", "main.json", env=env)
    files = list(shards(project, 3, env))
    sizes = [
        sum(len(suite["cases"]) for suite in json.loads((project.root / each).read_text())["suites"])
        for each in files
    ]
    assert sorted(sizes) == [3, 4, 4]
    assert project.cli("merge", *files, "--baseline", "main.json", "--json", "joined.json", env=env).code == 1

    def results(run):
        return [
            (
                suite["regressed"],
                suite["metrics"],
                [(trial["case"], trial["scores"]) for trial in suite["trials"]],
            )
            for suite in run["suites"]
        ]

    assert results(json.loads((project.root / "joined.json").read_text())) == results(whole.run)


@pytest.mark.slow
def test_a_missing_repeated_or_foreign_shard_is_an_error(project):
    project.module(SHARDED)
    first, second = shards(project, 2)
    project.module(SHARDED.replace("abc", "xyz"))
    project.run("--shard", "2/2", save="foreign.json")
    for files, cause in [
        ([first], "2/2 is missing"),
        ([first, first, second], "2 times"),
        ([first, "foreign.json"], "another run"),
    ]:
        result = project.cli("merge", *files)
        assert (result.code, cause in result.err) == (2, True)
    assert project.run("--baseline", first).code == 2


@pytest.mark.slow
@pytest.mark.parametrize("is_terminal", [False, True])
@pytest.mark.parametrize("name", ["rich.py", "colorsys.py"])
def test_a_file_beside_an_eval_does_not_hide_what_the_report_imports(project, name, is_terminal):
    project.write(f"evals/{name}", "")
    project.module(
        "suite = Suite('s', [Case('a', 'a')], task=lambda text: time.sleep(0.1) or text)", "evals/a.eval.py"
    )
    ours, theirs = pty.openpty() if is_terminal else os.pipe()
    with project.start("--all", stdout=theirs) as process:
        os.close(theirs)
        assert "PASS" in terminal_output(ours), process.stderr.read()
    assert process.returncode == 0

"""The flags for mending a case at the desk: --failed, -s, --timeout, --pdb, and `breakpoint()`."""

import subprocess

import pytest

TWO_SUITES = """
def broken(name):
    return lambda input: "bad" if f"{name}:{input}" in os.environ.get("BROKEN", "") else "good"

cases = [Case(id, "good", id=id) for id in os.environ.get("IDS", "1 2 3 4 5 6").split()]
a = Suite("a", cases, task=broken("a"))
b = Suite("b", cases, task=broken("b"))
"""


def cases_of(result):
    return [f"{suite['name']}:{case['id']}" for suite in result.run["suites"] for case in suite["cases"]]


def task(project, body, suite='[Case(1, "ok", id="one")]', kind="def"):
    project.module(f"{kind} task(input):\n    {body}\nsuite = Suite('s', {suite}, task=task)\n")


@pytest.mark.slow
def test_failed_runs_each_case_in_its_own_suite_until_none_is_left(project):
    project.module(TWO_SUITES)
    project.module("suite = Suite('c', [Case('x', 'x')], task=lambda input: input)", "c.eval.py")
    whole = project.run(env={"BROKEN": "a:1 a:2 b:3"})
    again = project.run("--failed", env={"BROKEN": "a:2"})
    assert (again.code, cases_of(again)) == (1, ["a:1", "a:2", "b:3"])
    assert whole.run["id"] in again.out
    mended = project.run("--failed")
    assert (mended.code, cases_of(mended)) == (0, ["a:2"])
    assert "passed, but only the 1 case that had failed ran, by thresholds alone\n" in mended.markdown
    nothing = project.cli("--failed")
    assert (nothing.code, "No case failed" in nothing.out, "only some" in nothing.out) == (0, True, True)
    assert project.run("--baseline", "latest").run["baseline"]["id"] == whole.run["id"]


@pytest.mark.slow
def test_failed_says_when_a_pass_leaves_cases_failing(project):
    project.module(TWO_SUITES)
    project.run(env={"BROKEN": "a:1 a:2 a:3 a:4 a:5 a:6"})
    result = project.run("--failed", env={"BROKEN": "a:1", "IDS": "1 2 3 4 5"})
    assert (
        "passed, but only the 5 cases that had failed ran, by thresholds alone, and 1 still fails"
        in result.markdown
    )
    gone = project.cli("--failed", env={"IDS": "7"})
    assert (gone.code, "no longer there" in gone.err) == (2, True)


@pytest.mark.slow
def test_failed_is_not_green_without_a_run_or_after_a_red_one(project):
    project.module(TWO_SUITES)
    no_run = project.cli("--failed")
    assert (no_run.code, "none is stored" in no_run.err) == (2, True)
    project.run(save="main.json")
    assert project.run("--baseline", "main.json", env={"IDS": "1"}).code == 1
    red = project.cli("--failed")
    assert (red.code, "did not pass, but it has no failed case" in red.err) == (2, True)


@pytest.mark.slow
def test_output_is_shown_as_it_comes_and_masked(project):
    project.module("""
        def task(input):
            for letter in "key " + os.environ["APP_KEY"] + "\\n":
                sys.stdout.write(letter)
            logging.warning("careful")
            print("waiting")
            sys.stdin.readline()
            print("no line break", end="")
            return "ok"
        suite = Suite("s", [Case(1, "ok", id="one")], task=task)
    """)
    key = {"APP_KEY": "first-line\nsecond-line"}
    with project.start("--all", "-s", env=key, stdin=subprocess.PIPE) as process:
        lines = [process.stdout.readline() for _ in range(4)]
        rest, _ = process.communicate("\n")
    assert lines[1:] == ["[one] key ***\n", "[one] WARNING root: careful\n", "[one] waiting\n"]
    assert "[one] no line break\n" in rest
    assert "waiting" not in project.cli("--all", env=key).out


def test_the_timeout_flag_beats_a_suites_own(project):
    project.write("ai-eval.toml", "retries = 0")
    task(project, "time.sleep(20)", '[Case(1, "ok")], timeout=60')
    assert "time limit of 0.1 s" in project.run("--timeout", 0.1).trials[0]["error"]


def debug(project, commands, *flags):
    """Runs with the debugger's commands on standard input."""
    with project.write("commands", commands).open() as stdin:
        return project.run(*flags, stdin=stdin)


@pytest.mark.parametrize(("kind", "concurrency"), [("def", 1), ("def", 5), ("async def", 5)])
@pytest.mark.slow
def test_a_breakpoint_stops_the_clock_for_every_trial(project, kind, concurrency):
    task(project, "word = f'x{input}'; breakpoint(); return 'ok'", '[Case(1, "ok"), Case(2, "ok")]', kind)
    commands = "p word\ntime.sleep(1.2)\nc\np word\nc\n"
    result = debug(project, commands, "--timeout", 1, "-c", concurrency)
    assert (result.code, "'x1'" in result.out, "'x2'" in result.out) == (0, True, True)
    assert not any(trial.get("retries") for trial in result.trials)


@pytest.mark.slow
def test_the_time_limit_holds_again_after_the_debugger(project):
    project.write("ai-eval.toml", "retries = 0")
    task(project, "breakpoint(); time.sleep(20)")
    assert debug(project, "c\n", "--timeout", 0.5, "-c", 1).trials[0]["error"].startswith("timeout")


@pytest.mark.slow
def test_a_forgotten_breakpoint_is_an_error_without_a_terminal(project):
    task(project, "breakpoint(); return 'ok'")
    result = project.run()
    assert (result.code, "`breakpoint()`" in result.trials[0]["error"]) == (1, True)
    assert project.run(env={"PYTHONBREAKPOINT": "0"}).code == 0


def test_pdb_stops_where_the_error_was_raised_on_the_main_thread(project):
    task(project, "import threading; divisor = input - 1; return 1 / divisor")
    result = debug(project, "p divisor, threading.current_thread().name\nc\n", "--pdb")
    assert "Stopped in case 'one', attempt 1: ZeroDivisionError" in result.out
    assert "(0, 'MainThread')" in result.out
    assert (result.code, "ZeroDivisionError" in result.trials[0]["error"]) == (1, True)


@pytest.mark.slow
def test_output_and_the_debugger_name_the_variant(project):
    project.module("""
        def task(input, level):
            print("working")
            return "ok" * (1 // level)
        suite = Suite("s", [Case(1, "ok", id="one")], task=task, matrix={"level": [1, 0]})
    """)
    shown = debug(project, "c\n", "--pdb", "-s").out
    assert "[one · level=1] working" in shown and "Stopped in case 'one' of 'level=0'" in shown


@pytest.mark.slow
def test_pdb_opens_in_the_projects_frame_and_shows_what_is_printed_at_the_prompt(project):
    task(project, "import json; text = 'no JSON'; return json.loads(text)")
    result = debug(project, "p print(text.upper())\ndown\np s\nc\n", "--pdb")
    assert "NO JSON\n" in result.out.partition("ERROR")[0] and "'no JSON'" in result.out
    assert "logs" not in result.trials[0]


@pytest.mark.slow
def test_failed_remembers_the_cases_that_quitting_the_debugger_left_out(project):
    ids = "passed mended wrong crashed later".split()
    body = "return 1 / 0 if input == 'crashed' else input in os.environ['GOOD'] and 'ok'"
    task(project, body, f"[Case(id, 'ok', id=id) for id in {ids}]")
    whole = project.run(env={"GOOD": "passed"})
    project.module("suite = Suite('other', [Case('x', 'y')], task=lambda input: input)", "other.eval.py")
    project.run("other")
    with project.write("commands", "q\n").open() as stdin:
        stopped = project.run("a.eval.py", "--pdb", env={"GOOD": "passed mended"}, stdin=stdin)
    assert [trial["case"] for trial in stopped.trials] == ids[:3]
    again = project.run("--failed", env={"GOOD": "passed mended wrong"})
    assert (again.code, cases_of(again)) == (1, ["s:wrong", "s:crashed", "s:later"])
    assert whole.run["id"] in again.markdown and stopped.run["id"] in again.markdown


@pytest.mark.slow
def test_show_prints_alike_trials_once_with_their_turns_and_steps(project):
    project.module("""
        def bot(message, history, trial, workdir):
            trial.step("draft", files=True)
            return "odd" if trial.attempt == 2 else "usual"
        short = scorer("short", lambda output: 1 / len(output), each_step=True)
        suite = Suite("s", [Case(["hi"], id="greeting")], task=bot, evaluators=[short], conversation=True)
    """)
    project.run("--repeats", 3)
    shown = project.cli("show", "latest", "--case", "greeting").out
    for words in ("1. hi", "Trials 1, 3", "Trial 2", "Assistant: usual", "Assistant: odd"):
        assert shown.count(words) == 1
    assert "(checkpoint)" in shown and "0.2 at step 1" in shown
    assert "Did you mean 'greeting'?" in project.cli("show", "latest", "--case", "greting").err


@pytest.mark.parametrize("concurrency", [1, 5])
def test_quitting_ends_the_run_and_stores_no_error(project, concurrency):
    task(project, "breakpoint(); return 'ok'")
    result = debug(project, "q\n", "-c", concurrency)
    assert (result.code != 0, result.run["finished"], result.trials) == (True, False, [])

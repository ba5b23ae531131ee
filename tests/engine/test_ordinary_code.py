"""Code that was not written with threads or with ai-eval in mind runs, and loses nothing."""

import asyncio
import json
import signal
import sqlite3
import threading
import time

import pytest
from support import wait_until

from ai_eval import Case, Suite, run

pytestmark = pytest.mark.usefixtures("library")


def suite_of(task, cases="ab", **options):
    return Suite("s", [Case(each, each) for each in cases], task=task, **options)


def using_sqlite():
    connection = sqlite3.connect(":memory:")
    return lambda text: connection.execute("select ?", [text]).fetchone()[0]


def using_a_thread_local():
    local = threading.local()
    local.suffix = ""
    return lambda text: text + local.suffix


def using_a_signal():
    def task(text):
        signal.signal(signal.SIGUSR1, signal.signal(signal.SIGUSR1, signal.SIG_IGN))
        return text

    return task


@pytest.mark.parametrize("make_task", [using_sqlite, using_a_thread_local, using_a_signal])
def test_code_that_is_tied_to_its_thread_runs_alone_and_says_so_otherwise(make_task):
    assert run(suite_of(make_task()), concurrency=1).verdict == "pass"
    assert "Run with `-c 1`" in run(suite_of(make_task())).suites[0].trials[0].error


@pytest.mark.slow
def test_the_main_threads_event_loop_is_there(project):
    project.module(
        """
        def task(text):
            return asyncio.get_event_loop().run_until_complete(asyncio.sleep(0, text))
        suite = Suite("s", [Case("a", "a"), Case("b", "b")], task=task)
        """
    )
    assert project.run("-c", 1).code == 0
    assert "Run with `-c 1`" in project.run().out


def sleeps():
    time.sleep(60)


def spins():
    while True:
        pass


def swallows_the_first_interruption():
    try:
        time.sleep(60)
    except BaseException:
        time.sleep(60)


@pytest.mark.parametrize("overrun", [sleeps, spins, swallows_the_first_interruption])
@pytest.mark.slow
def test_the_time_limit_holds_on_the_main_thread(overrun, project):
    project.write("ai-eval.toml", "retries = 0")
    suite = suite_of(lambda text: overrun() if text == "a" else text, timeout=0.3)
    first, second = run(suite, concurrency=1).suites[0].trials
    assert (first.error.startswith("timeout"), second.error, second.output) == (True, None, "b")


def test_a_caller_with_a_running_loop_keeps_it_out_of_the_subjects_way():
    async def notebook_cell():
        return run(suite_of(lambda text: asyncio.run(asyncio.sleep(0, text))), concurrency=1)

    assert asyncio.run(notebook_cell()).verdict == "pass"


def test_ctrl_c_in_a_script_is_not_taken_for_the_subjects_error():
    with pytest.raises(KeyboardInterrupt):
        run(suite_of(lambda text: signal.raise_signal(signal.SIGINT)), concurrency=1)


@pytest.mark.slow
def test_ctrl_c_ends_a_call_on_the_main_thread_and_keeps_the_finished_trials(project):
    project.module(
        """
        def task(text):
            if text == "b":
                open("waiting", "w").close()
                time.sleep(600)
            return text
        suite = Suite("s", [Case(each, each) for each in "abc"], task=task, timeout=600)
        """
    )
    with project.start("--all", "-c", 1, "--json", "run.json") as process:
        try:
            wait_until((project.root / "waiting").exists)
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)
        finally:
            process.kill()
    trials = json.loads((project.root / "run.json").read_text())["suites"][0]["trials"]
    assert (process.returncode, [trial["output"] for trial in trials]) == (130, ["a"])


@pytest.mark.slow
def test_chdir_and_a_stray_thread_lose_nothing(project):
    project.write("elsewhere/keep", "")
    project.module(
        """
        import atexit, tempfile, threading
        threading.Thread(target=time.sleep, args=[600]).start()
        atexit.register(print, "traces sent")
        os.chdir("elsewhere")
        def task(text):
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
            return text
        suite = Suite("s", [Case("a", "other")], task=task)
        """
    )
    result = project.cli("--all", "--json", "run.json", env={"EVAL_DATA_DIR": "data"}, fresh=True, timeout=60)
    assert (result.code, "traces sent" in result.out) == (1, True)
    assert json.loads((project.root / "run.json").read_text())["verdict"] == "fail"
    assert [path.name for path in (project.root / "elsewhere").iterdir()] == ["keep"]


@pytest.mark.slow
def test_pydantic_ais_run_sync_runs_or_says_what_to_do(project, server):
    project.module(
        """
        from pydantic_ai import Agent
        agent = Agent("openai-chat:m")
        cases = [Case(f"q{n}", f"q{n}") for n in range(30)]
        suite = Suite("s", cases, task=lambda text: agent.run_sync(text).output)
        """
    )
    errors = [trial["error"] for trial in project.run(env=server.environ).run["suites"][0]["trials"]]
    assert all(error is None or "Run with `-c 1`" in error for error in errors), errors
    assert project.run("-c", 1, env=server.environ).code == 0

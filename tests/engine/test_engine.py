"""Concurrency, time limits, capture and interruptions."""

import asyncio
import gc
import json
import logging
import signal
import threading
import time

import pytest
from langchain_core.runnables import RunnableLambda
from support import wait_until

from ai_eval import Case, Suite, run, scorer


def numbered(count):
    return [Case(number, id=str(number)) for number in range(count)]


class Gauge:
    """Holds every caller until `wanted` are in at once, and notes the most that ever were."""

    def __init__(self, wanted):
        self.wanted, self.now, self.most = wanted, 0, 0
        self.lock, self.full = threading.Lock(), threading.Event()

    def enter(self):
        with self.lock:
            self.now += 1
            self.most = max(self.most, self.now)
            if self.now >= self.wanted:
                self.full.set()

    def leave(self):
        with self.lock:
            self.now -= 1
        return 1

    def hold(self, _=None):
        self.enter()
        self.full.wait(20)
        time.sleep(0.01)
        return self.leave()

    async def ahold(self, _):
        self.enter()
        while not self.full.is_set():
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.01)
        return self.leave()


@pytest.mark.parametrize("kind", ["sync", "async", "runnable"])
@pytest.mark.slow
def test_one_cap_holds_across_suites_and_judges(library, kind):
    gauge = Gauge(50)
    subject = {
        "sync": {"task": gauge.hold},
        "async": {"task": gauge.ahold},
        "runnable": {"runnable": RunnableLambda(gauge.hold)},
    }[kind]
    suites = [Suite(name, numbered(40), evaluators=[scorer("j", gauge.hold)], **subject) for name in "abc"]
    assert (run(suites, concurrency=50).verdict, gauge.most) == ("pass", 50)


@pytest.mark.slow
def test_jobs_caps_the_modules_open_at_once(project):
    for name in "abc":
        project.module(
            f"""
            def task(_):
                open("order", "a").write("{name}")
                time.sleep(0.02)
            suite = Suite("{name}", [Case(n) for n in range(4)], task=task, evaluators=[lambda: 1])
            """,
            f"{name}.eval.py",
        )
    assert project.run("-j", 1, "-c", 3).code == 0
    assert (project.root / "order").read_text() == "aaaabbbbcccc"


HANGS = {
    "sleeps": "def stuck():\n    time.sleep(999)",
    "spins": "def stuck():\n    while True: pass",
    "awaits": "async def stuck():\n    await asyncio.sleep(999)",
    "blocks the loop": "async def stuck():\n    time.sleep(999)",
    "spins on the loop": "async def stuck():\n    while True: pass",
    "ignores cancelling": "async def stuck():\n    while True:\n        try: await asyncio.sleep(999)\n        except BaseException: pass",
    "waits on its own pool": "def stuck():\n    from concurrent.futures import ThreadPoolExecutor\n    ThreadPoolExecutor().submit(time.sleep, 999).result()",
}


@pytest.mark.parametrize("hang", HANGS)
@pytest.mark.slow
def test_a_call_that_never_returns_times_out_alone_and_the_process_exits(project, hang):
    project.write("ai-eval.toml", "timeout = 1\nretries = 0")
    project.module(
        HANGS[hang]
        + "\nasync def fine():\n    await asyncio.sleep(0.01)\n    return 1"
        + "\nsuite = Suite('s', [Case(n, id=n) for n in range(4)], task=lambda n: stuck() if n == 0 else fine(),"
        + " evaluators=[scorer('j', lambda index: stuck() if index == 1 else fine())])"
    )
    result = project.run()
    assert result.code == 1
    assert [(trial["error"] or "")[:7] for trial in result.trials] == ["timeout", "scorer_", "", ""]


@pytest.mark.slow
def test_a_time_out_and_a_lost_connection_are_retried_and_counted(library):
    tries = []

    def task(_):
        tries.append(1)
        if len(tries) == 1:
            time.sleep(5)
        if len(tries) == 2:
            raise ConnectionResetError
        return "a"

    result = run(Suite("s", [Case("a", "a")], task=task, timeout=0.5))
    assert (result.verdict, result.suites[0].trials[0].retries) == ("pass", 2)


def test_what_a_trial_prints_or_logs_is_its_own(library, capfd):
    barrier = threading.Barrier(6, timeout=20)

    def task(number):
        barrier.wait()
        print(f"out {number}")
        logging.getLogger("app").info("log %s", number)

    async def evaluator(index):
        await asyncio.to_thread(print, f"judge {index}")
        return 1

    result = run(Suite("s", numbered(6), task=task, evaluators=[evaluator]), concurrency=6)
    logs = [trial.logs for trial in result.suites[0].trials]
    assert logs == [f"out {n}\nINFO app: log {n}\njudge {n}\n" for n in range(6)]
    assert tuple(capfd.readouterr()) == ("", "")


def test_a_secret_is_masked_in_all_that_is_stored_or_shown(project):
    secret = "sk-very/secret+123"
    project.module(
        """
        KEY = os.environ["SERVICE_API_KEY"]
        def task(text, trial):
            print(KEY)
            trial.set_fields(key=KEY)
            if text == "raise":
                raise ValueError("x" * 1990 + KEY)
            return {"said": KEY}
        suite = Suite("s", [Case("raise"), Case(KEY, KEY, label=KEY)], task=task,
                      evaluators=[lambda: Score("k", 0, KEY, details=[KEY])])
        """
    )
    result = project.run(env={"SERVICE_API_KEY": secret})
    stored = b"".join(path.read_bytes() for path in (project.root / ".ai-eval").iterdir()).decode("latin-1")
    for text in (result.out + result.err, json.dumps(result.run), result.markdown, stored):
        assert "sk-very" not in text
        assert "***" in text


SLOW = """
def task(n):
    open("calls", "a").write(f"{n}\\n")
    while n >= 6 and not os.path.exists("go"):
        time.sleep(0.01)
    return "a"
suite = Suite("s", [Case(n, "a", id=n) for n in range(10)], task=task)
"""


def interrupted(project, sign):
    project.write("ai-eval.toml", "teardown = 'hooks:down'")
    project.write("hooks.py", "def down(): open('torn-down', 'w')")
    project.module(SLOW)
    with project.start("--all", "-c", 2) as process:
        try:
            wait_until(lambda: " 6  s" in project.cli("runs").out)
            assert "running" in project.cli("runs").out
            assert project.cli("--resume").code == 2
            process.send_signal(sign)
            process.communicate(timeout=30)
        finally:
            process.kill()
    return process.returncode


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_finished_trials_survive_and_resume_runs_only_the_rest(project, sign):
    assert interrupted(project, sign) == (-9 if sign == signal.SIGKILL else 130)
    assert (project.root / "torn-down").exists() == (sign != signal.SIGKILL)
    assert "interrupted" in project.cli("runs").out
    assert project.cli("show", "latest", "--exit-code").code == 1
    project.write("calls", "")
    project.write("go", "")
    project.module(f"# A comment and a blank line change nothing.\n{SLOW}")
    result = project.run("--resume")
    assert (result.code, len(result.trials)) == (0, 10)
    assert sorted((project.root / "calls").read_text().split()) == ["6", "7", "8", "9"]
    assert project.cli("--resume").code == 2


@pytest.mark.slow
def test_resume_refuses_a_changed_suite(project):
    interrupted(project, signal.SIGINT)
    assert "a threshold of 's' is not what it was" in project.run("--resume", "-t", 0.1).err
    project.module(SLOW + "PROMPT = 'edited'")
    result = project.run("--resume")
    assert (result.code, "have changed" in result.err) == (2, True)


@pytest.mark.slow
def test_quick_trials_are_stored_while_the_run_goes_on(project):
    project.module("""
        import sqlite3

        def stored_so_far(number):
            if number < 2499:
                return None
            return sqlite3.connect(".ai-eval/runs.db").execute("SELECT count(*) FROM trials").fetchone()[0]

        suite = Suite("s", [Case(n) for n in range(2500)], task=stored_so_far, evaluators=[lambda: 1])
    """)
    trials = project.run("--concurrency", "50").run["suites"][0]["trials"]
    assert len(trials) == 2500
    assert trials[-1]["output"] >= 2499 - 1000 - 50


@pytest.mark.slow
def test_a_finished_trial_is_freed_without_the_garbage_collector(library):
    def cycles_left_by(count):
        gc.collect()
        run(Suite("s", numbered(count), task=str, evaluators=[lambda: 1]))
        return gc.collect()

    cycles_left_by(1)  # This makes the imports.
    gc.disable()
    try:
        assert cycles_left_by(201) - cycles_left_by(1) < 200
    finally:
        gc.enable()

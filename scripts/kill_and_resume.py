"""Kills one run at 50 random moments and resumes it. Exits 1 if a stored trial was lost or made twice."""

import json
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

KILLS, CASES, CONCURRENCY = 50, 30_000, 8
MODULE = f"""
import os, time
from ai_eval import Case, Suite

calls = os.open("calls", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

def task(number):
    time.sleep(0.01)
    os.write(calls, f"{{number}}\\n".encode())
    return "ok"

suite = Suite("s", [Case(number, "ok", id=number) for number in range({CASES})], task=task)
"""


def stored(folder: Path) -> set[str]:
    with closing(sqlite3.connect(folder / ".ai-eval/runs.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return {case for (case,) in database.execute("SELECT case_id FROM trials")}


def main(folder: Path) -> None:
    chance, calls = random.Random(0), folder / "calls"
    (folder / "a.eval.py").write_text(MODULE)
    command = [sys.executable, "-m", "ai_eval", "--all", "-c", str(CONCURRENCY), "--json", "run.json"]
    kept: set[str] = set()
    unstored = 0
    for kill in range(KILLS + 1):
        calls.write_text("")
        with subprocess.Popen(
            command + ["--resume"] * (kill > 0), cwd=folder, stdout=subprocess.DEVNULL
        ) as run:
            # Most kills land among the trials; every fifth one while the run starts up.
            while kill % 5 != 4 and kill < KILLS and not calls.stat().st_size and run.poll() is None:
                time.sleep(0.005)
            if kill < KILLS:
                time.sleep(chance.uniform(0, 0.8))
                run.kill()
        assert run.returncode == (-9 if kill < KILLS else 0), run.returncode
        called, now = calls.read_text().split(), stored(folder)
        assert kept <= now, "a stored trial was lost"
        assert kept.isdisjoint(called), "a stored trial was made again"
        unstored, kept = max(unstored, len(set(called) - now)), now
    (suite,) = json.loads((folder / "run.json").read_text())["suites"]
    assert Counter(trial["case"] for trial in suite["trials"]) == Counter(map(str, range(CASES)))
    print(f"After {KILLS} kills, each of {CASES:,} trials is there once.")
    print(f"At most {unstored} had answered and were not yet stored at a kill, with {CONCURRENCY} in flight.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

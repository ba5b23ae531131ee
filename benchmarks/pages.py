"""Times every page of the dashboard over HTTP, on a large history and on a large run. Exits 1 over 300 ms."""

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from statistics import median

import requests
from msgspec.structs import replace

import ai_eval
from ai_eval import Case, Run, Suite, scorer
from ai_eval.core.run import Origin
from ai_eval.core.settings import Settings
from ai_eval.server.suites import import_suite
from ai_eval.store.database import Store
from ai_eval.store.endpoints import Endpoints
from ai_eval.store.votes import Vote, Votes

TARGET_MS = 300
ROUNDS = 3
STORED_SUITE = "{name: support, model: small, endpoint: local, cases: [{input: Hello, expected: right}]}"


def simulated(cases: int, seed: int, baseline: Run | None = None) -> Run:
    """Two metrics, answers of about 250 characters, and one case in twelve wrong."""
    chance = random.Random(seed)

    def answer(question: str) -> str:
        words = chance.choices("the order was sent to a depot and will be with you by Monday".split(), k=55)
        return f"{'wrong' if chance.random() < 1 / 12 else 'right'}: {' '.join(words)}"

    suite = Suite(
        name="support",
        dataset=[
            Case(f"Where is my order {n}? It was due last week.", "right", id=f"c{n}") for n in range(cases)
        ],
        task=answer,
        evaluators=[
            scorer("correct", lambda output, expected: output.startswith(expected)),
            scorer("tone", lambda output: 0.8 + len(output) % 5 / 20),
        ],
    )
    return ai_eval.run(suite, baseline=baseline, concurrency=1)


def fill(folder: Path, runs: list[Run]) -> None:
    """With an endpoint, a stored suite, and 1,000 votes among the last ten runs."""
    chance = random.Random(0)
    with closing(Store(folder)) as store:
        for run in runs:
            store.put(run, [(0, trial) for trial in run.suites[0].trials])
        Endpoints(store, {}).put("local", "http://127.0.0.1:9/v1")
        import_suite(store, Settings(), "support.eval.yaml", STORED_SUITE)
        for ballot in range(1000):
            left, right = (f"{run.id}.0" for run in chance.sample(runs[-10:], 2))
            choice = chance.choice(("left", "right", "tie"))
            Votes(store).cast(str(ballot), Vote("support", f"c{ballot % 50}", left, right, choice))


def history() -> list[Run]:
    kinds = [simulated(50, seed) for seed in range(20)]
    return [
        replace(
            kinds[n % 20],
            id=f"run-{n}",
            started=kinds[0].started - timedelta(hours=1000 - n),
            origin=Origin(f"{n:040x}", "main" if n % 3 else f"branch-{n}"),
        )
        for n in range(1000)
    ]


def large() -> list[Run]:
    Path("ai-eval.toml").write_text("[gate]\nrecheck = false\n")
    baseline = simulated(10_000, 1)
    return [baseline, simulated(10_000, 2, baseline)]


def pages(a: str, b: str) -> dict[str, str]:
    return {
        "runs": "/",
        "runs, searched": "/?search=main&state=pass&suite=support&page=9",
        "suites": "/suites",
        "history": "/history?suite=support",
        "history, 1,000 runs": "/history?suite=support&runs=1000",
        "run": f"/runs/{b}",
        "run, searched": f"/runs/{b}?search=depot+monday&page=2",
        "run, one case": f"/runs/{b}?case=c7",
        "compare": f"/compare?a={a}&b={b}",
        "compare, searched": f"/compare?a={a}&b={b}&search=depot&page=2",
        "leaderboard": "/votes",
        "vote": f"/vote?a={a}&b={b}",
        "start": "/start",
        "settings": "/settings",
    }


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "ai_eval", "serve", "--port", "0"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("EVAL_")}
    environment["EVAL_DATA_DIR"] = str(folder)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            url = re.findall(r"http://\S+", server.stdout.readline())[0]
            requests.get(f"{url}/api/endpoints").raise_for_status()
            yield url
        finally:
            server.terminate()


def milliseconds(url: str) -> float:
    began = time.perf_counter()
    requests.get(url).raise_for_status()
    return (time.perf_counter() - began) * 1000


def measure(folder: Path, paths: dict[str, str]) -> dict[str, tuple[float, float]]:
    """Each page is the first that a new server is asked for, so that it finds nothing in memory."""
    found = {}
    for title, path in paths.items():
        first, again = [], []
        for _ in range(ROUNDS):
            with serving(folder) as url:
                first.append(milliseconds(url + path))
                again += [milliseconds(url + path) for _ in range(3)]
        found[title] = median(first), median(again)
    return found


def main() -> int:
    slowest = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for title, make in (("1,000 runs of 50 cases", history), ("Two runs of 10,000 cases", large)):
            runs, folder = make(), Path(scratch, make.__name__)
            fill(folder, runs)
            print(f"\n{title:28}{'first visit':>12}{'later':>10}")
            for page, (first, again) in measure(folder, pages(runs[-2].id, runs[-1].id)).items():
                print(f"  {page:26}{first:9.0f} ms{again:7.0f} ms", flush=True)
                slowest = max(slowest, first, again)
    print(f"\nThe slowest took {slowest / TARGET_MS:.2f} of the {TARGET_MS} ms allowed.")
    return int(slowest > TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())

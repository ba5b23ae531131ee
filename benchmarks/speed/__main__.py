"""Times ai-eval and its peers as whole processes, in turn, with no network. Exits 1 on a missed target."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import tools
from tools import Work

Tool = Callable[[Path, Work], list[str]]
OURS, FASTEST_PEER = "ai-eval", "pydantic-evals"


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def once(tool: Tool, work: Work) -> Cost:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        command = tool(Path(folder), work)
        quiet = {"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1"}
        env = {"PATH": os.environ["PATH"], "HOME": folder, **quiet}
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode()[-2000:]}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def in_turn(contenders: dict[str, Tool], work: Work) -> dict[str, Cost]:
    """The median of three runs, or one run if it takes over 15 seconds."""
    runs: dict[str, list[Cost]] = {name: [] for name in contenders}
    for _ in range(3):
        for name, tool in contenders.items():
            if not runs[name] or runs[name][0].seconds < 15:
                runs[name].append(once(tool, work))
    return {
        name: Cost(median(each.seconds for each in costs), median(each.megabytes for each in costs))
        for name, costs in runs.items()
    }


def stolen_seconds() -> float:
    """The CPU time that the host of this virtual machine has given to others so far."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def measure(peers: dict[str, Tool], url: str) -> bool:
    stolen_before = stolen_seconds()
    everyone, ours = {OURS: tools.ai_eval, **peers}, {OURS: tools.ai_eval}
    print(f"| Work | {' | '.join(everyone)} |\n|---|{'--:|' * len(everyone)}")

    def row(title: str, contenders: dict[str, Tool], work: Work) -> dict[str, Cost]:
        costs = in_turn(contenders, work)
        print(f"| {title} | {' | '.join(str(costs.get(name, '')) for name in everyone)} |", flush=True)
        return costs

    one = row("One case", everyone, Work(1))
    check = row(
        "`--check` of 20 YAML modules of 20 cases", {OURS: tools.ai_eval_check}, Work(20, 0, url=url)
    )[OURS]
    many = row("10,000 cases of a local function", everyone, Work(10_000))
    most = row("100,000 such cases", ours, Work(100_000))[OURS]
    calls = row("1,000 calls of 200 ms, 50 at a time", everyone, Work(1000, 0.2, 50, url))[OURS]
    wide = row("5,000 calls of 1 s, 250 at a time", ours, Work(5000, 1, 250, url))[OURS]
    targets = [
        (f"`--check`, to {FASTEST_PEER}' one case", check.seconds / one[FASTEST_PEER].seconds, 0.3),
        (f"10,000 cases, to {FASTEST_PEER}' time", many[OURS].seconds / many[FASTEST_PEER].seconds, 0.4),
        (
            f"10,000 cases, to {FASTEST_PEER}' memory",
            many[OURS].megabytes / many[FASTEST_PEER].megabytes,
            0.4,
        ),
        ("100,000 cases, to our time for 10,000", most.seconds / many[OURS].seconds, 11),
        ("100,000 cases, to 500 MB", most.megabytes / 500, 1),
        ("1,000 calls, to the ideal 4 s", calls.seconds / 4, 1.15),
        ("5,000 calls, to the ideal 20 s", wide.seconds / 20, 1.2),
    ]
    print("\n| Ratio | Measured | Target |\n|---|--:|--:|")
    for title, ratio, target in targets:
        print(f"| {title} | {ratio:.2f} | {target:g}{'' if ratio <= target else ' (missed)'} |")
    # The ideal times do not grow on a busy host, as a peer's do.
    print(f"\nThe host took {stolen_seconds() - stolen_before:.1f} s of CPU time away meanwhile.")
    return all(ratio <= target for _, ratio, target in targets)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has pydantic-evals and openai")
    parser.add_argument("--inspect", metavar="PROGRAM")
    parser.add_argument("--promptfoo", metavar="PROGRAM")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.isolated:
        again = [sys.executable, *sys.argv, "--isolated"]
        return subprocess.call(["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *again])
    programs = {
        FASTEST_PEER: (tools.pydantic_evals, arguments.python),
        "Inspect": (tools.inspect, arguments.inspect),
        "promptfoo": (tools.promptfoo, arguments.promptfoo),
    }
    peers = {
        name: partial(tool, str(Path(path).absolute())) for name, (tool, path) in programs.items() if path
    }
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("slow_model.py")], stdout=subprocess.PIPE
    ) as model:
        try:
            return not measure(peers, f"http://127.0.0.1:{int(model.stdout.readline())}/v1")
        finally:
            model.kill()


if __name__ == "__main__":
    sys.exit(main())

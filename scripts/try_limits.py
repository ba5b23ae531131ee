"""Runs ai-eval at each stated limit and past it, under a cap on memory and time. Linux only.

At a limit it must do the job; past it, it must name the limit. Usage: try_limits.py [PART_OF_A_TITLE]
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

CAP_SECONDS, CAP_MEGABYTES = 120, 3000
MIB = 1024**2
CASE = [{"input": "a", "expected": "a"}]
ECHO = {"task": "builtins:str"}
ANY_OUTPUT = [{"method": "regex", "value": "^"}]


@dataclass(frozen=True)
class Limit:
    title: str
    at: int
    past: int
    refusal: str
    write: Callable[[int], list[str] | None]
    """Writes a project of that size to the current folder, and may give other arguments than `--all`."""


def module(**keys: object) -> None:
    Path("a.eval.json").write_text(json.dumps({"name": "a", "evaluators": ANY_OUTPUT, **keys}))


def dataset(name: str, head: str, row: str, tail: str = "") -> Callable[[int], None]:
    """Rows of about 1,000 bytes, and line breaks to make up the size."""

    def write(size: int) -> None:
        rows = (row.replace("TEXT", f"{number:08} " + "word " * 200) for number in range(size // 1060))
        with Path(name).open("w") as file:
            file.write(head)
            file.writelines(rows)
            file.write(tail + "\n" * (size - file.tell() - len(tail)))
        module(**ECHO, dataset=name)

    return write


def nested(suffix: str, around: str, levels_around: int) -> Callable[[int], None]:
    def write(depth: int) -> None:
        inner = depth - levels_around
        Path(f"a.eval.{suffix}").write_text(around.replace("VALUE", "[" * inner + "]" * inner))

    return write


def aliases(size: int) -> None:
    with Path("a.yaml").open("w") as file:
        file.write(f"- {{id: first, input: &text {'a' * 990}}}\n")
        file.writelines(f"- {{id: {number}, input: *text}}\n" for number in range(size // 1000))
    module(**ECHO, dataset="a.yaml")


def columns(count: int) -> None:
    header = ",".join(["input", *(f"c{number}" for number in range(count - 1))])
    Path("a.csv").write_text(header + "".join(f"\n{row}" + ",x" * (count - 1) for row in range(1000)))
    module(**ECHO, dataset="a.csv")


def variants(count: int) -> None:
    Path("task.py").write_text("def echo(text, n):\n    return text\n")
    module(task="task:echo", cases=CASE, matrix={"n": list(range(count))})


def flag(name: str) -> Callable[[int], list[str]]:
    def write(value: int) -> list[str]:
        Path("task.py").write_text("import time\ndef echo(text):\n    time.sleep(1)\n    return text\n")
        module(task="task:echo", cases=[{"input": n} for n in range(2000 if name == "--concurrency" else 2)])
        return ["--all", "--concurrency", "200", name, str(value)]

    return write


def command(script: str) -> Callable[[int], None]:
    return lambda size: module(command=["sh", "-c", script.replace("SIZE", str(size))], cases=CASE)


def workdir(files: int, size: int) -> None:
    Path("site").mkdir()
    for number in range(files):
        with Path(f"site/{number}").open("wb") as file:
            file.truncate(size)
    module(command=["echo", "a"], cases=CASE, workdir="site")


class Reply(BaseHTTPRequestHandler):
    """As many bytes as the path says."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        left = int(self.path[1:]) - 2
        self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n"')
        try:
            while left:
                left -= self.wfile.write(b"a" * min(left, MIB))
            self.wfile.write(b'"')
        except ConnectionError:
            pass


def stored_run(size: int) -> list[str]:
    module(**ECHO, cases=CASE)
    subprocess.run([sys.executable, "-m", "ai_eval", "--all", "--json", "run.json"], capture_output=True)
    with Path("run.json").open("ab") as file:
        while left := size - file.tell():
            file.write(b" " * min(left, MIB))
    return ["show", "run.json"]


def limits(url: str) -> list[Limit]:
    size = 100 * MIB, 100 * MIB + 1, "100 MiB"
    depth = 100, 100_000, "100 levels"
    suite = {"name": "a", **ECHO, "evaluators": ANY_OUTPUT, "cases": [{"input": "VALUE"}]}
    as_json = json.dumps(suite).replace('"VALUE"', "VALUE")
    as_toml = "name = 'a'\ntask = 'builtins:str'\nevaluators = [{method = 'is_json'}]\n"
    return [
        Limit("CSV of 100 MiB", *size, dataset("a.csv", "input\n", "TEXT\n")),
        Limit("JSON Lines of 100 MiB", *size, dataset("a.jsonl", "", '{"input": "TEXT"}\n')),
        Limit("JSON of 100 MiB", *size, dataset("a.json", "[", '{"input": "TEXT"},\n', '{"input": 1}]')),
        Limit("YAML of 100 MiB", *size, dataset("a.yaml", "", "- input: TEXT\n")),
        Limit("JSON 100 levels deep", *depth, nested("json", as_json, 3)),
        Limit("YAML 100 levels deep", *depth, nested("yaml", as_json, 3)),
        Limit("TOML 100 levels deep", *depth, nested("toml", as_toml + "[[cases]]\ninput = VALUE", 3)),
        Limit("10 MB of YAML aliases", 10**7, 10**9, "10 MB", aliases),
        Limit("1,000 columns", 1000, 10_000, "1,000", columns),
        Limit("1,000 variants", 1000, 100_000, "1,000", variants),
        Limit("1,000 repeats", 1000, 10**9, "1000", flag("--repeats")),
        Limit("1,000 trials in flight", 1000, 10**9, "1000", flag("--concurrency")),
        Limit(
            "A reply of 50 MiB",
            50 * MIB,
            10**12,
            "50 MiB",
            lambda n: module(http={"url": f"{url}/{n}"}, cases=CASE),
        ),
        Limit("A command's output of 16 MiB", 16 * MIB, 10**12, "16 MiB", command("yes | head -c SIZE")),
        Limit("A workdir of 50,000 files", 50_000, 50_001, "50,000", lambda files: workdir(files, 1)),
        Limit("A workdir of 256 MiB", 256 * MIB, 10**11, "256 MiB", lambda size: workdir(1, size)),
        Limit("A run document of 1 GiB", 1024 * MIB, 1024 * MIB + 1, "1 GiB", stored_run),
    ]


def capped(arguments: list[str]) -> tuple[int, str, str]:
    """The exit code, what was printed, and the time and memory that it took."""
    with tempfile.TemporaryFile() as log:
        started = time.monotonic()
        process = subprocess.Popen([sys.executable, "-m", "ai_eval", *arguments], stdout=log, stderr=log)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            if (
                time.monotonic() - started > CAP_SECONDS
                or pages * os.sysconf("SC_PAGE_SIZE") > CAP_MEGABYTES * MIB
            ):
                os.kill(process.pid, 9)
            time.sleep(0.01)
        cost = f"{time.monotonic() - started:.1f} s, {ended[2].ru_maxrss / 1024:.0f} MB"
        log.seek(0)
        return os.waitstatus_to_exitcode(ended[1]), log.read().decode(), cost


def attempt(limit: Limit, size: int) -> str:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        code, printed, cost = capped(limit.write(size) or ["--all"])
    if code == 0 if size == limit.at else code in (1, 2) and limit.refusal in " ".join(printed.split()):
        return cost
    print(f"{limit.title}, at {size:,}: exit {code}\n{printed[-1000:]}", file=sys.stderr)
    return f"{cost} (failed)"


def main(wanted: str = "") -> bool:
    server = HTTPServer(("127.0.0.1", 0), Reply)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("| Limit | At it | Past it |\n|---|--:|--:|")
    failed = False
    for limit in limits(f"http://127.0.0.1:{server.server_port}"):
        if wanted in limit.title:
            row = f"| {limit.title} | {attempt(limit, limit.at)} | {attempt(limit, limit.past)} |"
            failed |= "(failed)" in row
            print(row, flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

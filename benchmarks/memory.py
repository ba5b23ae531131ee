"""Prints the peak memory of commands on large outputs, as a ratio to the outputs' size. Exits 1 on a miss.

Every output differs, and takes 1 MB as a Python string. A command that reads a baseline holds the outputs of
two runs, and is judged against both. Linux only.
"""

import argparse
import json
import random
import sqlite3
import subprocess
import sys
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TARGET = 1.5
REPEATS = 5
OUTPUT_BYTES = 10**6
ALPHABETS = {"ASCII": "abcdefghijklmnopqrstuvwxyz", "Cyrillic": "абвгдежзиклмнопрстуфхцчшэюя"}
REPORTS = ["--markdown", "run.md", "--junit", "run.xml", "--csv", "run.csv"]
KINDS = {
    "Function, ASCII": ("fetch_text", "ASCII"),
    "Function, Cyrillic": ("fetch_text", "Cyrillic"),
    "chat, ASCII": ("chat('any', endpoint=URL + '/v1')", "ASCII"),
    "Model on httpx, Cyrillic": ("ask_model", "Cyrillic"),
}
MODULE = """
import functools, itertools, os
from urllib.request import urlopen
from ai_eval import Case, Suite, chat, scorer

URL = {url!r}
graded = itertools.count(1)

def fetch_text(text):
    return urlopen(URL + "/text", text.encode()).read().decode()

@functools.cache
def client():
    import httpx
    return httpx.Client(base_url=URL, timeout=60)

def ask_model(text):
    request = dict(model="any", messages=[dict(role="user", content=text)])
    return client().post("/v1/chat/completions", json=request).json()["choices"][0]["message"]["content"]

def is_sound(output, expected):
    if next(graded) == int(os.environ.get("KILL_AT", 0)):
        os.kill(os.getpid(), 9)
    return expected >= int(os.environ.get("BROKEN", 0))

cases = [Case(f"{text} {{n}}", n) for n in range({cases})]
suite = Suite("large", cases, task={subject}, evaluators=[scorer("sound", is_sound)], repeats={repeats})
"""
# A process inherits the peak of the one that started it, so a small one starts each command.
LAUNCHER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(code, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@cache
def lines_in(alphabet: str) -> list[str]:
    return [" ".join("".join(random.choices(alphabet, k=9)) for _ in range(8)) for _ in range(200)]


def new_output(prompt: str) -> str:
    """Returns lines of 80 characters, in the alphabet that the prompt names."""
    alphabet = ALPHABETS[prompt.split()[0]]
    characters = OUTPUT_BYTES // len(alphabet[0].encode())
    return "\n".join(random.choices(lines_in(alphabet), k=characters // 80))


class Writer(BaseHTTPRequestHandler):
    """Answers with a new output: as a chat model, or as plain text, which is no model call."""

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/text":
            body = new_output(request)
        else:
            output = new_output(json.loads(request)["messages"][-1]["content"])
            choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": output}}
            usage = {"prompt_tokens": 1, "completion_tokens": 1}
            body = json.dumps({"model": "any", "choices": [choice], "usage": usage}, ensure_ascii=False)
        self.send_response(200)
        self.send_header("Content-Type", "text/plain" if self.path == "/text" else "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass


def peak(folder: Path, environment: dict[str, str], *arguments: str, exits: int = 0) -> int:
    """Returns the most bytes that the command had in memory."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "ai_eval", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)
    code, resident = map(int, done.stdout.split())
    if code != exits:
        sys.exit(f"{arguments} exited with {code}:\n{done.stderr[-2000:]}")
    return resident


def size_of_latest(project: Path) -> int:
    """Returns the size of the newest run's outputs. Rechecks add to the planned ones."""
    with closing(sqlite3.connect(project / ".ai-eval/runs.db")) as database:
        query = "SELECT count(*) FROM trials WHERE run = (SELECT max(number) FROM runs)"
        return int(database.execute(query).fetchone()[0]) * OUTPUT_BYTES


def on_command_line(folder: Path, module: str, cases: int) -> Iterator[tuple[str, float]]:
    (folder / "large.eval.py").write_text(module)
    home = {"HOME": str(folder)}
    size = cases * REPEATS * OUTPUT_BYTES
    yield "A run", peak(folder, home, "--all") / size
    yield "`show latest`", peak(folder, home, "show", "latest") / size
    yield "`--json`", peak(folder, home, "--all", "--json", "run.json") / size
    yield "`show FILE`", peak(folder, home, "show", "run.json") / size
    yield "`verify FILE`", peak(folder, home, "verify", "run.json") / size
    broken = home | {"BROKEN": str(cases)}
    yield "`--html`, all failing", peak(folder, broken, "--all", "--html", "run.html", exits=1) / size
    yield "Other reports, all failing", peak(folder, broken, "--all", *REPORTS, exits=1) / size
    peak(folder, home | {"KILL_AT": str(cases * REPEATS * 9 // 10)}, "--all", exits=-9)
    yield "`--resume`", peak(folder, home, "--all", "--resume") / size
    files = ["--json", "new.json", "--html", "run.html", *REPORTS]
    resident = peak(folder, broken, "--all", "--baseline", "run.json", *files, exits=1)
    yield "`--baseline`, all broken, every file", resident / (size + size_of_latest(folder))


def in_action(folder: Path, module: str, cases: int) -> Iterator[tuple[str, float]]:
    """Runs main's job and a pull request's, against the tests' stand-in for GitHub."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support.github.job import read_outputs
    from support.github.world import World

    size = cases * REPEATS * OUTPUT_BYTES
    world = World(folder)
    with closing(world.api):
        world.commit({"large.eval.py": module})
        push = world.on_branch()
        job = world.start_job(push)
        yield "The Action on main", peak(Path(job["GITHUB_WORKSPACE"]), job, "github") / size
        outputs = read_outputs(job["GITHUB_OUTPUT"])
        with zipfile.ZipFile(folder / "artifact.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
            for file in Path(outputs["artifact-path"]).iterdir():
                archive.write(file, file.name)
        world.api.add_artifact(push.run_id, outputs["artifact-name"], (folder / "artifact.zip").read_bytes())
        job = world.start_job(world.on_pull(world.open_pull())) | {"BROKEN": str(cases)}
        workspace = Path(job["GITHUB_WORKSPACE"])
        resident = peak(workspace, job, "github", "--require-baseline", exits=1)
        yield "The Action on a PR, all broken", resident / (size + size_of_latest(workspace))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100, help="with fewer, Python's own 40 MB weigh more")
    parser.add_argument("--only", choices=KINDS, help="one subject and alphabet")
    arguments = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Writer)
    server.handle_error = lambda *_: None  # The killed run hangs up.
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    ratios = []
    for kind in [arguments.only] if arguments.only else KINDS:
        print(kind)
        subject, text = KINDS[kind]
        module = MODULE.format(text=text, cases=arguments.cases, subject=subject, url=url, repeats=REPEATS)
        for commands in (on_command_line, in_action):
            with tempfile.TemporaryDirectory() as folder:
                for title, ratio in commands(Path(folder), module, arguments.cases):
                    print(f"  {title:40}{ratio:.2f}{'' if ratio < TARGET else ' (missed)'}", flush=True)
                    ratios.append(ratio)
    return int(max(ratios) >= TARGET)


if __name__ == "__main__":
    sys.exit(main())

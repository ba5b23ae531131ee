"""Prints the peak memory of commands on large outputs, as a ratio to the outputs' size. Exits 1 on a miss.

Every output differs, and takes 1 MB as UTF-8. A command that reads a baseline has the outputs of two
runs, and is judged against both. Linux only.
"""

import argparse
import json
import os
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
from typing import Any

from ai_eval.util.files import MAX_DOCUMENT_BYTES

TARGET = 1.5
REPEATS = 5
CASES_IN_UPLOAD = 20
"""As many as fit in the dashboard's limit of 100 MiB."""
OUTPUT_BYTES = 10**6
CHARACTERS_IN_TOKEN = 4
LATIN = "abcdefghijklmnopqrstuvwxyz"
ALPHABETS = {"ASCII": LATIN, "Emoji": LATIN, "Tokens": LATIN, "Cyrillic": "абвгдежзиклмнопрстуфхцчшэюя"}
ENVELOPE = {"id": "chatcmpl-" + "0" * 29, "object": "chat.completion.chunk", "created": 10**9, "model": "any"}
REPORTS = ["--markdown", "run.md", "--junit", "run.xml", "--csv", "run.csv"]
MODULE = """
import functools, itertools, json, os
from urllib.request import urlopen
from ai_eval import Case, Suite, chat, scorer

URL = {url!r}
graded = itertools.count(1)

def fetch_text(text):
    return urlopen(URL + "/text", text.encode()).read().decode()

def fetch_dict(text):
    return dict(answer=fetch_text(text))

@functools.cache
def client():
    import httpx
    return httpx.Client(base_url=URL, timeout=600)

def chat_request(text, **options):
    return dict(model="any", messages=[dict(role="user", content=text)], **options)

def edit_reply(text):
    reply = client().post("/v1/chat/completions", json=chat_request(text)).json()
    return "Answer: " + reply["choices"][0]["message"]["content"]

def join_stream(text):
    with client().stream("POST", "/v1/chat/completions", json=chat_request(text, stream=True)) as response:
        events = (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: {{"))
        return "".join(event["choices"][0]["delta"].get("content", "") for event in events)

def is_sound(output, expected):
    if next(graded) == int(os.environ.get("KILL_AT", 0)):
        os.kill(os.getpid(), 9)
    return expected >= int(os.environ.get("BROKEN", 0))

cases = [Case(f"{text} {{n}}", n) for n in range(int(os.environ.get("CASES", {cases})))]
evaluators = [scorer("sound", is_sound)]
suite = Suite("large", cases, task={subject}, evaluators=evaluators, repeats={repeats}, timeout=600)
"""
SAVE_INDENTED = "import ai_eval; ai_eval.Run.load('run.json').save('indented.json', indent=2)"
WITH_DASHBOARD = """
import json, os, re, shutil, subprocess, sys
from urllib.request import Request, urlopen

command = [sys.executable, "-m", "ai_eval", "serve", "--port", "0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, open(os.devnull, "wb") as sink:
    try:
        url = re.search(r"http://\\S+", server.stdout.readline())[0]
        if sys.argv[1] == "upload":
            headers = {"Content-Type": "application/json", "Content-Length": os.path.getsize("run.json")}
            assert urlopen(Request(f"{url}/api/uploads", open("run.json", "rb"), headers)).status == 201
        else:
            id = json.load(urlopen(f"{url}/api/runs"))["items"][0]["id"]
            shutil.copyfileobj(urlopen(f"{url}/api/runs/{id}/export"), sink)
    finally:
        server.terminate()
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
    name = prompt.split()[0]
    alphabet = ALPHABETS[name]
    characters = OUTPUT_BYTES // len(alphabet[0].encode())
    text = "\n".join(random.choices(lines_in(alphabet), k=characters // 80))
    return text + "🙂" if name == "Emoji" else text  # With it, Python takes four bytes for each character.


def chat_reply(request: dict[str, Any]) -> tuple[str, str]:
    """Returns the content type and the body of a model's reply."""
    prompt = request["messages"][-1]["content"]
    output = new_output(prompt)
    usage = {"prompt_tokens": 1, "completion_tokens": 1}

    def body(choice: dict[str, Any], **fields: Any) -> str:
        return json.dumps({**ENVELOPE, "choices": [{"index": 0, **choice}], **fields}, ensure_ascii=False)

    if not request.get("stream"):
        message = {"role": "assistant", "content": output}
        return "application/json", body({"finish_reason": "stop", "message": message}, usage=usage)

    def events_of(line: str) -> str:
        step = CHARACTERS_IN_TOKEN if prompt.startswith("Tokens") else len(line)
        deltas = ({"content": line[start : start + step]} for start in range(0, len(line), step))
        return "".join(f"data: {body({'delta': delta, 'finish_reason': None})}\n\n" for delta in deltas)

    ending = f"data: {body({'finish_reason': 'stop', 'delta': {}}, usage=usage)}\n\ndata: [DONE]\n\n"
    return "text/event-stream", "".join([*map(cache(events_of), output.splitlines(keepends=True)), ending])


class Writer(BaseHTTPRequestHandler):
    """Answers with a new output: as a chat model, or as plain text, which is no model call."""

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/text":
            content_type, body = "text/plain", new_output(request)
        else:
            content_type, body = chat_reply(json.loads(request))
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass


def peak(folder: Path, environment: dict[str, str], *arguments: str, exits: int = 0) -> int:
    """Returns the most bytes that the command had in memory."""
    return peak_of_python(folder, environment, "-m", "ai_eval", *arguments, exits=exits)


def peak_of_python(folder: Path, environment: dict[str, str], *arguments: str, exits: int = 0) -> int:
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *arguments]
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
    yield "`Run.save(indent=2)`", peak_of_python(folder, home, "-c", SAVE_INDENTED) / size
    yield "The dashboard's export", peak_of_python(folder, home, "-c", WITH_DASHBOARD, "export") / size
    broken = home | {"BROKEN": str(cases)}
    yield "`--html`, all failing", peak(folder, broken, "--all", "--html", "run.html", exits=1) / size
    yield "Other reports, all failing", peak(folder, broken, "--all", *REPORTS, exits=1) / size
    peak(folder, home | {"KILL_AT": str(cases * REPEATS * 9 // 10)}, "--all", exits=-9)
    yield "`--resume`", peak(folder, home, "--all", "--resume") / size
    files = ["--json", "new.json", "--html", "run.html", *REPORTS]
    resident = peak(folder, broken, "--all", "--baseline", "run.json", *files, exits=1)
    yield "`--baseline`, all broken, every file", resident / (size + size_of_latest(folder))


def with_cassette(folder: Path, module: str, cases: int) -> Iterator[tuple[str, float]]:
    (folder / "large.eval.py").write_text(module)
    home = {"HOME": str(folder)}
    size = cases * REPEATS * OUTPUT_BYTES
    yield "`--record`", peak(folder, home, "--all", "--record") / size
    if (folder / "large.cassette.json").stat().st_size > MAX_DOCUMENT_BYTES:
        print("  `--replay` is not measured: the cassette is over the limit of 1 GiB. Give fewer --cases.")
        return
    yield "`--replay`", peak(folder, home, "--all", "--replay") / size


def as_upload(folder: Path, module: str, cases: int) -> Iterator[tuple[str, float]]:
    (folder / "large.eval.py").write_text(module)
    home = {"HOME": str(folder)}
    elsewhere = home | {"CASES": str(CASES_IN_UPLOAD), "EVAL_DATA_DIR": str(folder / "elsewhere")}
    peak(folder, elsewhere, "--all", "--json", "run.json")
    resident = peak_of_python(folder, home, "-c", WITH_DASHBOARD, "upload")
    yield f"An upload of {CASES_IN_UPLOAD} cases", resident / (CASES_IN_UPLOAD * REPEATS * OUTPUT_BYTES)


def against_commit(folder: Path, module: str, cases: int) -> Iterator[tuple[str, float]]:
    """The base has a process of its own. Only the larger peak is known, so it is counted for both."""
    (folder / "large.eval.py").write_text(module)
    environment = {"HOME": str(folder), "PATH": os.environ["PATH"]}
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    for command in "init -q", "add .", "commit -qm base":
        subprocess.run([*git, *command.split()], cwd=folder, env=environment, check=True)
    resident = 2 * peak(folder, environment, "--all", "--against", "HEAD")
    yield "`--against`", resident / (2 * cases * REPEATS * OUTPUT_BYTES)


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


KINDS = {
    "Function, one emoji": ("fetch_text", "Emoji", [on_command_line, as_upload, in_action]),
    "Function, Cyrillic in a dict": ("fetch_dict", "Cyrillic", [on_command_line, as_upload]),
    "chat, ASCII": ("chat('any', endpoint=URL + '/v1')", "ASCII", [with_cassette]),
    "Edited reply, Cyrillic": (
        "edit_reply",
        "Cyrillic",
        [on_command_line, with_cassette, against_commit, in_action],
    ),
    "Streamed by line, ASCII": ("join_stream", "ASCII", [with_cassette]),
    "Streamed by token, ASCII": ("join_stream", "Tokens", [with_cassette]),
}
"""Each kind's subject, its alphabet, and the commands that are measured."""
SLOW_KIND = "Streamed by token, ASCII"
"""It has 125 million events, and takes an hour. It is measured only with --only."""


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
    for kind in [arguments.only] if arguments.only else [kind for kind in KINDS if kind != SLOW_KIND]:
        print(kind)
        subject, text, measurements = KINDS[kind]
        module = MODULE.format(text=text, cases=arguments.cases, subject=subject, url=url, repeats=REPEATS)
        for commands in measurements:
            with tempfile.TemporaryDirectory() as folder:
                for title, ratio in commands(Path(folder), module, arguments.cases):
                    print(f"  {title:40}{ratio:.2f}{'' if ratio < TARGET else ' (missed)'}", flush=True)
                    ratios.append(ratio)
    return int(max(ratios) >= TARGET)


if __name__ == "__main__":
    sys.exit(main())

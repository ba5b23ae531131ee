"""A project on disk that runs the real command line, and a chat endpoint on loopback."""

import contextlib
import json
import os
import re
import subprocess
import sys
import textwrap
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cmarkgfm
from cmarkgfm.cmark import Options

from support.forking import warm_python

REPOSITORY = Path(__file__).parents[2]
SAMPLES = REPOSITORY / "tests/samples"
COMMAND = [sys.executable, "-m", "ai_eval"]


def clean_environment(**extra):
    """Nothing of the developer's may steer a test, or let it reach a real provider."""
    foreign = ("EVAL_", "OPENAI_", "ANTHROPIC_", "GITHUB_", "GIT_", "LANGSMITH_", "LANGCHAIN_", "PYTEST_")
    foreign += ("PYTHON", "LC_", "TZ")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    fixed = {"OPENAI_BASE_URL": "http://127.0.0.1:9/v1", "PYTHONDONTWRITEBYTECODE": "1", "LANG": "C.UTF-8"}
    return {**kept, **fixed, **extra}


def as_github_renders(markdown):
    return cmarkgfm.github_flavored_markdown_to_html(markdown, options=Options.CMARK_OPT_UNSAFE)


@dataclass
class Result:
    code: int
    out: str
    err: str
    run: dict | None = None
    markdown: str | None = None

    @property
    def suite(self):
        return self.run["suites"][0]

    @property
    def metrics(self):
        return {metric["key"]: metric for metric in self.suite["metrics"]}

    @property
    def trials(self):
        return self.suite["trials"]


class Project:
    def __init__(self, root):
        self.root = root
        self._preloaded = ()

    def preload(self, *modules):
        """Spares `cli` and `run` the import of these modules. Name only what they would import anyway."""
        self._preloaded += modules

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        return path

    def module(self, body, name="a.eval.py"):
        """A Python module with the usual imports on its first line."""
        imports = "import asyncio, logging, os, sys, time; from ai_eval import *\n"
        return self.write(name, imports + textwrap.dedent(body).lstrip("\n"))

    def start(self, *arguments, env=None, python=sys.executable, **options):
        """Starts a command in a new interpreter, for a test that signals it or talks to it."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        options = {"cwd": self.root, "env": clean_environment(**env or {}), **pipes, **options}
        return subprocess.Popen([python, "-m", "ai_eval", *map(str, arguments)], text=True, **options)

    def cli(self, *arguments, env=None, timeout=120, fresh=False, **options):
        """Runs a command to its end, in a fork. `fresh` is for tests of imports, start-up and exit."""
        python = sys.executable if fresh or "preexec_fn" in options else warm_python(*self._preloaded)
        with self.start(*arguments, env=env, python=python, **options) as process:
            try:
                out, err = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert "Traceback (most recent call last)" not in err, err
        return Result(process.returncode, out, err)

    def run(self, *arguments, env=None, save="run.json", **options):
        """Runs everything unless the first argument is a selector, and reads what it wrote."""
        document, report = self.root / save, self.root / "report.md"
        document.unlink(missing_ok=True)
        everything = [] if arguments and not str(arguments[0]).startswith("-") else ["--all"]
        result = self.cli(
            *everything, *arguments, "--json", document, "--markdown", report, env=env, **options
        )
        result.run = json.loads(document.read_bytes()) if document.exists() else None
        result.markdown = report.read_text() if report.exists() else None
        return result


@dataclass
class Response:
    """An answer other than a plain completion."""

    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


def completion(text, finish_reason="stop", model="stand-in", **message):
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [
            {
                "index": 0,
                "finish_reason": finish_reason,
                "message": {"role": "assistant", "content": text, **message},
            }
        ],
        "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10},
    }


class ModelServer(ThreadingHTTPServer):
    """`answer` gets each request's body, and returns text, a whole body, or a `Response`."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer = lambda request: request["messages"][-1]["content"]
        self.requests, self.headers, self.paths, self.connections = [], [], [], set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        server.headers.append(self.headers)
        server.paths.append(self.path)
        server.connections.add(self.client_address)
        answer = server.answer(request)
        if not isinstance(answer, Response):
            answer = Response(body=completion(answer) if isinstance(answer, str) else answer)
        body = (answer.body if isinstance(answer.body, str) else json.dumps(answer.body)).encode()
        self.send_response(answer.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **answer.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def terminal_output(descriptor):
    """All that was drawn on a pseudo-terminal, without its escape codes."""
    drawn = b""
    with os.fdopen(descriptor, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(65536):
            drawn += chunk
    return re.sub(r"\x1b\[[\d;?]*\w", "", drawn.decode())

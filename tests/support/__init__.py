"""A project on disk that runs the real command line, and a stand-in model on loopback."""

import contextlib
import json
import os
import re
import subprocess
import sys
import textwrap
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cmarkgfm
from cmarkgfm.cmark import Options

from support.forking import warm_python
from support.providers import last_text, respond, sdk_environment
from support.providers.script import Call as Call
from support.providers.script import Fails, Response, Says

REPOSITORY = Path(__file__).parents[2]
SAMPLES = REPOSITORY / "tests/samples"
COMMAND = [sys.executable, "-m", "ai_eval"]


def clean_environment(**extra):
    """Nothing of the developer's may steer a test, or let it reach a real provider."""
    foreign = ("EVAL_", "OPENAI_", "ANTHROPIC_", "GITHUB_", "GIT_", "LANGSMITH_", "LANGCHAIN_", "PYTEST_")
    foreign += ("AWS_", "AZURE_", "GEMINI_", "GOOGLE_", "OLLAMA_", "PYTHON", "LC_", "TZ")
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
    """A stand-in for a model's provider. It answers in the wire format that the request's path asks for.

    `answer` gets each request's body, and returns text, `Says`, `Fails`, a whole body, or a `Response`.
    `provider` adds the habits of one who serves OpenAI's format: "openai", "azure", "openrouter", "deepseek",
    "xai", "local" (thinks in `<think>` tags) or "local-template" (the opening tag is missing).
    `before_piece` gets the number of each piece of a stream before it is sent. If it returns False, the
    connection is dropped there.
    """

    daemon_threads = True
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        self.environ = sdk_environment(self.origin)
        self.answer = last_text
        self.provider = None
        self.before_piece = lambda number: True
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
        if isinstance(answer, str | Says | Fails):
            answer = respond(answer, request, self.path, server.provider)
        elif not isinstance(answer, Response):
            answer = Response(body=answer)
        body = answer.body
        if isinstance(body, Iterator):
            self._send_head(answer, {"Transfer-Encoding": "chunked"})
            self._send_pieces(body)
            return
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self._send_head(answer, {"Content-Length": len(body)})
        self.wfile.write(body)

    def _send_head(self, response, framing):
        self.send_response(response.status)
        for name, value in {"Content-Type": "application/json", **framing, **response.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send_pieces(self, pieces):
        for number, piece in enumerate(pieces):
            if self.server.before_piece(number) is False:
                self.close_connection = True
                return
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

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

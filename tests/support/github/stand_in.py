"""A stand-in for the part of GitHub's API that ai-eval uses, on loopback, over a real git repository."""

import json
import re
import shutil
import subprocess
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

GIT = shutil.which("git")
REPOSITORY = {"id": 1, "full_name": "acme/shop"}
FORK = {"id": 2, "full_name": "outsider/shop"}
WORKFLOW_BOT = {"login": "github-actions[bot]", "type": "Bot"}
WRITE_TOKEN, READ_TOKEN = "ghs_canWrite0123456789", "ghs_readsOnly0123456789"
PERSONAL_TOKEN, APP_TOKEN = "ghp_personal0123456789", "ghs_ofAnApp0123456789"
AUTHORS = {
    WRITE_TOKEN: WORKFLOW_BOT,
    READ_TOKEN: WORKFLOW_BOT,
    PERSONAL_TOKEN: {"login": "release-account", "type": "User"},
    APP_TOKEN: {"login": "shop-ci[bot]", "type": "Bot"},
}
NOT_FOUND = (404, {"message": "Not Found"})
DENIED = (403, {"message": "Resource not accessible by integration"})
Json = dict[str, Any]


@dataclass
class Exchange:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: Any
    status: int = 0
    reply: Any = None
    reply_headers: dict[str, str] = field(default_factory=dict)
    injected: bool = False

    @property
    def author(self) -> Json | None:
        return AUTHORS.get(self.headers.get("Authorization", "").removeprefix("Bearer "))


@dataclass
class Fault:
    """The next `times` requests that match get this reply; with `landed`, after they took effect."""

    request: str
    status: int
    times: float = 1
    headers: dict[str, str] = field(default_factory=lambda: {"Retry-After": "0"})
    message: str = "Trouble"
    landed: bool = False


class StandIn:
    def __init__(self, git_folder: Path) -> None:
        self.git_folder = git_folder
        self.runs: dict[int, Json] = {}
        self.artifacts: list[Json] = []
        self.archives: dict[int, bytes] = {}
        self.pulls: dict[int, Json] = {}
        self.comments: dict[int, list[Json]] = {}
        self.events: dict[int, list[Json]] = {}
        self.faults: list[Fault] = []
        self.storage_is_full = False
        self.traffic: list[Exchange] = []
        self.storage_traffic: list[Exchange] = []
        self.on_request: Callable[[Exchange], None] = lambda _: None
        self.ids = count(1000)
        self._clock = datetime(2026, 1, 1, tzinfo=UTC)
        self._servers = [_serve(self._answer), _serve(self._answer_storage)]
        self.url, self.storage_url = (f"http://127.0.0.1:{each.server_port}" for each in self._servers)

    def close(self) -> None:
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def now(self) -> str:
        self._clock += timedelta(seconds=10)
        return self._clock.strftime("%Y-%m-%dT%H:%M:%SZ")

    def add_artifact(self, run_id: int, name: str, archive: bytes, **fields: Any) -> Json:
        run = self.runs[run_id]
        uploader = {key: run[key] for key in ("id", "head_branch", "head_sha")}
        uploader |= {"repository_id": REPOSITORY["id"], "head_repository_id": run["head_repository"]["id"]}
        artifact = {"id": next(self.ids), "name": name, "size_in_bytes": len(archive), "expired": False}
        artifact |= {"created_at": self.now(), "workflow_run": uploader, **fields}
        self.artifacts.append(artifact)
        self.archives[artifact["id"]] = archive
        return artifact

    def add_comment(self, number: int, user: Json, body: str) -> Json:
        comment = {"id": next(self.ids), "user": user, "body": body}
        self.comments.setdefault(number, []).append(comment)
        return comment

    def _answer_storage(self, exchange: Exchange) -> None:
        self.storage_traffic.append(exchange)
        if exchange.method == "GET":
            exchange.status, exchange.reply = 200, self.archives[int(exchange.path[1:])]
            return
        run_id, name = int(exchange.query["run"]), exchange.query["name"]
        if self.storage_is_full:
            exchange.status = 403
            return
        taken = [
            each for each in self.artifacts if (each["workflow_run"]["id"], each["name"]) == (run_id, name)
        ]
        if re.search(r'[":<>|*?\\/]', name) or (taken and exchange.query["overwrite"] != "true"):
            exchange.status = 409
            return
        self.artifacts = [each for each in self.artifacts if each not in taken]
        exchange.status, exchange.reply = 201, self.add_artifact(run_id, name, exchange.body)

    def _answer(self, exchange: Exchange) -> None:
        self.traffic.append(exchange)
        self.on_request(exchange)
        line = f"{exchange.method} {exchange.path}"
        fault = next((each for each in self.faults if each.times and re.search(each.request, line)), None)
        if fault is None or fault.landed:
            exchange.status, exchange.reply = self._route(exchange)
        if fault:
            fault.times -= 1
            exchange.status, exchange.reply = fault.status, {"message": fault.message}
            exchange.reply_headers, exchange.injected = fault.headers, True

    def _route(self, exchange: Exchange) -> tuple[int, Any]:
        if exchange.author is None:
            return 401, {"message": "Bad credentials"}
        if exchange.method != "GET" and exchange.headers["Authorization"].endswith(READ_TOKEN):
            return DENIED
        parts = exchange.path.removeprefix(f"/repos/{REPOSITORY['full_name']}").split("/")[1:]
        if exchange.method != "GET":
            return self._write_comment(exchange, parts)
        query = exchange.query
        match parts:
            case ["user"]:
                return (200, exchange.author) if exchange.author["type"] == "User" else DENIED
            case ["actions", "artifacts"]:
                named = [each for each in self.artifacts if query.get("name") in (None, each["name"])]
                # GitHub promises no order, so give one that is neither oldest nor newest first.
                return self._page(exchange, named[1::2] + named[::2], "artifacts")
            case ["actions", "artifacts", number, "zip"]:
                if int(number) not in self.archives:
                    return 410, {"message": "Artifact has expired"}
                exchange.reply_headers["Location"] = f"{self.storage_url}/{number}?sig=signature"
                return 302, None
            case ["actions", "runs"]:
                return self._page(exchange, self._runs_matching(query), "workflow_runs")
            case ["actions", "workflows", file, "runs"]:
                if any(run["path"].endswith(f"/{file}") for run in self.runs.values()):
                    runs = [run for run in self._runs_matching(query) if run["path"].endswith(f"/{file}")]
                    return self._page(exchange, runs, "workflow_runs")
            case ["actions", "runs", number] if int(number) in self.runs:
                return 200, self.runs[int(number)]
            case ["actions", "runs", number, "artifacts"]:
                its = [each for each in self.artifacts if each["workflow_run"]["id"] == int(number)]
                return self._page(exchange, its, "artifacts")
            case ["commits"] if commits := self._git("rev-list", query["sha"]):
                return self._page(exchange, [{"sha": sha} for sha in commits])
            case ["git", "commits", sha] if commits := self._git("rev-list", "--parents", "-1", sha):
                return 200, {"sha": sha, "parents": [{"sha": parent} for parent in commits[1:]]}
            case ["compare", pair] if commits := self._git("merge-base", *pair.split("...")):
                return 200, {"merge_base_commit": {"sha": commits[0]}}
            case ["pulls"]:
                pulls = [each for each in self.pulls.values() if each["state"] == query["state"]]
                return self._page(
                    exchange, [each for each in pulls if each["head"]["label"] == query["head"]]
                )
            case ["pulls", number] if int(number) in self.pulls:
                return 200, self.pulls[int(number)]
            case ["issues", number, "events"]:
                return self._page(exchange, self.events.get(int(number), []))
            case ["issues", number, "comments"]:
                return self._page(exchange, self.comments.get(int(number), []))
        return NOT_FOUND

    def _runs_matching(self, query: dict[str, str]) -> list[Json]:
        fields = {"head_sha": "head_sha", "event": "event", "branch": "head_branch"}
        wanted = {fields[key]: value for key, value in query.items() if key in fields}.items()
        runs = [run for run in reversed(self.runs.values()) if all(run[k] == v for k, v in wanted)]
        if "created" in query:
            latest = datetime.fromisoformat(query["created"].removeprefix("<="))
            runs = [run for run in runs if datetime.fromisoformat(run["created_at"]) <= latest]
        return runs

    def _write_comment(self, exchange: Exchange, parts: list[str]) -> tuple[int, Any]:
        text = exchange.body["body"]
        if len(text) > 65_536:
            return 422, {"message": "Validation Failed"}
        match exchange.method, parts:
            case "POST", ["issues", number, "comments"]:
                return 201, self.add_comment(int(number), exchange.author, text)
            case "PATCH", ["issues", "comments", number]:
                for comment in (each for thread in self.comments.values() for each in thread):
                    if comment["id"] == int(number):
                        comment["body"] = text
                        return 200, comment
        return NOT_FOUND

    def _page(self, exchange: Exchange, items: list[Json], under: str | None = None) -> tuple[int, Any]:
        size, page = min(int(exchange.query.get("per_page", 30)), 100), int(exchange.query.get("page", 1))
        if page * size < len(items):
            following = urlencode({**exchange.query, "page": page + 1})
            exchange.reply_headers["Link"] = f'<{self.url}{exchange.path}?{following}>; rel="next"'
        shown = items[(page - 1) * size : page * size]
        return 200, {"total_count": len(items), under: shown} if under else shown

    def _git(self, *arguments: str) -> list[str]:
        command = [GIT, "--git-dir", str(self.git_folder / ".git"), *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout.split()


def _serve(answer: Callable[[Exchange], None]) -> ThreadingHTTPServer:
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def handle_one(self) -> None:
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.headers.get("Content-Type") == "application/json":
                body = json.loads(body)
            # The names of headers have no letter case, and urllib changes it.
            headers = {name.replace("Github", "GitHub"): value for name, value in self.headers.items()}
            exchange = Exchange(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
            with lock:
                answer(exchange)
                data = (
                    exchange.reply
                    if isinstance(exchange.reply, bytes)
                    else json.dumps(exchange.reply).encode()
                )
            if not exchange.status:  # A fault of status 0 hangs up.
                return
            self.send_response(exchange.status)
            for name, value in {**exchange.reply_headers, "Content-Length": str(len(data))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PATCH = handle_one

        def log_message(self, *_: Any) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    return server

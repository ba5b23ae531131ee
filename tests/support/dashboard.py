"""A dashboard on loopback, in this process or as `ai-eval serve`, and runs to fill it with."""

import json
import re
import socket
import threading
from contextlib import contextmanager

import requests
import uvicorn

import ai_eval
from ai_eval import Case, Suite
from ai_eval.core.run import Origin
from ai_eval.core.settings import Settings
from ai_eval.integrity.sealing import seal
from ai_eval.server.app import create_app
from ai_eval.server.settings import ServerSettings
from ai_eval.server.workspace import Workspace
from support import wait_until

ENCRYPTION = {"EVAL_ENCRYPTION_KEY": "ab" * 32}
TOKEN = "a-token-of-some-length"
KEY = "sk-stored-0123456789"
CAPITALS = {"Peru": "Lima", "Kenya": "Nairobi", "Norway": "Oslo", "Ghana": "Accra"}
GEOGRAPHY = {
    "name": "geography",
    "model": "good",
    "endpoint": "staging",
    "cases": [{"id": land, "input": land, "expected": city} for land, city in CAPITALS.items()],
}


def geographer(request):
    """The model `good` knows every capital, and any other knows Peru's alone."""
    land = request["messages"][-1]["content"]
    if request["model"] == "good":
        return f"It is {CAPITALS[land]}."
    return "Perhaps Lima."


class Client:
    def __init__(self, url):
        self.url = url
        self.session = requests.Session()

    def request(self, method, path, **options):
        return self.session.request(method, self.url + path, timeout=60, **options)

    def _answer(self, response, status):
        assert response.status_code == status if status else response.ok, response.text
        return response.json() if response.content else None

    def get(self, path, status=None, **params):
        return self._answer(self.request("GET", f"/api{path}", params=params), status)

    def post(self, path, status=None, /, **body):
        return self._answer(self.request("POST", f"/api{path}", json=body), status)

    def refusal(self, path, status, /, **body):
        problems = self.post(path, status, **body)["problems"]
        return "\n".join(" ".join(str(part) for part in each.values() if part) for each in problems)

    def page(self, path, **params):
        response = self.request("GET", path, params=params)
        assert response.status_code == 200, response.text
        return response.text

    def store(self, suite):
        return self.post("/suites", file_name="a.eval.json", text=json.dumps(suite))

    def ended(self, id):
        wait_until(lambda: self.get(f"/runs/{id}")["state"] != "running")
        return self.get(f"/runs/{id}")

    def run(self, suite="geography", **options):
        return self.ended(self.post("/runs", 202, suite=suite, **options)["id"])

    def upload(self, run):
        return self.post("/uploads", 201, **run.to_dict())["id"]


@contextmanager
def in_process(folder, **environ):
    app = create_app(ServerSettings.read(environ), Workspace(folder, Settings(), environ))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client = Client(f"http://127.0.0.1:{listener.getsockname()[1]}")
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield client
        finally:
            client.session.close()
            server.should_exit = True
            thread.join(60)


@contextmanager
def served(project, **env):
    """The client has `process`, and `urls`, one for each port."""
    with project.start("serve", "--port", "0", env=env) as process:
        try:
            urls = re.findall(r"http://\S+", process.stdout.readline())
            assert urls, process.stderr.read()
            client = Client(urls[0])
            client.process, client.urls = process, urls
            yield client
        finally:
            process.terminate()
            errors = process.communicate(timeout=60)[1]
    assert "Traceback" not in errors, errors


def run_of(answers, *, name="quiz", baseline=None, branch=None, cases=None, subject="one", **options):
    """A run in which each case must say "yes". A list of answers gives one to each attempt."""

    def task(id, trial):
        answer = answers[id]
        if isinstance(answer, Exception):
            raise answer
        return answer[(trial.attempt - 1) % len(answer)] if isinstance(answer, list) else answer

    dataset = cases or [Case(id, "yes", id=id) for id in answers]
    run = ai_eval.run(Suite(name=name, dataset=dataset, task=task, **options), baseline=baseline)
    if branch:
        run.origin = Origin("c0ffee" + "0" * 34, branch)
    for suite in run.suites:
        suite.subject_digest = subject  # its own would take in the answers
    seal(run)
    return run

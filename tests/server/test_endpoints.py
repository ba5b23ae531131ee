import json
import os
import pty
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import Response, clean_environment, terminal_output
from support.dashboard import ENCRYPTION, GEOGRAPHY, KEY, geographer, in_process

WRONG = {"EVAL_ENCRYPTION_KEY": "cd" * 32}


def add(project, url, key, env=ENCRYPTION):
    with project.write("key.txt", key.encode()).open() as given:
        return project.cli("endpoint", "add", "staging", "--base-url", url, env=env, stdin=given)


def stored_bytes(project):
    return b"".join(file.read_bytes() for file in (project.root / ".ai-eval").rglob("*") if file.is_file())


@pytest.mark.slow
def test_the_command_line_stores_an_endpoint_and_a_run_names_it(project, server):
    server.answer = lambda request: f"{geographer(request)} My key is {KEY}"
    project.write("geo.eval.json", json.dumps(GEOGRAPHY))
    assert "with its key" in add(project, server.url, f"\ufeff{KEY}\r\n").out
    assert project.cli("endpoint", "list").out.split()[3:] == ["staging", "stored", server.url]
    assert project.cli("--check").code == 0  # with no encryption key

    result = project.run(env=ENCRYPTION)
    assert result.code == 0 and server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert result.trials[0]["output"] == "It is Lima. My key is ***"
    assert KEY.encode() not in stored_bytes(project)

    for env, cause in (({}, "EVAL_ENCRYPTION_KEY is not set"), (WRONG, "is not the one")):
        refused = project.run(env=env)
        assert refused.code == 2 and cause in refused.err
    assert "Did you mean 'staging'" in project.cli("endpoint", "remove", "stagin").err
    assert project.cli("endpoint", "remove", "staging").code == 0
    assert "'staging' is neither" in project.cli("--check").err


@pytest.mark.slow
def test_a_prompt_does_not_echo_the_key(project, dashboard):
    ours, theirs = pty.openpty()
    arguments = ["endpoint", "add", "staging", "--base-url", "http://127.0.0.1:9/v1"]
    with project.start(*arguments, env=ENCRYPTION, stdin=theirs, start_new_session=True) as process:
        assert process.stderr.read(7) == "API key"
        os.write(ours, f"{KEY}\n".encode())
        assert "with its key" in process.communicate(timeout=60)[0]
    os.close(theirs)
    assert KEY not in terminal_output(ours)
    assert dashboard.get("/endpoints")[0]["has_key"]


@pytest.mark.slow
def test_other_commands_need_nothing_of_the_server_and_check_opens_no_store(project, server):
    project.write("geo.eval.json", json.dumps({**GEOGRAPHY, "endpoint": server.url}))
    script = """
import os, sys
from ai_eval.cli.main import main
assert main(["--check"]) == 0 and not os.path.exists(".ai-eval")
assert main(["--all", "--no-fail"]) == main(["runs"]) == main(["endpoint", "list"]) == 0
import ai_eval.cli.github
print({"ai_eval.server", "cryptography", "fastapi", "jinja2", "starlette", "uvicorn"} & set(sys.modules))
sys.modules["fastapi"] = None
assert main(["serve"]) == 2
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=project.root,
        env=clean_environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and done.stdout.endswith("set()\n"), done.stderr
    assert "pip install 'ai-eval-action[server]'" in done.stderr


@pytest.mark.slow
def test_a_key_is_never_shown_and_a_new_url_drops_it(stocked, server, project):
    server.answer = lambda request: Response(401, {"error": {"message": f"{KEY} is wrong"}})
    id = stocked.run()["id"]
    mistyped = stocked.request("POST", "/api/endpoints", json={"name": 1, "key": KEY})
    shown = [stocked.page(path) for path in ("/settings?edit=staging", "/api/endpoints", f"/runs/{id}")]
    assert "*** is wrong" in shown[2] and KEY not in "".join([*shown, mistyped.text])
    assert KEY.encode() not in stored_bytes(project)

    server.answer = geographer
    assert stocked.post("/endpoints", name="staging", base_url=server.url)["has_key"]
    assert not stocked.post("/endpoints", name="staging", base_url=server.url + "/other")["has_key"]
    assert not stocked.post("/endpoints", name="staging", base_url=server.url)["has_key"]
    assert stocked.run()["state"] == "pass" and "Authorization" not in server.headers[-1]


@pytest.mark.parametrize(
    ("environ", "cause"),
    [({}, "is not set"), ({"EVAL_ENCRYPTION_KEY": "secret"}, "64 hex digits"), (WRONG, "is not the one")],
)
@pytest.mark.slow
def test_a_wrong_encryption_key_destroys_nothing(stocked, server, tmp_path, environ, cause):
    with in_process(tmp_path / ".ai-eval", **environ) as other:
        assert cause in other.refusal("/runs", 422, suite="geography")
        assert cause in other.refusal("/endpoints/staging/test", 422)
        for name in ("staging", "second"):
            assert cause in other.refusal(
                "/endpoints", 422, name=name, base_url=server.url, key="another-key"
            )
        assert not other.post("/endpoints", name="local", base_url=server.url)["has_key"]
    assert stocked.run()["state"] == "pass" and server.headers[0]["Authorization"] == f"Bearer {KEY}"


@pytest.mark.slow
def test_what_cannot_be_an_endpoint_is_refused(dashboard):
    for fields, cause in [
        ({"name": "a/b"}, "can't be an endpoint's name"),
        ({"base_url": "127.0.0.1:9"}, "is not a URL"),
        ({"base_url": "http://me:word@127.0.0.1:9"}, "credential"),
        ({"base_url": "http://127.0.0.1:9?api-key=word"}, "credential"),
        ({"key": "two\nlines"}, "unusual character"),
    ]:
        body = {"name": "a", "base_url": "http://127.0.0.1:9", **fields}
        assert cause in dashboard.refusal("/endpoints", 422, **body)
    assert dashboard.get("/endpoints") == []


class Models(BaseHTTPRequestHandler):
    def do_GET(self):
        given = self.headers["Authorization"]
        listed = {"data": [{"id": "small"}, {"id": "large"}]} if self.path == "/v1/models" else []
        self.send_response(200 if given == f"Bearer {KEY}" else 401)
        self.end_headers()
        self.wfile.write(json.dumps(listed if given == f"Bearer {KEY}" else f"{given} is unknown").encode())

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_the_connection_test_tells_each_outcome(dashboard):
    def tried(path, key):
        dashboard.post("/endpoints", name="a", base_url=f"http://127.0.0.1:{port}{path}", key=key)
        return dashboard.post("/endpoints/a/test")

    with HTTPServer(("127.0.0.1", 0), Models) as listener:
        port = listener.server_port
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        good, refused, astray = tried("/v1", KEY), tried("/v1", "a-mistaken-key"), tried("", KEY)
        listener.shutdown()
    down = tried("/v1", KEY)
    assert [each["ok"] for each in (good, refused, astray, down)] == [True, False, False, False]
    assert good["models"] == ["small", "large"] and "/v1" in astray["message"]
    assert "401" in refused["message"] and "Bearer *** is unknown" in refused["message"]
    assert "Is it running" in down["message"]

"""A company's own certificate authority is trusted through SSL_CERT_FILE."""

import json
import shutil
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import completion

from ai_eval import Case, Suite, chat, http, run
from ai_eval.github.client import ApiError, Client


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(completion("a")).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    """The URL of a TLS server, and the bundle that vouches for it."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem"
    )
    command += " -subj /CN=company -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}", str(folder / "ca.pem")
        server.shutdown()


@pytest.mark.parametrize(
    "task", [lambda url: chat("m", endpoint=url), lambda url: http(url, path="choices[0].message.content")]
)
@pytest.mark.slow
def test_for_models_and_http_subjects(library, project, company, monkeypatch, task):
    url, bundle = company
    project.write("ai-eval.toml", "retries = 0")
    suite = Suite("s", [Case("a", "a")], task=task(url))
    error = run(suite).suites[0].trials[0].error
    assert "certificate is not trusted" in error
    assert "SSL_CERT_FILE" in error
    monkeypatch.setenv("SSL_CERT_FILE", bundle)
    assert run(suite).verdict == "pass"
    wrong_host = Suite("s", [Case("a", "a")], task=task(url.replace("127.0.0.1", "localhost")))
    assert "mismatch" in run(wrong_host).suites[0].trials[0].error


def test_for_github(company, monkeypatch):
    url, bundle = company
    with pytest.raises(ApiError, match="SSLError"):
        Client(url, "token").request("POST", "/a", dict)
    monkeypatch.setenv("SSL_CERT_FILE", bundle)
    assert Client(url, "token").request("POST", "/a", dict)["object"] == "chat.completion"

"""How our own client reaches a host: proxies, authorities, logins and kept connections, all on loopback."""

import base64
import gzip
import json
import os
from pathlib import Path

import pytest
import trustme
from support import ModelServer, completion
from support.providers.script import Response
from support.proxies import ForwardProxy, TlsServer

from ai_eval import Case, Suite, chat, http, replay, run

PROXY_PASSWORD = "the-proxys-password"


@pytest.fixture(autouse=True)
def plain_network(library, monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE")) or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    Path("ai-eval.toml").write_text("retries = 0")


@pytest.fixture
def started(request):
    def start(server):
        request.addfinalizer(server.stop)
        return server

    return start


@pytest.fixture
def authority():
    authority = trustme.CA()
    authority.cert_pem.write_to_path("authority.pem")
    return authority


def trial_at(url, **options):
    return run(Suite("s", [Case("Hi", "Hi")], task=chat("m", endpoint=url)), **options).suites[0].trials[0]


@pytest.mark.parametrize("variable", ["{scheme}_proxy", "{SCHEME}_PROXY", "ALL_PROXY"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_carries_the_same_request(scheme, variable, started, authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
    server = started(TlsServer(authority) if scheme == "https" else ModelServer())
    proxy = started(ForwardProxy(server))
    trial_at(server.url, record=(direct := replay.create()))
    monkeypatch.setenv(variable.format(scheme=scheme, SCHEME=scheme.upper()), proxy.url)
    assert trial_at(server.url, record=(proxied := replay.create())).output == "Hi"
    (head,) = proxy.heads
    assert base64.b64encode(f"user:{PROXY_PASSWORD}".encode()) in head
    assert [call.request for call in proxied.calls] == [call.request for call in direct.calls]


@pytest.mark.parametrize(
    ("variables", "is_proxied"),
    [
        ({"HTTP_PROXY": "{address}"}, True),
        ({"HTTP_PROXY": "{url}", "NO_PROXY": "example.com"}, True),
        ({"HTTP_PROXY": "{url}", "NO_PROXY": "example.com, 127.0.0.1"}, False),
        ({"HTTP_PROXY": "{url}", "no_proxy": "127.0.0.0/8"}, False),
        ({"HTTP_PROXY": "{url}", "NO_PROXY": "*"}, False),
        ({"HTTPS_PROXY": "{url}"}, False),
        ({"HTTP_PROXY": ""}, False),
    ],
)
def test_the_variables_decide_on_the_proxy(variables, is_proxied, server, started, monkeypatch):
    proxy = started(ForwardProxy(server))
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(url=proxy.url, address=proxy.url.partition("@")[2]))
    assert trial_at(server.url).output == "Hi"
    assert len(proxy.heads) == is_proxied


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_proxy_behind_tls_is_trusted_like_a_host(variable, started, authority, monkeypatch):
    server = started(TlsServer(authority))
    proxy = started(ForwardProxy(server, authority))
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    assert "can't reach" in trial_at(server.url).error
    assert not proxy.heads
    monkeypatch.setenv(variable, "authority.pem")
    assert (trial_at(server.url).output, len(proxy.heads)) == ("Hi", 1)


@pytest.mark.parametrize("proxy", ["ftp://user:{}@127.0.0.1:9", "http://user:{}@127.0.0.1:port"])
def test_a_proxy_that_cannot_be_used_is_named_without_its_password(proxy, server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.format(PROXY_PASSWORD))
    error = trial_at(server.url).error
    assert "HTTP_PROXY" in error
    assert PROXY_PASSWORD not in error
    assert not server.requests


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_bundle_is_trusted_and_a_missing_one_is_named(variable, started, authority, monkeypatch):
    server = started(TlsServer(authority))
    monkeypatch.setenv(variable, "authority.pem")
    assert trial_at(server.url).output == "Hi"
    monkeypatch.setenv(variable, "gone.pem")
    assert f"gone.pem (No such file or directory). Correct {variable}." in trial_at(server.url).error


def test_a_login_in_the_url_is_sent_as_a_header_and_never_stored(server):
    result = run(
        Suite(
            "s", [Case("Hi", "Hi")], task=chat("m", endpoint=server.url.replace("//", "//me:open%40sesame@"))
        )
    )
    assert server.headers[0]["Authorization"] == "Basic " + base64.b64encode(b"me:open@sesame").decode()
    assert server.paths == ["/v1/chat/completions"]
    result.save("run.json")
    assert "sesame" not in Path("run.json").read_text()


def test_a_header_replaces_ours_in_any_case_and_a_url_is_encoded(server):
    server.answer = lambda _: {"a": 1}
    task = http(f"{server.origin}/é b?q={{input}}#part", headers={"content-type": "application/vnd.api+json"})
    assert run(Suite("s", [Case("x&y", "a")], task=task)).suites[0].trials[0].output == {"a": 1}
    assert server.headers[0].get_all("Content-Type") == ["application/vnd.api+json"]
    assert server.paths == ["/%C3%A9%20b?q=x%26y"]


@pytest.mark.parametrize("value", ["hidden\r\nX-Other: 1", "hidden\n folded", "hidden€"])
def test_a_header_that_http_forbids_is_refused_unseen(server, value):
    task = http(server.origin, headers={"X-Note": value})
    error = run(Suite("s", [Case("a", "a")], task=task)).suites[0].trials[0].error
    assert "HTTP forbids" in error
    assert "hidden" not in error
    assert not server.requests


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_compressed_reply_is_read(server, is_chunked):
    whole = gzip.compress(json.dumps(completion("Hi")).encode())
    body = iter([whole[:20], whole[20:]]) if is_chunked else whole
    server.answer = lambda _: Response(body=body, headers={"Content-Encoding": "gzip"})
    assert trial_at(server.url).output == "Hi"


def test_a_reply_that_is_cut_short_is_no_output(server):
    server.answer = lambda _: Response(body=b"12", headers={"Content-Length": 5, "Connection": "close"})
    trial = run(Suite("s", [Case("a", "12")], task=http(server.origin))).suites[0].trials[0]
    assert "was lost (IncompleteRead)" in trial.error


def test_a_stray_space_and_a_stale_length_do_no_harm(server):
    server.answer = lambda request: request
    task = http(f" {server.origin}", headers={"Content-Length": "2"}, path="input")
    assert run(Suite("s", [Case("Hi", "Hi")], task=task)).verdict == "pass"


@pytest.mark.parametrize(("password", "sent"), [("%C3%A9", b"\xe9"), ("%E2%82%AC", "€".encode())])
def test_a_password_that_is_not_ascii_is_sent_whole(server, password, sent):
    trial_at(server.url.replace("//", f"//me:{password}@"))
    assert base64.b64decode(server.headers[0]["Authorization"].split()[1]) == b"me:" + sent


def test_calls_share_a_connection(started, authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
    server = started(TlsServer(authority))
    run(
        Suite("s", [Case(f"{n}", f"{n}") for n in range(5)], task=chat("m", endpoint=server.url)),
        concurrency=1,
    )
    assert (len(server.requests), len(server.connections)) == (5, 1)

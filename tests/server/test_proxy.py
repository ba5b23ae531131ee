"""`ai-eval serve` behind a proxy with TLS, set up as the manual says, and the manual's upload from CI."""

import html
import os
import re
import subprocess

import pytest
import requests
from support import REPOSITORY, Project, clean_environment
from support.dashboard import TOKEN, served
from support.forking import warm_scripts
from support.tls_proxy import NAME, tls_proxy

pytestmark = pytest.mark.slow

BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with (
        served(Project(folder), EVAL_TOKEN=TOKEN, EVAL_ALLOWED_HOSTS=NAME) as client,
        tls_proxy(client.url, folder) as proxy,
    ):
        yield proxy


def ask(proxy, method, path, headers=(), **options):
    """Sends a request that is addressed to the proxy's name, and follows no redirect."""
    headers = {"Host": proxy.named_url.removeprefix("https://"), **dict(headers)}
    options |= {"verify": proxy.authority, "allow_redirects": False, "timeout": 60}
    return requests.request(method, proxy.url + path, headers=headers, **options)


def test_a_session_is_secure_and_nothing_leads_back_to_plain_http(proxy):
    assert ask(proxy, "GET", "/suites").status_code == 401
    for headers in ({"Origin": proxy.named_url}, {}):  # A browser names its origin, and a script does not.
        signed_in = ask(proxy, "POST", "/api/session", headers, json={"token": TOKEN})
        cookie, *attributes = signed_in.headers["Set-Cookie"].split("; ")
        assert {"Secure", "HttpOnly", "SameSite=lax"} <= set(attributes)
    session = {"Cookie": cookie}
    for path in ("/", "/suites", "/settings", "/api", "/api/openapi.json"):
        page = ask(proxy, "GET", path, session)
        assert page.status_code == 200 and f"http://{NAME}" not in page.text, path
    for path in ("/suites/", "/api/runs/", "/static", "/static/"):
        assert ask(proxy, "GET", path, session).status_code == 404, path
    assert ask(proxy, "DELETE", "/api/session", {**session, "Origin": proxy.named_url}).status_code == 204
    assert ask(proxy, "GET", "/", session).status_code == 401


def test_forwarded_headers_let_no_other_site_or_name_in(proxy, monkeypatch):
    def store(**headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        endpoint = {"name": "a", "base_url": "http://127.0.0.1:9/v1"}
        return ask(proxy, "POST", "/api/endpoints", BEARER | headers, json=endpoint)

    assert store(Origin=proxy.named_url).status_code == 200
    assert store(Origin="https://other.example", X_Forwarded_Host="other.example").status_code == 403
    assert store(Origin=f"https://{NAME}:1").status_code == 403
    assert store(Origin=proxy.named_url.replace("https", "http")).status_code == 403
    assert "EVAL_ALLOWED_HOSTS" in store(Host="other.example", X_Forwarded_Host=NAME).text
    monkeypatch.setattr(proxy, "passes_host", False)
    assert "pass the Host header on" in store(Origin=proxy.named_url).text


def test_the_documented_upload_sends_green_and_red_runs_and_keeps_their_exit_codes(proxy, project):
    manual = (REPOSITORY / "docs/guides/dashboard.md").read_text()
    (snippet,) = re.findall(r"```sh\n([^`]*/api/uploads[^`]*)```", manual)
    snippet = snippet.replace("https://evals.example.com", proxy.url)
    on_page = re.search(r"(?s)<pre>(.*?)</pre>", ask(proxy, "GET", "/api", BEARER).text)[1]
    assert html.unescape(re.sub("<.*?>", "", on_page)).replace(proxy.named_url, proxy.url) == snippet.strip()

    def job(answer, token=TOKEN):
        """Runs it as a step of GitHub Actions is run, which ends at the first command that fails."""
        project.module(f"suite = Suite('ci', [Case('{answer}', 'yes')], task=str)")
        path = warm_scripts() + os.pathsep + os.environ["PATH"]
        env = clean_environment(PATH=path, EVAL_TOKEN=token, CURL_CA_BUNDLE=proxy.authority, no_proxy="*")
        command = ["bash", "-ec", snippet]
        return subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True, timeout=120)

    assert [job("yes").returncode, job("no").returncode] == [0, 1]
    refused = job("yes", token="another")
    assert refused.returncode and "needs its token" in refused.stdout
    listed = ask(proxy, "GET", "/api/runs", BEARER).json()["items"]
    assert [(run["state"], run["altered"]) for run in listed] == [("fail", False), ("pass", False)]

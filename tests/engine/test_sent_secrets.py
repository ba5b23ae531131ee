"""Whatever was sent as a credential is masked, wherever it came from."""

import base64
import json

import pytest
from support import Fails

from ai_eval.util.credentials import credentials_in_headers, credentials_in_urls
from ai_eval.util.secrets import Masker

KEY = "zq7-never-stored-41"
SENDS = {
    "bearer": "requests.post(URL, json={}, headers={'Authorization': 'Bearer ' + key})",
    "header": "httpx.post(URL, json={}, headers={'x-goog-api-key': key})",
    "query": "urllib.request.urlopen(URL + '?key=' + key, b'{}')",
    "login": "requests.post(URL.replace('//', '//me:' + key + '@'), json={})",
}


def everything_written(project, result):
    files = [path for path in project.root.rglob("*") if path.is_file() and path.name != "secret.txt"]
    return result.out + result.err + "".join(path.read_bytes().decode("latin-1") for path in files)


@pytest.mark.slow
@pytest.mark.parametrize("send", SENDS.values(), ids=SENDS)
def test_a_key_is_masked_even_in_what_came_before_it_was_sent(project, server, send):
    server.answer = lambda _: {}
    project.write("secret.txt", KEY)
    project.module(f"""
        import httpx, requests, urllib.request
        from ai_eval.replay import recorded
        URL = {server.origin!r} + "/search"

        @recorded
        def ask(question):
            return "it is " + question

        def app(question, trial):
            key = open("secret.txt").read()
            print("using", key)
            trial.step(key)
            answer = ask(key)
            {send}
            if question == "raise":
                raise ValueError("refused " + key)
            return answer

        suite = Suite("s", [Case(os.environ["ASK"], "b")], task=app)
    """)
    for question in ("return", "raise"):
        result = project.run("--record", env={"ASK": question})
        assert result.trials[0]["logs"] == "using ***\n"
        assert "it is ***" in (project.root / "a.cassette.json").read_text()
        assert KEY not in everything_written(project, result)


@pytest.mark.slow
def test_a_key_given_to_an_sdk_and_echoed_by_the_provider(library, server):
    import openai

    from ai_eval import Case, Suite, run

    server.answer = lambda _: Fails(401, f"Incorrect API key provided: {KEY}")
    client = openai.OpenAI(base_url=server.url, api_key=KEY)
    task = lambda text: client.responses.create(model="m", input=text)  # noqa: E731
    assert "provided: ***" in run(Suite("s", [Case("a", "a")], task=task)).suites[0].trials[0].error


def test_a_key_that_a_trial_sets_or_that_an_error_shows_in_a_url(project):
    project.write("secret.txt", KEY)
    project.module("""
        def app(question):
            key = open("secret.txt").read()
            os.environ["LATE_TOKEN"] = key
            raise ValueError(f"{key} at https://example.com/a?alt=json&key={key[::-1]} failed")

        suite = Suite("s", [Case("a", "b")], task=app)
    """)
    result = project.run()
    assert result.trials[0]["error"].endswith("*** at https://example.com/a?alt=json&key=*** failed")
    assert KEY not in everything_written(project, result)


def test_the_secret_parts_of_a_json_variable_are_masked_and_its_plain_parts_are_not():
    secret = {"region": "eu-central-1", "openai": "sk-a1b2c3d4e5f6a7b8c9d0e1f2", "db": {"password": KEY}}
    mask = Masker({"APP_SECRETS": json.dumps(secret), "CONFIG": '{"api_key": "in-the-config"}'})
    assert mask(f"eu-central-1 {secret['openai']} {KEY} in-the-config") == "eu-central-1 *** *** ***"


def test_only_credentials_are_taken_from_a_request():
    headers = {
        b"Authorization": b"Basic " + base64.b64encode(b"me:pass-word"),
        "Proxy-Authorization": "AWS4-HMAC-SHA256 Credential=AKIAEXAMPLE/2026/x, Signature=abc",
        "Cookie": "theme=dark-and-wide; sessionid=the-session",
        "Idempotency-Key": "a-request-id",
        "X-Model": "a-long-model-name",
    }
    assert set(credentials_in_headers(headers)) == {
        "bWU6cGFzcy13b3Jk",
        "pass-word",
        "AKIAEXAMPLE",
        "the-session",
    }
    url = "https://example.com/?sort_key=created_at&page_token=next-page&code=1234567890&api-key=a%2Fb"
    assert set(credentials_in_urls(url)) == {"a%2Fb", "a/b"}


@pytest.mark.slow
def test_a_key_is_masked_in_the_trials_that_ended_before_it_was_sent(project, server):
    server.answer = lambda _: {}
    project.write("secret.txt", KEY)
    project.module(f"""
        import urllib.request
        from ai_eval.replay import recorded
        URL = {server.origin!r} + "/search"

        @recorded
        def ask(question):
            return "it is " + question

        def app(question, trial):
            key = open("secret.txt").read()
            print("using", key)
            trial.step(ask(key))
            if question == "raise":
                raise ValueError("refused " + key)
            if question == "send":
                {SENDS["query"]}
            return {{"config": key}}

        def repeats(output):
            return Score("repeats", 0, output["config"])

        cases = [Case(question) for question in ("return", "raise", "send")]
        suite = Suite("s", cases, task=app, evaluators=[repeats])
    """)
    result = project.run("-c", 1, "--record")
    assert "it is ***" in (project.root / "a.cassette.json").read_text()
    first, second, _ = result.trials
    assert (first["output"], first["loss"]) == ({"config": "***"}, "masked")
    assert second["error"].endswith("refused ***")
    assert KEY not in everything_written(project, result)
    assert project.cli("verify", "run.json").code == 0


@pytest.mark.parametrize(
    ("send", "is_in_setup"),
    [
        (SENDS["bearer"], False),
        (SENDS["query"], True),
        (SENDS["header"], True),
    ],
)
@pytest.mark.slow
def test_a_key_that_is_sent_before_any_trial_is_masked(project, server, send, is_in_setup):
    server.answer = lambda _: {}
    project.write("secret.txt", KEY)
    project.write("ai-eval.toml", 'setup = "app:log_in"' if is_in_setup else "")
    project.write(
        "app.py",
        f"""
        import httpx, os, requests, urllib.request
        URL = {server.origin!r} + "/login"
        key = open("secret.txt").read()

        def log_in():
            {send}
            if os.environ.get("REFUSE"):
                raise ValueError("refused " + key)
        """,
    )
    project.module(f"""
        import app
        {"" if is_in_setup else "app.log_in()"}
        suite = Suite("s", [Case("a", "b")], task=lambda _: app.key)
    """)
    result = project.run()
    assert result.trials[0]["output"] == "***"
    assert KEY not in everything_written(project, result)
    assert "refused ***" in project.cli("--check", env={"REFUSE": "1"}).err

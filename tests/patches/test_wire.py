"""What every seam must do, shown with each HTTP library bare."""

import asyncio
import gzip
import http.client
import itertools
import json
import sys
import threading
import time
import urllib.error
import urllib.request
import zlib
from contextlib import suppress

import brotli
import pytest
import zstandard
from support import Call, Fails, Response, Says, completion

import ai_eval
from ai_eval import Case, Suite, replay, run

pytestmark = pytest.mark.usefixtures("library")

BODY = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
STREAM = {**BODY, "stream": True, "stream_options": {"include_usage": True}}
PATH = "/v1/chat/completions"


# Each client posts, and gives the status and the body's lines to `read`, which may stop early.


def with_httpx(url, body, read, headers=None, timeout=20):
    import httpx

    options = {"json": body, "headers": headers, "timeout": timeout, "follow_redirects": True}
    with httpx.Client(verify=False) as client, client.stream("POST", url, **options) as response:
        return read(response.status_code, response.iter_lines())


def with_requests(url, body, read, headers=None, timeout=20):
    import requests

    with requests.post(url, json=body, headers=headers, timeout=timeout, stream=True) as response:
        return read(response.status_code, map(bytes.decode, response.iter_lines()))


def with_urllib(url, body, read, headers=None, timeout=20):
    request = urllib.request.Request(url, json.dumps(body).encode(), headers or {})
    try:
        response = urllib.request.urlopen(request, timeout=timeout)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return read(response.status, (line.decode().rstrip("\n") for line in response))


def _blocking(runner, lines):
    async def next_line():
        return await anext(lines, None)

    return iter(lambda: runner.run(next_line()), None)


def with_async_httpx2(url, body, read, headers=None, timeout=20):
    import httpx2

    client = httpx2.AsyncClient(verify=False, timeout=timeout, follow_redirects=True)
    with asyncio.Runner() as runner:
        response = runner.run(
            client.send(client.build_request("POST", url, json=body, headers=headers), stream=True)
        )
        try:
            return read(response.status_code, _blocking(runner, response.aiter_lines()))
        finally:
            runner.run(response.aclose())


def with_aiohttp(url, body, read, headers=None, timeout=20):
    import aiohttp

    async def open_session():
        return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=timeout))

    async def post():
        return await session.post(url, json=body, headers=headers)

    with asyncio.Runner() as runner:
        session = runner.run(open_session())
        try:
            response = runner.run(post())
            lines = _blocking(runner, aiter(response.content))
            result = read(response.status, (line.decode().rstrip("\n") for line in lines))
            response.close()
            return result
        finally:
            runner.run(session.close())


CLIENTS = [with_httpx, with_async_httpx2, with_requests, with_urllib, with_aiohttp]
every_client = pytest.mark.parametrize("post", CLIENTS)


def whole(status, lines):
    return "\n".join(lines)


def first_line(status, lines):
    return next(lines)


def suite_of(task, **options):
    return Suite("s", [Case("a", id="a")], task=lambda _: task(), evaluators=[lambda: 1], **options)


def trial_of(task, **options):
    (trial,) = run(suite_of(task), **options).suites[0].trials
    return trial


def recorded_and_replayed(server, task):
    """Returns the live trial and the cassette, once a replay has given the same output without a request."""
    live = trial_of(task, record=(cassette := replay.create()))
    sent = len(server.requests)
    replayed = trial_of(task, replay=replay.parse(replay.serialize(cassette)))
    assert (live.error, replayed.error, replayed.output, len(server.requests)) == (
        None,
        None,
        live.output,
        sent,
    )
    return live, cassette


def in_turn(server, *answers):
    remaining = iter(answers)
    server.answer = lambda _: next(remaining)


@pytest.mark.slow
@every_client
def test_a_live_stream_arrives_piece_by_piece(post, server):
    first_was_read = threading.Event()
    server.before_piece = lambda number: number == 0 or first_was_read.wait(20)

    def read(status, lines):
        first = next(lines)
        first_was_read.set()
        return [first, *lines]

    live, _ = recorded_and_replayed(server, lambda: post(server.origin + PATH, STREAM, read))
    assert ("data: [DONE]" in live.output, live.usage.tokens) == (True, 10)


@pytest.mark.slow
@every_client
def test_a_stream_that_is_closed_at_its_last_event_is_whole(post, server):
    def read(status, lines):
        return list(itertools.takewhile(lambda line: "[DONE]" not in line, lines))

    live, cassette = recorded_and_replayed(server, lambda: post(server.origin + PATH, STREAM, read))
    assert (live.usage.tokens, cassette.calls[0].partial) == (10, False)


@pytest.mark.slow
@every_client
def test_an_abandoned_stream_answers_only_as_far_as_it_was_read(post, server):
    done = threading.Event()
    server.before_piece = lambda number: number == 0 or done.wait(20)
    url = server.origin + PATH
    live, cassette = recorded_and_replayed(server, lambda: post(url, STREAM, first_line))
    main = run(suite_of(lambda: post(url, STREAM, first_line)))
    done.set()
    assert (live.usage.calls, live.usage.cost) == (1, None)
    assert "not read this far" in trial_of(lambda: post(url, STREAM, whole), replay=cassette).error
    reading_on = trial_of(lambda: post(url, STREAM, whole), baseline=main, reuse=True)
    assert (reading_on.error, "[DONE]" in reading_on.output) == (None, True)


@pytest.mark.slow
def test_a_tool_call_in_a_stream_that_is_left_early_is_a_step(server):
    server.answer = lambda _: Says(calls=[Call("delete", {"all": True})])
    done = threading.Event()
    server.before_piece = lambda number: number < 4 or done.wait(20)

    def task():
        return with_httpx(server.origin + PATH, STREAM, lambda _, lines: list(itertools.islice(lines, 7)))

    live, cassette = recorded_and_replayed(server, task)
    done.set()
    assert cassette.calls[0].partial
    for trial in live, trial_of(task, replay=cassette):
        assert [(step.tool, step.args) for step in trial.steps] == [("delete", {"all": True})]


def test_a_stream_that_is_never_closed_is_counted(server):
    import requests

    kept = []

    def task():
        kept.append(requests.post(server.origin + PATH, json=STREAM, stream=True))
        kept.append(kept[-1].iter_lines())
        return next(kept[-1]).decode()

    assert recorded_and_replayed(server, task)[0].usage.calls == 1


@pytest.mark.slow
@pytest.mark.parametrize("post", [post for post in CLIENTS if post is not with_urllib])
@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("br", brotli.compress),
        ("zstd", zstandard.compress),
    ],
)
def test_a_compressed_reply_is_stored_readable(post, server, encoding, compress):
    text = json.dumps(completion("Grüß"), indent=2)
    server.answer = lambda _: Response(body=compress(text.encode()), headers={"Content-Encoding": encoding})
    live, cassette = recorded_and_replayed(server, lambda: post(server.origin + PATH, BODY, whole))
    assert (live.output, live.usage.tokens, cassette.calls[0].reply["json"]) == (text, 10, completion("Grüß"))


@every_client
def test_a_reply_that_cannot_be_decompressed_is_a_call_of_unknown_usage(post, server):
    server.answer = lambda _: Response(body=b"\xff" * 20, headers={"Content-Encoding": "gzip"})

    def task():
        with suppress(Exception):
            post(server.origin + PATH, BODY, whole)
        return "Hello"

    usage = trial_of(task).usage
    assert (usage.calls, usage.lost_calls, usage.cost) == (1, 1, None)


@pytest.mark.slow
def test_a_zstd_stream_that_is_left_early_is_kept_as_far_as_it_came(server):
    compressor = zstandard.ZstdCompressor().compressobj()
    event = b'data: {"choices": [{"delta": {"content": "Hel"}}]}\n\n'
    piece = compressor.compress(event) + compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    server.answer = lambda _: Response(body=iter([piece]), headers={"Content-Encoding": "zstd"})
    live, _ = recorded_and_replayed(
        server, lambda: with_async_httpx2(server.origin + PATH, STREAM, first_line)
    )
    assert "Hel" in live.output


@pytest.mark.slow
@pytest.mark.parametrize("post", [post for post in CLIENTS if post is not with_urllib])
def test_a_redirected_call_is_one_call(post, server):
    in_turn(server, Response(307, headers={"Location": "/elsewhere"}), "Hello")
    live, cassette = recorded_and_replayed(server, lambda: post(server.origin + PATH, BODY, whole))
    assert (live.usage.calls, live.retries, server.paths) == (1, 0, [PATH, "/elsewhere"])
    assert [call.text for call in cassette.calls] == ["Hello"]


@pytest.mark.slow
@every_client
def test_a_request_that_is_sent_again_is_one_call_with_retries(post, server):
    in_turn(server, Fails(409), Fails(409), "Hello")

    def task():
        while True:
            status, text = post(
                server.origin + PATH, BODY, lambda status, lines: (status, whole(status, lines))
            )
            if status == 200:
                return text

    live, cassette = recorded_and_replayed(server, task)
    assert (live.usage.calls, live.retries, len(cassette.calls)) == (1, 2, 1)


def test_the_retries_of_urllib3_are_seen(server):
    import urllib3

    in_turn(server, Fails(409), "Hello")
    retries = urllib3.Retry(status_forcelist=[409], allowed_methods=None)
    live, _ = recorded_and_replayed(
        server, lambda: urllib3.request("POST", server.origin + PATH, json=BODY, retries=retries).json()
    )
    assert (live.usage.calls, live.retries) == (1, 1)


@pytest.mark.slow
@every_client
def test_a_send_that_timed_out_is_a_call_of_unknown_cost(post, server):
    gave_up = threading.Event()
    server.answer = lambda _: gave_up.wait(20) and Says("Hello", model="gpt-4.1-mini")

    def task():
        with suppress(Exception):
            post(server.origin + PATH, BODY, whole, timeout=0.05)
        gave_up.set()
        return post(server.origin + PATH, BODY, whole)

    usage = trial_of(task).usage
    assert (usage.calls, usage.tokens, usage.cost) == (2, 10, None)


@pytest.mark.slow
@every_client
@pytest.mark.parametrize("failure", ["status", "error event", "dropped"])
def test_a_reply_that_failed_is_not_stored(post, server, failure):
    answers = {"status": Fails(409), "error event": Says("Hel", ending="error"), "dropped": "Hello"}
    in_turn(server, answers[failure], "Fallback")
    server.before_piece = lambda number: failure != "dropped" or number < 2

    def task():
        with suppress(Exception):
            post(server.origin + PATH, STREAM, whole)
        return post(server.origin + PATH, {**BODY, "model": "fallback"}, whole)

    trial_of(task, record=(cassette := replay.create()))
    assert [call.text for call in cassette.calls] == ["Fallback"]


@pytest.mark.slow
@every_client
def test_other_requests_pass_untouched_even_in_a_replay(post, server):
    server.answer = lambda _: {"hits": 3}
    trial = trial_of(lambda: post(server.origin + "/search", BODY, whole), replay=replay.create())
    assert (trial.output, trial.usage) == ('{"hits": 3}', None)


def test_a_service_at_a_models_path_that_answers_otherwise_is_no_model(server):
    server.answer = lambda _: {"reply": "Hello"}
    trial = trial_of(lambda: with_httpx(server.origin + "/api/chat", BODY, whole))
    assert (trial.usage, trial.replies) == (None, ())


def test_an_app_that_is_served_in_the_process_runs_and_its_own_calls_are_seen(server):
    import httpx

    prompt = "Hi"

    def gateway(request):
        body = {**BODY, "messages": [{"role": "user", "content": prompt}]}
        return httpx.Response(200, text=with_requests(server.origin + PATH, body, whole))

    client = httpx.Client(transport=httpx.MockTransport(gateway))
    task = lambda: client.post(server.origin + PATH, json=BODY).text  # noqa: E731
    main = run(suite_of(task))
    prompt = "Ruined"
    assert "Ruined" in trial_of(task, baseline=main, reuse=True).output
    assert main.suites[0].trials[0].usage.calls == 1


@pytest.mark.slow
def test_the_http_subject_is_never_reused(server):
    suite = Suite(
        "s",
        [Case("Hi")],
        task=ai_eval.http(server.origin + PATH, body={**BODY, "user": "{input}"}),
        evaluators=[lambda: 1],
    )
    again = run(suite, baseline=run(suite), reuse=True)
    assert (len(server.requests), again.suites[0].trials[0].replies) == (2, ())


@pytest.mark.slow
@every_client
def test_headers_that_can_change_the_reply_count_and_no_credential_is_stored(post, server):
    def task(key, model="a", tenant="tenant-of-ours"):
        headers = {"Authorization": f"Bearer {key}", "X-Api-Key": key, "X-Request-Id": key}
        headers |= {"X-Model": model, "X-Routing-Key": tenant}
        return lambda: post(f"{server.origin}{PATH}?key={key}&v=1", BODY, whole, headers)

    trial_of(task("first-credential"), record=(cassette := replay.create()))
    assert "first-credential" not in replay.serialize(cassette)
    assert "tenant-of-ours" not in replay.serialize(cassette)
    assert trial_of(task("other-credential"), replay=cassette).error is None
    assert 'was "x-model: a", is "x-model: b"' in trial_of(task("k", model="b"), replay=cassette).error
    assert "x-routing-key" in trial_of(task("k", tenant="another"), replay=cassette).error
    assert len(server.requests) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["x-portkey-config", "x-portkey-provider", "x-token-budget", "accept-language"]
)
def test_a_header_that_only_sounds_like_a_credential_counts(server, name):
    def task(value):
        return lambda: with_urllib(server.origin + PATH, BODY, whole, {name: value})

    trial_of(task("one"), record=(cassette := replay.create()))
    assert name in trial_of(task("another"), replay=cassette).error


def test_the_order_of_a_schemas_properties_counts(server):
    def task(*names):
        schema = {"properties": {name: {} for name in names}}
        return lambda: with_requests(server.origin + PATH, {**BODY, "response_format": schema}, whole)

    trial_of(task("reason", "answer"), record=(cassette := replay.create()))
    assert "another order" in trial_of(task("answer", "reason"), replay=cassette).error


def test_a_new_cache_key_is_the_same_request(server):
    keys = itertools.count()
    recorded_and_replayed(
        server,
        lambda: with_requests(server.origin + PATH, {**BODY, "prompt_cache_key": str(next(keys))}, whole),
    )


def test_a_prompt_that_is_kept_at_the_provider_is_never_reused(server):
    body = {"model": "m", "input": "Hi", "prompt": {"id": "pmpt_1"}}
    trial = trial_of(lambda: with_requests(server.url + "/responses", body, whole))
    assert (trial.usage.calls, trial.replies) == (1, ())


@pytest.mark.slow
def test_a_miss_ends_a_loop_that_retries_everything(server):
    def task():
        while True:
            with suppress(Exception):
                with_requests(server.origin + PATH, BODY, whole)

    assert "has no recording" in trial_of(task, replay=replay.create()).error


def test_the_libraries_are_left_as_they_were(server):
    import aiohttp
    import httpx
    import urllib3

    owners = (
        httpx.HTTPTransport,
        aiohttp.ClientSession,
        urllib3.HTTPConnectionPool,
        http.client.HTTPConnection,
    )
    before = [dict(vars(owner)) for owner in owners], list(sys.meta_path)
    trial_of(lambda: with_requests(server.origin + PATH, BODY, whole))
    assert ([dict(vars(owner)) for owner in owners], sys.meta_path) == before


@pytest.mark.slow
def test_a_check_loads_no_seam(project):
    project.module("""
        assert not [name for name in sys.modules if name.startswith("ai_eval.patches.wire")]
        suite = Suite("s", [Case("a", "a")], task=lambda text: text)
    """)
    assert project.cli("--all", "--check", fresh=True).code == 0


@pytest.mark.slow
def test_a_library_is_seen_if_a_trial_imports_it_and_no_other_is_imported(project, server):
    project.module(f"""
        def task(question):
            imported = {{"httpx", "httpx2", "aiohttp", "urllib3", "openai"}} & set(sys.modules)
            import httpx
            httpx.post("{server.origin}{PATH}", json={BODY})
            return sorted(imported | {{"aiohttp", "urllib3"}} & set(sys.modules))
        suite = Suite("s", [Case("a")], task=task, evaluators=[lambda: 1])
    """)
    project.write("ai-eval.toml", "[prices]\nm = {input = 1, output = 1}")
    (trial,) = project.run(fresh=True).trials
    assert (trial["output"], trial["usage"]["input_tokens"]) == ([], 7)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["", "async "])
def test_the_rate_limit_holds_for_each_call_and_its_waits_are_not_the_subjects_time(project, server, kind):
    arrivals = []
    server.answer = lambda _: arrivals.append(time.monotonic()) or "Hello"
    project.write(
        "ai-eval.toml", "requests_per_minute = 60\ntimeout = 2.5\n[prices]\nm = {input = 1, output = 1}"
    )
    project.module(f"""
        import httpx
        client = httpx.{"Async" if kind else ""}Client()
        {kind}def task(question):
            for _ in range(4):
                {"await " if kind else ""}client.post("{server.origin}{PATH}", json={BODY})
        suite = Suite("s", [Case("a")], task=task, evaluators=[lambda: 1])
    """)
    (trial,) = project.run().trials
    assert (trial["error"], len(arrivals)) == (None, 4)
    assert arrivals[3] - arrivals[1] > 1

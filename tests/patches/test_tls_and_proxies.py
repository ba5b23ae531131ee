"""Calls over TLS and through a proxy, all on loopback, are seen as plain ones are."""

import asyncio
import json
import ssl
import urllib.request

import pytest
import trustme
from support import ModelServer
from support.proxies import ForwardProxy, TlsServer

from ai_eval import Case, Suite, replay, run

pytestmark = pytest.mark.usefixtures("library")

BODY = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def with_httpx(url, authority, proxy):
    import httpx

    return httpx.post(url, json=BODY, verify=ssl.create_default_context(cafile=authority), proxy=proxy).json()


def with_requests(url, authority, proxy):
    import requests

    return requests.post(url, json=BODY, verify=authority, proxies={"all": proxy}).json()


def with_urllib(url, authority, proxy):
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({"http": proxy, "https": proxy} if proxy else {}),
        urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=authority)),
    )
    with opener.open(url, json.dumps(BODY).encode()) as response:
        return json.load(response)


def with_aiohttp(url, authority, proxy):
    import aiohttp

    async def post():
        options = {"json": BODY, "ssl": ssl.create_default_context(cafile=authority), "proxy": proxy}
        async with aiohttp.ClientSession() as session, session.post(url, **options) as response:
            return await response.json()

    return asyncio.run(post())


@pytest.mark.slow
@pytest.mark.parametrize("post", [with_httpx, with_requests, with_urllib, with_aiohttp])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_call_is_the_same_request_with_a_proxy_and_without(post, scheme, request, monkeypatch):
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    authority = trustme.CA()
    authority.cert_pem.write_to_path("authority.pem")
    server = TlsServer(authority) if scheme == "https" else ModelServer()
    request.addfinalizer(server.stop)
    proxy = ForwardProxy(server)
    request.addfinalizer(proxy.stop)
    url = f"{server.url}/chat/completions"

    def trial_of(proxy_url, **options):
        task = lambda _: post(url, "authority.pem", proxy_url)["choices"][0]["message"]["content"]  # noqa: E731
        (trial,) = run(Suite("s", [Case("a", "Hi")], task=task), **options).suites[0].trials
        assert (trial.error, trial.output, trial.used.calls, trial.used.tokens) == (None, "Hi", 1, 10)

    trial_of(None)
    trial_of(proxy.url, record=(cassette := replay.create()))
    for proxy_url in proxy.url, None:
        trial_of(proxy_url, replay=cassette)
    assert (len(server.requests), [call.request["url"] for call in cassette.calls]) == (2, [url])
    (sent_to_proxy,) = proxy.heads
    credential = sent_to_proxy.decode().partition("Basic ")[2].split()[0]
    assert credential not in replay.serialize(cassette)

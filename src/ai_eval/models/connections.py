"""The connections to one host, which are kept alive and go through any proxy that the environment names.

They are urllib3's own. `requests` on top of it would add a fifth to each call's CPU time, and would load the
certificate authorities anew for each connection. `requests` is imported only to set up a proxy.
"""

import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.request import getproxies

import urllib3
from urllib3.util import Retry, Timeout, Url, parse_url

from ai_eval.core.errors import RefusedError
from ai_eval.core.settings import MAX_CONCURRENCY
from ai_eval.models.right_of_way import sending, with_sent_signal
from ai_eval.util.errors import EvalError
from ai_eval.util.tls import tls_context

# The engine retries. With this, urllib3 raises `MaxRetryError` just when no connection was made.
_NO_RETRY = Retry(0, read=False)


class HostConnections:
    """Sends requests to the host of one URL, from any thread."""

    def __init__(self, url: str, timeout: float) -> None:
        self._url = url
        self._timeout = Timeout(connect=timeout, read=timeout)
        self._lock = threading.Lock()
        self._pool: urllib3.HTTPConnectionPool | None = None

    def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> "urllib3.BaseHTTPResponse":
        """Returns the response, whose body is yet to be read. A redirect is not followed."""
        pool = self._pool or self._open_pool()
        parts = _parts_of(url)
        is_forwarded = pool.proxy is not None and parts.scheme == "http"  # HTTPS goes through a tunnel.
        with sending():
            return pool.urlopen(
                method,
                parts.url if is_forwarded else parts.request_uri,
                body,
                headers,
                retries=_NO_RETRY,
                redirect=False,
                assert_same_host=False,
                timeout=self._timeout,
                preload_content=False,
                enforce_content_length=True,
            )

    def _open_pool(self) -> urllib3.HTTPConnectionPool:
        """Makes the pool at the first request, as many clients never send one."""
        with self._lock:
            if self._pool is None:
                url = _parts_of(self._url).url
                try:
                    pool = _pool_manager_for(url).connection_from_url(url)
                except EvalError as error:
                    raise RefusedError(str(error)) from None
                pool.ConnectionCls = with_sent_signal(pool.ConnectionCls)
                self._pool = pool
            return self._pool


@lru_cache(maxsize=16)
def _parts_of(url: str) -> Url:
    """Returns what is sent of a URL, with the characters that it can't hold encoded."""
    return parse_url(url.lstrip())._replace(auth=None, fragment=None)


def _pool_manager_for(url: str) -> urllib3.PoolManager:
    options: dict[str, Any] = {"ssl_context": tls_context()} if url.startswith("https:") else {}
    manager = _proxy_manager_for(url, options) if getproxies() else None
    return urllib3.PoolManager(maxsize=MAX_CONCURRENCY, **options) if manager is None else manager


def _proxy_manager_for(url: str, options: dict[str, Any]) -> urllib3.PoolManager | None:
    """Returns the manager for the proxy that `requests` would choose, or None if it would use none."""
    from requests.adapters import HTTPAdapter
    from requests.utils import get_environ_proxies, select_proxy

    proxy = select_proxy(url, get_environ_proxies(url))
    if not proxy:
        return None
    if "://" not in proxy:
        proxy = f"http://{proxy}"
    if proxy.lower().startswith("https:"):
        context = options.get("ssl_context") or tls_context()
        options = {"ssl_context": context, "proxy_ssl_context": context}
    try:
        manager: urllib3.PoolManager = HTTPAdapter(pool_maxsize=MAX_CONCURRENCY).proxy_manager_for(
            proxy, **options
        )
    except ValueError as error:  # Its message may hold the proxy's password.
        raise RefusedError(
            f"the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY can't be used ({type(error).__name__}). "
            "Write it like http://host:3128; one with socks5:// needs the package PySocks"
        ) from None
    return manager

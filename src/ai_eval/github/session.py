"""A session of `requests` that trusts the same certificate authorities as our calls of models."""

from functools import cached_property
from ssl import SSLContext
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from ai_eval.util.tls import tls_context


def open_session() -> requests.Session:
    """Returns a new session. Its first request over HTTPS raises `EvalError` if a bundle can't be read."""
    session = requests.Session()
    session.mount("https://", _TrustingAdapter())
    return session


class _TrustingAdapter(HTTPAdapter):
    @cached_property
    def _context(self) -> SSLContext:
        return tls_context()

    def build_connection_pool_key_attributes(self, *positional: Any, **named: Any) -> Any:
        host, options = super().build_connection_pool_key_attributes(*positional, **named)
        return host, {**options, "ssl_context": self._context}

"""Finds the credentials in an HTTP request."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

_CREDENTIAL_HEADER = re.compile(
    r"(key|token|secret|password|auth|authorization|authentication|credentials?|jwt)$", re.IGNORECASE
)
# These are named like credentials, and are none.
_ORDINARY_HEADER = re.compile(
    r"(idempotency|websocket|cache|partition|routing|public|page|continuation)[-_]?(key|token)$",
    re.IGNORECASE,
)
# Only whole names count in a query, where `sort_key` and `page_token` are ordinary data.
_CREDENTIAL_IN_QUERY = re.compile(
    r"[?&](?:[\w.-]{0,30}(?:api|access|auth|app|bearer|client|functions?|license|private|refresh|secret"
    r"|security|subscription)[-_.]?(?:key|token|secret)"
    r"|key|token|secret|password|auth|sig|appid)=([^&#\s'\"<>]+)",
    re.IGNORECASE,
)
_AZURE_FUNCTION_KEY = re.compile(r"[?&]code=([\w%/+=-]{30,})")
_USERINFO = re.compile(r"https?://([^/\s@'\"]+)@")
_AWS_ACCESS_KEY = re.compile(r"Credential=(\w+)")


def credentials_in_urls(text: str) -> Iterator[str]:
    """Yields the credentials in the queries and before the hosts of the URLs in a text."""
    if "=" not in text and "@" not in text:
        return
    found = _CREDENTIAL_IN_QUERY.findall(text) + _AZURE_FUNCTION_KEY.findall(text)
    found += map(_secret_of_login, _USERINFO.findall(text))
    for value in found:
        yield value
        yield unquote(value)


def credentials_in_headers(headers: Mapping[Any, Any]) -> Iterator[str]:
    """Yields the credentials in a request's headers, whose names and values may be bytes."""
    for raw_name, raw_value in headers.items():
        if not _holds_credential(raw_name):
            continue
        if _as_text(raw_name).lower() == "cookie":
            yield from _login_cookies(_as_text(raw_value))
        else:
            yield from _credentials_in_value(_as_text(raw_value).strip())


@lru_cache(maxsize=256)
def _holds_credential(header: str | bytes) -> bool:
    name = _as_text(header).lower()
    return name == "cookie" or bool(_CREDENTIAL_HEADER.search(name) and not _ORDINARY_HEADER.search(name))


def _credentials_in_value(value: str) -> Iterator[str]:
    scheme, _, credential = value.partition(" ")
    if scheme.startswith("AWS4"):  # The rest is a signature, which is new in each request.
        yield from _AWS_ACCESS_KEY.findall(credential)
        return
    yield credential.strip() or value
    if scheme.lower() == "basic":
        with suppress(ValueError):
            yield _secret_of_login(base64.b64decode(credential).decode())


def _login_cookies(header: str) -> Iterator[str]:
    for cookie in header.split(";"):
        name, _, value = cookie.strip().partition("=")
        if "session" in name.lower() or _CREDENTIAL_HEADER.search(name):
            yield value


def _secret_of_login(login: str) -> str:
    """Returns the password of `user:password`. Without one, the user's name is the key."""
    user, _, password = login.partition(":")
    return password or user


def _as_text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)

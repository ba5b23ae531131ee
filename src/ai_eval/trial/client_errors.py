"""Reads any client's exception for the status and body that the table of failures goes by.

No SDK is imported here. They keep the same facts under a few attributes, and this tries each.
"""

import errno
import socket
import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from ai_eval.core.errors import CallError
from ai_eval.core.failures import Failure, Remedy
from ai_eval.trial.failure_table import failure_of_response

_MAX_CHAIN = 20
_NO_ROUTE = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH)
# A lost connection has no status. These are the base classes that HTTP libraries raise for one.
_LOST_CONNECTION = {
    "builtins": ("ConnectionError", "TimeoutError"),
    "httpx": ("TransportError",),
    "httpx2": ("TransportError",),
    "requests.exceptions": ("ConnectionError", "Timeout", "ChunkedEncodingError"),
    "aiohttp": ("ClientConnectionError", "ClientPayloadError"),
    "botocore.exceptions": ("ConnectionError", "HTTPClientError"),
}


def endpoint_of(url: str) -> str:
    """Returns the host and port of a URL. An outage is taken to concern all that is served there."""
    try:
        return urlsplit(url).netloc.rpartition("@")[2]
    except ValueError:
        return ""


def failure_of_error(error: BaseException) -> Failure | None:
    """Returns the failure that an exception or one of its causes reports, or None if no call failed."""
    chain = list(_causes(error, implicit=False))
    for link in chain:
        if isinstance(link, CallError):
            return link.failure
        if status := _status(link):
            retry_after = _attribute(link, "response", "headers", "get")
            header = retry_after("retry-after") if callable(retry_after) else None
            return failure_of_response(status, _body(link), header, _endpoint(link))
    for link in chain:
        if lacks_anthropic_key(link):
            return Failure(Remedy.STOP_UNLESS_WORKED)
        if _is_instance(link, "langchain_core.exceptions", "ModelRefusalError"):
            return Failure(Remedy.FAILED_ANSWER)
        if _is_lost_connection(link) or _attribute(link, "is_retryable") is True:
            remedy = Remedy.RECONNECT if made_no_connection(link) else Remedy.RETRY
            return Failure(remedy, endpoint=next(filter(None, map(_endpoint, chain)), ""))
    return None


def lacks_anthropic_key(error: BaseException) -> bool:
    """Returns whether this is how Anthropic's SDK, which sends nothing then, says that it has no key."""
    return isinstance(error, TypeError) and "Could not resolve authentication method" in str(error)


def made_no_connection(error: BaseException) -> bool:
    """Returns whether a client's error says that no connection was made, and not that one was lost."""
    return any(
        isinstance(link, socket.gaierror)
        or (isinstance(link, OSError) and link.errno in _NO_ROUTE)
        or _is_instance(link, "ssl", "SSLCertVerificationError")
        or _is_instance(link, "urllib3.exceptions", "MaxRetryError")
        or _is_instance(link, "httpx", "ConnectError", "ConnectTimeout")
        or _is_instance(link, "httpx2", "ConnectError", "ConnectTimeout")
        for link in _causes(error, implicit=True)
    )


def _causes(error: BaseException, implicit: bool) -> Iterator[BaseException]:
    """Yields the error and what it was raised from. With `implicit`, also what it was raised in handling."""
    link: BaseException | None = error
    for _ in range(_MAX_CHAIN):
        if link is None:
            return
        yield link
        if isinstance(link, BaseExceptionGroup):
            link = link.exceptions[0]
        else:
            link = link.__cause__ or (link.__context__ if implicit else None)


def _status(error: BaseException) -> int:
    candidates = (
        _attribute(error, "status_code"),
        _attribute(error, "response", "status_code"),
        _attribute(error, "response", "ResponseMetadata", "HTTPStatusCode"),  # boto3
        _attribute(error, "status"),  # aiohttp, urllib
        _attribute(error, "code") if _attribute(error, "details") else None,  # Gemini
    )
    return next((int(status) for status in candidates if isinstance(status, int) and 400 <= status < 600), 0)


def _body(error: BaseException) -> str:
    """Returns whatever the error keeps of the reply's body. Some keep it only in their message."""
    bodies = [_attribute(error, "body"), _attribute(error, "details"), _attribute(error, "response", "text")]
    return " ".join(part if isinstance(part, str) else repr(part) for part in [*bodies, *error.args] if part)


def _endpoint(error: BaseException) -> str:
    url = _attribute(error, "request", "url") or _attribute(error, "response", "url")
    return endpoint_of(str(url)) if url else ""


def _is_lost_connection(error: BaseException) -> bool:
    return any(_is_instance(error, module, *names) for module, names in _LOST_CONNECTION.items())


def _is_instance(error: BaseException, module: str, *class_names: str) -> bool:
    """Returns whether the error is of one of a module's classes. It can't be if the module is not loaded."""
    classes = (getattr(sys.modules.get(module), name, None) for name in class_names)
    return any(isinstance(kind, type) and isinstance(error, kind) for kind in classes)


def _attribute(value: Any, *path: str) -> Any:
    """Follows attributes and keys. Returns None if one is missing or raises, as httpx's `request` may."""
    try:
        for name in path:
            value = value[name] if type(value) is dict else getattr(value, name)
    except Exception:
        return None
    return value

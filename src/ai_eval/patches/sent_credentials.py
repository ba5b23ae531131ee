"""Learns the credentials that a project sends while it loads, before any trial's seams are in place.

These wrappers are apart from the seams so that they only read: a tracing library that is set up meanwhile
may wrap them, and they then stay for good.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ai_eval.patches.imports import patch_when_imported
from ai_eval.patches.scope import SharedPatch, replace_attribute
from ai_eval.util.credentials import credentials_in_headers, credentials_in_urls

_collections: dict[int, set[str]] = {}


@contextmanager
def collecting_credentials(found: set[str]) -> Iterator[None]:
    """Adds to `found` whatever any thread sends as a credential during a `with` block."""
    _collections[id(found)] = found
    try:
        with _patch:
            yield
    finally:
        del _collections[id(found)]


def _apply(undo: ExitStack) -> None:
    patches = {"httpx": _patch_httpx, "httpx2": _patch_httpx, "aiohttp": _patch_aiohttp}
    patch_when_imported(undo, {**patches, "http.client": _patch_http_client})


def _patch_httpx(undo: ExitStack, httpx: Any) -> None:
    _watch(undo, httpx.HTTPTransport, "handle_request", lambda _, request: _in_request(request))
    _watch(undo, httpx.AsyncHTTPTransport, "handle_async_request", lambda _, request: _in_request(request))


def _patch_aiohttp(undo: ExitStack, aiohttp: Any) -> None:
    if hasattr(aiohttp.ClientRequest, "send"):
        _watch(undo, aiohttp.ClientRequest, "send", lambda request, *_, **__: _in_request(request))


def _patch_http_client(undo: ExitStack, client: Any) -> None:
    def in_target(_: Any, method: str, url: str, *__: Any, **___: Any) -> Iterable[str]:
        return credentials_in_urls(url)

    def in_header(_: Any, header: Any, *values: Any) -> Iterable[str]:
        return [found for value in values for found in credentials_in_headers({header: value})]

    _watch(undo, client.HTTPConnection, "putrequest", in_target)
    _watch(undo, client.HTTPConnection, "putheader", in_header)


def _in_request(request: Any) -> Iterable[str]:
    return [*credentials_in_urls(str(request.url)), *credentials_in_headers(request.headers)]


def _watch(undo: ExitStack, owner: type, name: str, find: Callable[..., Iterable[str]]) -> None:
    """Has `find` read the arguments of each call of a method."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def watched(*arguments: Any, **options: Any) -> Any:
        for found in _collections.copy().values():
            found.update(find(*arguments, **options))
        return method(*arguments, **options)

    replace_attribute(undo, owner, name, watched)


_patch = SharedPatch(_apply)

"""Describes a model call that was seen on the wire, by what could change its reply."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from ai_eval.replies.formats import FORMATS, WireCall
from ai_eval.trial.recordings import API, Request
from ai_eval.util.headers import can_change_reply
from ai_eval.util.urls import digest_of_unknown, url_without_credentials

Headers = Iterable[tuple[str, str]]

# Any other header may hold a credential under a name that we don't know, so only its digest is kept.
_SAFE_TO_SHOW = re.compile(r"(^|-)(model|version|beta|deployment|provider|region|host)$")
_CACHE_HINT = "prompt_cache_key"
"""It only picks a cache at OpenAI, and their Agents SDK makes up a new one for each run."""
_PROVIDER_STATE = ("conversation", "background", "promptVariables")


def describe_request(method: str, url: str, headers: Headers, call: WireCall) -> Request:
    """Returns the request as it is compared and stored. It holds no credential of the URL or the headers."""
    address, host = _address_and_host(url)
    request: Request = {API: call.format.name, "model": call.model, "method": method.upper(), "url": address}
    lines = [
        _header_line(name.lower(), value)
        for name, value in headers
        if can_change_reply(name) and (name.lower(), value) != ("host", host)
    ]
    if lines:
        request["header_lines"] = sorted(lines)
    # Some clients shuffle the top level. The order within it counts: a model follows that of a schema.
    request["body"] = {key: value for key, value in sorted(call.body.items()) if key != _CACHE_HINT}
    return request


@lru_cache(maxsize=256)
def _address_and_host(url: str) -> tuple[str, str]:
    address = url_without_credentials(url)
    return address, urlsplit(address).netloc


def _header_line(name: str, value: str) -> str:
    if not _SAFE_TO_SHOW.search(name):
        value = digest_of_unknown(value)
    return f"{name}: {value}"


def wire_call_of(request: Request) -> WireCall | None:
    """Returns the call that a stored request describes, or None if it was not seen on the wire."""
    wire_format = FORMATS.get(str(request.get(API)))
    body = request.get("body")
    if wire_format is None or not isinstance(body, dict):
        return None
    return WireCall(wire_format, body, str(request.get("model") or ""))


def reads_provider_state(call: WireCall) -> bool:
    """Returns whether the reply depends on a prompt or a conversation that is kept at the provider."""
    has_stored_prompt = isinstance(call.body.get("prompt"), dict) or ":prompt/" in call.model
    return has_stored_prompt or any(call.body.get(key) for key in _PROVIDER_STATE)

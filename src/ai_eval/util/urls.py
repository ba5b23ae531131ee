"""Checks the URLs of endpoints, and removes credentials from them."""

import re
from urllib.parse import parse_qsl, urlencode, urlsplit

from ai_eval.util.errors import EvalError, Problem

_CREDENTIAL_SUFFIXES = ("key", "token", "secret", "sig", "signature", "password", "auth", "code")
_KNOWN_KEY_OR_CODE = re.compile(
    r"(^|^x|api|access|auth|authorization|subscription|secret|private|app|client|license|functions?)"
    r"[-_.]?(key|code)$"
)


def check_url(url: str) -> None:
    """Raises `EvalError` unless this is an HTTP or HTTPS URL with a host."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise EvalError(Problem(f"'{url}' is not a URL", fix="Write it like http://127.0.0.1:8080/v1."))


def url_without_credentials(url: str) -> str:
    """Returns the URL without the credentials that it may hold."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    address = f"{parts.scheme}://{host}{parts.path}"
    query = [
        (name, value)
        for name, value in parse_qsl(parts.query)
        if not name.lower().endswith(_CREDENTIAL_SUFFIXES)
    ]
    return f"{address}?{urlencode(query)}" if query else address


def doubtful_parameters(url: str) -> list[tuple[str, str]]:
    """Returns the query parameters that are removed as credentials but may be settings, like `lang_code`."""
    return [
        (name, value)
        for name, value in parse_qsl(urlsplit(url).query)
        if name.lower().endswith(("key", "code")) and not _KNOWN_KEY_OR_CODE.search(name.lower())
    ]

"""Checks the URLs of endpoints, and removes credentials from them."""

from urllib.parse import parse_qsl, urlencode, urlsplit

from ai_eval.util.errors import EvalError, Problem

_CREDENTIAL_SUFFIXES = ("key", "token", "secret", "sig", "signature", "password", "auth", "code")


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

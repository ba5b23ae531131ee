"""URLs of endpoints."""

from urllib.parse import parse_qsl, urlencode, urlsplit

from ai_eval.util.errors import EvalError, Problem

_CREDENTIALS = ("key", "token", "secret", "sig", "signature", "password", "auth", "code")


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise EvalError(Problem(f"'{url}' is not a URL", fix="Write it like http://127.0.0.1:8080/v1."))


def address_of(url: str) -> str:
    """The URL without the credentials that it may hold."""
    parts = urlsplit(url)
    query = urlencode([each for each in parse_qsl(parts.query) if not each[0].lower().endswith(_CREDENTIALS)])
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}" + (f"?{query}" if query else "")

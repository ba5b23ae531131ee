"""Checks the URLs of endpoints, and removes credentials from them."""

import hashlib
import re
from urllib.parse import parse_qsl, urlencode, urlsplit

from ai_eval.util.credentials import credentials_in_urls
from ai_eval.util.errors import EvalError, Problem

_SURE_ENDINGS = ("secret", "sig", "signature", "password", "auth")
_DOUBTFUL_ENDINGS = ("key", "token", "code")
_DIGESTS_AT_END = re.compile(r"([?&][^?&=]*=sha256:[0-9a-f]{12})+$")


def check_url(url: str) -> None:
    """Raises `EvalError` unless this is an HTTP or HTTPS URL with a host."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise EvalError(Problem(f"'{url}' is not a URL", fix="Write it like http://127.0.0.1:8080/v1."))


def may_be_credential(parameter: str) -> bool:
    """Returns whether a query parameter is named so that its value must not be stored."""
    return parameter.lower().endswith(_SURE_ENDINGS + _DOUBTFUL_ENDINGS)


def url_without_credentials(url: str) -> str:
    """Returns the URL as it is compared and stored.

    A parameter that could be either a credential or a setting, such as `lang_code`, is kept as a digest.
    """
    parts = urlsplit(url)
    plain, digests = [], []
    for name, value in parse_qsl(parts.query, keep_blank_values=True):
        if value and not may_be_credential(name):
            plain.append((name, value))
        elif not _is_credential(name, value):  # A bare flag goes here too, since format 1 left it out.
            digests.append((name, digest_of_unknown(value)))
    query = "&".join(filter(None, [urlencode(plain), urlencode(digests, safe=":")]))
    address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return f"{address}?{query}" if query else address


def _is_credential(name: str, value: str) -> bool:
    query = "?" + urlencode({name: value or "unset"})
    return name.lower().endswith(_SURE_ENDINGS) or any(credentials_in_urls(query))


def digest_of_unknown(value: str) -> str:
    """Returns what is stored of a value that may be a credential, and may also change a reply."""
    return "sha256:" + hashlib.sha256(value.encode(errors="replace")).hexdigest()[:12]


def url_as_in_format_1(text: str) -> str:
    """Removes the digests from a result of `url_without_credentials`. Other text is returned as it is."""
    return _DIGESTS_AT_END.sub("", text) if text.startswith(("http://", "https://")) else text

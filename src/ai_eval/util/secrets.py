"""Masks the values of secret-looking environment variables."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

from ai_eval.util.values import valid_text

MASK = "***"
# Shorter values, such as "true" or "none", are ordinary words, and masking them would garble reports.
MIN_LENGTH = 8
_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?)(_|\d|$)|(^|_)(AUTH|PAT|PASS|DSN)$",
    re.IGNORECASE,
)
_NOT_THE_SECRET_ITSELF = re.compile(r"_(FILE|PATH|DIR|URL|NAME|ENV|TYPE|HEADER)$|^GIT_CONFIG_KEY", re.I)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")


def looks_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NOT_THE_SECRET_ITSELF.search(name)


def without_credentials(value: Any) -> Any:
    """JSON values without the text under any key that looks like a credential's, at any depth."""
    if isinstance(value, list):
        return list(map(without_credentials, value))
    if not isinstance(value, dict):
        return value

    def is_hidden(key: str, item: Any) -> bool:
        is_header = key.lower() == "authorization" or (key.lower() == "headers" and isinstance(item, dict))
        return is_header or (isinstance(item, str) and looks_secret(key.replace("-", "_")))

    return {key: MASK if is_hidden(key, item) else without_credentials(item) for key, item in value.items()}


class Masker:
    """Makes text fit to store: valid Unicode, with no secret in it."""

    def __init__(self, environ: Mapping[str, str], secrets: Iterable[str] = ()) -> None:
        self._secrets: list[str] = []
        self.add(secrets)
        self.add_environment(environ)

    def add_environment(self, environ: Mapping[str, str]) -> None:
        values = set()
        for name, value in environ.items():
            if looks_secret(name):
                values.add(value.strip())
            values.update(_URL_PASSWORD.findall(value))
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        spellings = {
            spelling
            for value in map(valid_text, values)
            if len(value) >= MIN_LENGTH
            for spelling in (value, json.dumps(value)[1:-1], quote(value, safe=""))
        }
        self._secrets = sorted({*self._secrets, *spellings}, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        text = valid_text(text)
        for secret in self._secrets:
            if secret in text:
                text = text.replace(secret, MASK)
        return text

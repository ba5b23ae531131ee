"""Masks secrets: the values of secret-looking variables, and whatever was sent as a credential."""

import json
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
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
_GENERATED_KEY = re.compile(r"(?=.*\d)[\w+/=-]{24,}")
_PIECE_LENGTH = 12
_LONG_WORD = re.compile(rf"[\w+/=-]{{{_PIECE_LENGTH},}}")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")


def looks_secret(name: str) -> bool:
    """Returns whether a variable or key with this name is likely to hold a secret."""
    return bool(_SECRET_NAME.search(name)) and not _NOT_THE_SECRET_ITSELF.search(name)


def without_credentials(value: Any) -> Any:
    """Returns a JSON value in which whatever is under a credential's key is masked, at any depth."""
    if isinstance(value, list):
        return list(map(without_credentials, value))
    if not isinstance(value, dict):
        return value
    return {
        key: MASK if _is_credential(key, item) else without_credentials(item) for key, item in value.items()
    }


def _is_credential(key: str, value: Any) -> bool:
    # LangChain keeps a model's `repr` under `_serialized`, with all its fields, headers and keys too.
    if key.lower() in ("authorization", "_serialized"):
        return True
    if isinstance(value, dict):
        return key.lower() == "headers"
    return isinstance(value, str) and looks_secret(key.replace("-", "_"))


def _secrets_in_json(text: str, is_all_secret: bool) -> Iterator[str]:
    """Yields the strings in a JSON text that are under a credential's key.

    If the whole text `is_all_secret`, so is any string in it that looks like a generated key.
    """
    if not text.lstrip().startswith(("{", "[")):
        return
    try:
        pending = [("", json.loads(text))]
    except (ValueError, RecursionError):
        return
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += [(key, item) for item in value]
        elif isinstance(value, str) and (
            _is_credential(key, value) or (is_all_secret and _GENERATED_KEY.fullmatch(value))
        ):
            yield value


def _pieces_of(word: str) -> Iterator[str]:
    lowered = word.lower()
    return (lowered[start : start + _PIECE_LENGTH] for start in range(len(lowered) - _PIECE_LENGTH + 1))


class Masker:
    """A callable that makes text safe to store: valid Unicode, with every known secret masked."""

    def __init__(self, environ: Mapping[str, str], secrets: Iterable[str] = ()) -> None:
        self._secrets: list[str] = []
        self._added: set[str] = set()
        self._pieces_of_keys: set[str] = set()
        self._variables_read: set[tuple[str, str]] = set()
        self._lock = threading.Lock()
        self.add(secrets)
        self.add_environment(environ)

    def add_environment(self, environ: Mapping[str, str]) -> None:
        """Adds the values of secret-looking variables, and the secrets in any that holds a URL or JSON."""
        variables = set(dict(environ).items())
        values: set[str] = set()
        for name, value in variables - self._variables_read:
            if looks_secret(name):
                values.add(value.strip())
                values.update(_secrets_in_json(value, is_all_secret=True))
            else:
                values.update(_secrets_in_json(value, is_all_secret=False))
            values.update(_URL_PASSWORD.findall(value))
        self.add(values)
        self._variables_read = variables

    def add(self, values: Iterable[str]) -> None:
        """Adds secrets, each as it is written plainly, in JSON and in a URL. Any thread may call this."""
        new = {value for value in map(valid_text, values) if len(value) >= MIN_LENGTH} - self._added
        if not new:
            return
        spellings = {
            spelling for value in new for spelling in (value, json.dumps(value)[1:-1], quote(value, safe=""))
        }
        with self._lock:
            # The longest come first, so that a secret which contains another is masked whole.
            self._secrets = sorted({*self._secrets, *spellings}, key=len, reverse=True)
            self._added |= new
            # The path of a key's file shares its folders with the paths that errors name.
            keys = [value for value in new if not os.path.isfile(value)]  # noqa: PTH113 - never raises
            for word in _LONG_WORD.findall(" ".join(keys)):
                if re.search(r"\d", word):  # Without a digit it is likely made of words, as messages are.
                    self._pieces_of_keys.update(_pieces_of(word))

    @property
    def count(self) -> int:
        """How many secrets are known, which tells whether one was learnt since some moment."""
        return len(self._added)

    def may_go_on_in_next_line(self, text: str) -> bool:
        """Returns whether the text ends in the first lines of a secret that has more, like a private key."""
        return any(
            text.endswith(secret[: line_break.start()])
            for secret in self._secrets
            for line_break in re.finditer("\n", secret)
        )

    def quotation(self, text: str) -> str:
        """Masks a comment or an error, which may quote an output in lower case, or only a part of it."""
        text = self(text)
        for secret in self._secrets:
            text = text.replace(secret.lower(), MASK)
        pieces = self._pieces_of_keys
        return _LONG_WORD.sub(lambda word: word[0] if pieces.isdisjoint(_pieces_of(word[0])) else MASK, text)

    def __call__(self, text: str) -> str:
        text = valid_text(text)
        for secret in self._secrets:
            if secret in text:
                text = text.replace(secret, MASK)
        return text

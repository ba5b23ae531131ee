"""Stored endpoints. Their keys are encrypted, and are read only to be sent to their own URL."""

import os
import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlsplit

from ai_eval.models.catalog import StoredEndpoints
from ai_eval.store.database import Store
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.secrets import Masker
from ai_eval.util.urls import check_url, may_be_credential

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY_VARIABLE = "EVAL_ENCRYPTION_KEY"
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
_NONCE_BYTES = 12


@dataclass(frozen=True)
class ListedEndpoint:
    """A stored endpoint, without its key."""

    name: str
    base_url: str
    has_key: bool


@dataclass(frozen=True)
class Endpoints:
    """The table of endpoints. `environ` holds the key that encrypts theirs."""

    store: Store
    environ: Mapping[str, str]

    def all(self) -> list[ListedEndpoint]:
        query = "SELECT name, base_url, sealed_key NOT NULL FROM endpoints ORDER BY name"
        rows = self.store.rows(query) if self.store.exists else []
        return [ListedEndpoint(name, base_url, bool(has_key)) for name, base_url, has_key in rows]

    def get(self, name: str) -> ListedEndpoint | None:
        return next((endpoint for endpoint in self.all() if endpoint.name == name), None)

    def put(self, name: str, base_url: str, key: str | None = None) -> ListedEndpoint:
        """Stores an endpoint. With no `key`, the old one stays unless the URL changes; "" removes it."""
        base_url = base_url.strip()
        if key is not None:
            key = key.strip()
        _check(name, base_url, key)
        sealed = self._seal(ListedEndpoint(name, base_url, True), key) if key else None
        ((has_key,),) = self.store.rows(
            """INSERT INTO endpoints VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE SET
                base_url = excluded.base_url,
                sealed_key = iif(? AND base_url = excluded.base_url, sealed_key, excluded.sealed_key)
            RETURNING sealed_key NOT NULL""",
            (name, base_url, sealed, key is None),
        )
        return ListedEndpoint(name, base_url, bool(has_key))

    def remove(self, name: str) -> None:
        self.store.rows("DELETE FROM endpoints WHERE name = ?", (name,))

    def key_of(self, endpoint: ListedEndpoint) -> str:
        """Returns the endpoint's decrypted key, or "" if it has none."""
        rows = self.store.rows(
            "SELECT sealed_key FROM endpoints WHERE name = ? AND base_url = ? AND sealed_key NOT NULL",
            (endpoint.name, endpoint.base_url),
        )
        if not rows:
            return ""
        cipher = self._cipher()
        nonce = rows[0][0][:_NONCE_BYTES]
        ciphertext = rows[0][0][_NONCE_BYTES:]
        from cryptography.exceptions import InvalidTag

        try:
            return cipher.decrypt(nonce, ciphertext, _associated_data(endpoint)).decode()
        except InvalidTag:
            message = f"{KEY_VARIABLE} is not the one that the key of '{endpoint.name}' was stored with"
            fix = "Nothing was changed. Set the right one, or remove that endpoint and add it again."
            raise EvalError(Problem(message, fix=fix)) from None

    def _seal(self, endpoint: ListedEndpoint, key: str) -> bytes:
        # A wrong encryption key must neither replace a good key nor leave the store with two of them.
        for other in self.all():
            self.key_of(other)
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher().encrypt(nonce, key.encode(), _associated_data(endpoint))

    def _cipher(self) -> "AESGCM":
        hex_key = self.environ.get(KEY_VARIABLE, "").strip()
        if not re.fullmatch(r"[0-9a-fA-F]{64}", hex_key):
            cause = "is not 64 hex digits" if hex_key else "is not set, and an endpoint's key needs it"
            fix = "Use the one that keys were stored with, or make the first with `openssl rand -hex 32`."
            raise EvalError(Problem(f"{KEY_VARIABLE} {cause}", fix=fix))
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(bytes.fromhex(hex_key))


def stored_endpoints(
    folder: Path, environ: Mapping[str, str], mask: Masker, *, keys: bool = True, only: bool = False
) -> StoredEndpoints:
    """Returns a run's lookup of stored endpoints.

    The database is opened only when a name is asked for, and `mask` learns each key that is read.
    Without `keys`, none is decrypted. With `only`, the run can reach no other endpoint.
    """

    @cache
    def find(name: str) -> tuple[str, str] | None:
        with closing(Store(folder)) as store:
            endpoints = Endpoints(store, environ)
            if not (endpoint := endpoints.get(name)):
                return None
            key = endpoints.key_of(endpoint) if keys else ""
        mask.add([key])
        return endpoint.base_url, key

    return StoredEndpoints(find, only)


def _associated_data(endpoint: ListedEndpoint) -> bytes:
    """Ties a key to its name and URL, so that it no longer decrypts if it is moved to another."""
    return f"{endpoint.name} {endpoint.base_url}".encode()


def _check(name: str, base_url: str, key: str | None) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        fix = "Use up to 64 letters, digits, dots, dashes and underscores."
        raise EvalError(Problem(f"'{name}' can't be an endpoint's name", fix=fix))
    if not re.fullmatch(r"[!-~]{1,2000}", base_url):
        raise EvalError(Problem("the URL is empty, too long, or holds a space or an unusual character"))
    check_url(base_url)
    parts = urlsplit(base_url)
    if "@" in parts.netloc or any(may_be_credential(name) for name, _ in parse_qsl(parts.query)):
        fix = "Give it as the key, which is encrypted."
        raise EvalError(Problem("the URL holds a credential, which would be shown", fix=fix))
    if key and not re.fullmatch(r"[!-~]{1,8000}", key):
        raise EvalError(Problem("the key is too long, or holds a space or an unusual character"))

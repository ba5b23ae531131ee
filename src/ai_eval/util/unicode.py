"""The one Unicode normalisation that texts go through before they are compared.

It makes equal only what a reader can't tell apart. NFKC would go further, and turn `10³` into `103`.
"""

import re
import unicodedata
from typing import Any

_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
_ODD_HYPHEN = re.compile("[\u2010\u2011]")


def composed(text: str) -> str:
    """Returns the text with each accented letter as one code point (NFC)."""
    return unicodedata.normalize("NFC", text)


def canonical(text: str) -> str:
    """Returns the text composed, with every kind of space as a space, and every kind of hyphen as `-`."""
    if text.isascii():
        return text
    return _ODD_HYPHEN.sub("-", _ODD_SPACE.sub(" ", composed(text)))


def canonical_pattern(pattern: str) -> str:
    """Returns a regular expression that matches in canonical text what this one matches as it is typed."""
    # As escapes, since a space and a hyphen can be a part of a pattern's syntax.
    return _ODD_HYPHEN.sub(r"\\x2d", _ODD_SPACE.sub(r"\\x20", composed(pattern)))


def caseless(text: str) -> str:
    """Returns the canonical text without case."""
    return composed(canonical(text).casefold())  # casefold takes some letters apart


def is_about_characters(wanted: str) -> bool:
    """Returns whether a text to look for is an odd space or hyphen itself, and no word that holds one."""
    has_odd_character = bool(_ODD_SPACE.search(wanted) or _ODD_HYPHEN.search(wanted))
    return has_odd_character and not any(character.isalnum() for character in wanted)


def canonical_json(value: Any) -> Any:
    """Returns JSON values with every string canonical. Keys that would become one stay as they are."""
    if isinstance(value, str):
        return canonical(value)
    if isinstance(value, list):
        return [canonical_json(item) for item in value]
    if isinstance(value, dict):
        keys = [canonical(key) for key in value]
        if len(set(keys)) < len(keys):
            keys = list(value)
        return dict(zip(keys, map(canonical_json, value.values()), strict=True))
    return value


def normalized(text: str) -> str:
    """Returns the canonical text without case and with single spaces."""
    return " ".join(caseless(text).split())

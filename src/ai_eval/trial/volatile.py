"""Finds out when only a date, a time or an id keeps a request from matching an earlier one.

A run stores no request, but each reply has its request's outline: a digest of the request without such texts,
and then a short digest of each of them.
"""

import hashlib
import json
import re
import zlib
from functools import lru_cache
from itertools import chain, islice

from msgspec import Struct

from ai_eval.core.trial import VolatileText
from ai_eval.trial.recordings import Request
from ai_eval.util.values import strings_in

_MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
# Each is advice for `volatile`, as it stands. Where two fit, the first is taken.
_PATTERNS = (
    r"^[\w-]+: sha256:\w+$",
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?",
    r"\d{4}-\d\d-\d\d",
    r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: [AP]M)?",
    r"\d+[/.]\d\d?[/.]\d+",
    rf"(?:{_MONTHS})\w* \d\d?,? \d{{4}}",
    rf"\d\d? (?:{_MONTHS})\w* \d{{4}}",
    r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day",
    r"\b\d{9,}(?:\.\d+)?\b",
    r"\b[0-9a-f]{16,64}\b",
)
_ANY_PATTERN = r"(?<![^\W_])(?:" + "|".join(f"({pattern})" for pattern in _PATTERNS) + ")"
_MAY_HOLD_ONE = re.compile(r"\d|day|sha256")
_LONGEST_TEXT = 50_000  # Longer ones are images and documents, which take too long to search.
_MOST_TEXTS = 16
_REST_LENGTH = 8
_TEXT_LENGTH = 3
UNKNOWN_TEXT = VolatileText("")
"""Stands for text that is known to vary, but fits none of the patterns."""


class Outline(Struct, frozen=True):
    """A request's dates, times and ids, and the digests of them and of the rest."""

    texts: list[VolatileText]
    digests: str

    @classmethod
    def of(cls, request: Request) -> "Outline":
        """Returns the request's outline. It has no digests if the request has no such text."""
        # The names of models and the versions of APIs have dates in them that are no accident.
        fixed = [request.get(key) for key in ("model", "url", "endpoint")]
        searched = (text for text in strings_in(request) if len(text) <= _LONGEST_TEXT and text not in fixed)
        texts = list(islice(chain.from_iterable(map(_find, searched)), _MOST_TEXTS))
        if not texts:
            return cls([], "")
        rest = json.dumps(request)
        for found in sorted(texts, key=lambda found: -len(found.text)):
            rest = rest.replace(found.text, "")
        digests = hashlib.sha256(rest.encode()).hexdigest()[:_REST_LENGTH]
        return cls(texts, digests + "".join(_short_digest(found.text) for found in texts))

    def differences_from(self, other_digests: str) -> list[VolatileText]:
        """Returns the texts that differ from another outline's, or none if anything else differs too."""
        if not differ_only_in_volatile_text(self.digests, other_digests):
            return []
        others = re.findall(f".{{{_TEXT_LENGTH}}}", other_digests[_REST_LENGTH:])
        pairs = zip(self.texts, others, strict=False)
        differing = {found.pattern: found for found, other in pairs if _short_digest(found.text) != other}
        return list(differing.values())


def differ_only_in_volatile_text(digests: str, other_digests: str) -> bool:
    """Tells whether the requests of two outlines are the same but for their dates, times and ids."""
    return bool(digests) and digests[:_REST_LENGTH] == other_digests[:_REST_LENGTH]


@lru_cache(maxsize=512)  # A system prompt comes with every call.
def _find(text: str) -> list[VolatileText]:
    if not _MAY_HOLD_ONE.search(text):
        return []
    found = []
    for match in re.finditer(_ANY_PATTERN, text):
        assert match.lastindex
        pattern = _PATTERNS[match.lastindex - 1]
        if pattern is _PATTERNS[0]:
            pattern = f"^{match[0].partition(':')[0]}: .*"
        found.append(VolatileText(pattern, match[0]))
    return found


def _short_digest(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"[:_TEXT_LENGTH]


def volatile_setting(texts: list[VolatileText]) -> str:
    """Returns the line of the config that sets such texts aside."""
    return "volatile = [" + ", ".join(f"'{found.pattern}'" for found in texts) + "]"

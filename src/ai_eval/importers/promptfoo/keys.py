"""Finds the keys and passwords in a config, and hides them in its texts."""

import os
import re
from collections.abc import Iterable

from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.secrets import Masker
from ai_eval.util.values import valid_text

_SECRET_NAME = re.compile(
    r"(?i)((api|access|secret|private|subscription).?keys?|token|secret|pass(word|phrase)|authorization|cookie)$"
)
# Among a test's vars, a `password` or a `token` is most likely made up for the test.
_SECRET_NAME_OF_VAR = re.compile(r"(?i)api.?key$")
_REFERENCE = re.compile(r"""file://.*|(Bearer )?\{\{\s*env\.\w+\s*(\|\s*default\((''|"")\)\s*)?\}\}""")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@{}]+)@")


class KeyHider:
    """Collects the keys of a config while it is read.

    A key must be hidden before a text is translated. Afterwards it may be cut short, in lower case or
    escaped, and masking Python source could turn a text into code.
    """

    def __init__(self, keys_to_hide: Iterable[str] | None = None) -> None:
        self.found: set[str] = set()
        self._masker = None if keys_to_hide is None else Masker(os.environ, keys_to_hide)
        self._texts_seen: set[str] = set()

    def collect(self, text: str, path: KeyPath) -> None:
        """Records the key that the text holds, judging by where it stands in its file."""
        name = next((step for step in reversed(path) if isinstance(step, str)), "")
        pattern = _SECRET_NAME_OF_VAR if "vars" in path else _SECRET_NAME
        if pattern.search(name) and not _REFERENCE.fullmatch(text):
            self.found.add(text.removeprefix("Bearer "))
        elif "config" in path and "vars" not in path:
            self.found.update(_URL_PASSWORD.findall(text))

    def hide(self, text: str) -> str:
        """Returns the text without the keys to hide, and without the secrets of the environment."""
        if self._masker:
            return self._masker(text)
        self._texts_seen.add(text)
        return text

    def missed_any(self) -> bool:
        """Returns whether a text was let through that is now known to hold a key."""
        masker = Masker(os.environ, self.found)
        return any(masker(text) != valid_text(text) for text in self._texts_seen)

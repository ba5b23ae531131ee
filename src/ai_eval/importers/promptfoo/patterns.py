"""Translates a JavaScript regular expression to a Python one that matches the same texts."""

import re

import regex

from ai_eval.importers.promptfoo.reader import Untranslatable

# Matches the parts whose meaning may differ: a named backreference, an escape, a character class,
# the start of a special group, `{,` and `$`.
_TOKEN = re.compile(r"\\k<\w+>|\\.|\[(?:\\.|[^\]\\])*\]|\(\?.|\{,|\$", re.DOTALL)
_ASCII_RANGES = {"d": "0-9", "w": "A-Za-z0-9_"}
_ESCAPES_WITH_SAME_MEANING = "sSnrtfvxu"
_REPLACEMENTS = {
    "$": r"\Z",
    "{,": r"\{,",
    "[^]": r"[\s\S]",
    "[]": "(?!)",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
}


def translate_pattern(pattern: str) -> str:
    r"""Returns the Python form of a JavaScript pattern, or raises `Untranslatable`.

    In Python, `$` also matches before a final line break, and `\d` and `\w` match more than ASCII.
    """
    translated = _TOKEN.sub(lambda match: _translate_token(match[0]), pattern)
    try:
        regex.compile(translated)
    except (regex.error, RecursionError) as error:
        raise Untranslatable(f"it is not a regular expression: {error}") from None
    return translated


def _translate_token(token: str) -> str:
    if token in _REPLACEMENTS:
        return _REPLACEMENTS[token]
    if token.startswith("["):
        return "[" + re.sub(
            r"\\.|\[", lambda match: _translate_in_class(match[0]), token[1:], flags=re.DOTALL
        )
    if token.startswith("(?"):
        if token[2] not in ":=!<":
            raise Untranslatable(f"{token} is not JavaScript, so promptfoo fails every output")
        return token
    if token.startswith(r"\k<"):
        return rf"\g{token[2:]}"
    letter = token[1]
    if ranges := _ASCII_RANGES.get(letter.lower()):
        return f"[^{ranges}]" if letter.isupper() else f"[{ranges}]"
    return _checked_escape(token)


def _translate_in_class(token: str) -> str:
    """Translates an escape or a `[` that stands inside a character class."""
    if token == "[":
        return r"\["
    letter = token[1]
    if letter in _ASCII_RANGES:
        return _ASCII_RANGES[letter]
    if letter in "DWb":
        return token
    return _checked_escape(token)


def _checked_escape(token: str) -> str:
    """Returns the escape unchanged, or raises `Untranslatable` if the two languages read it differently."""
    letter = token[1]
    if letter.isascii() and letter.isalpha() and letter not in _ESCAPES_WITH_SAME_MEANING:
        raise Untranslatable(f"{token} means something else in JavaScript")
    return token

"""A JavaScript regular expression as one of ours that matches the same texts."""

import re

import regex

from ai_eval.importers.promptfoo.source import Untranslatable

_TOKEN = re.compile(r"\\k<\w+>|\\.|\[(?:\\.|[^\]\\])*\]|\(\?.|\{,|\$", re.DOTALL)
_ASCII = {"d": "0-9", "w": "A-Za-z0-9_"}
_SAME_ESCAPES = "sSnrtfvxu"
_OURS = {"$": r"\Z", "{,": r"\{,", "[^]": r"[\s\S]", "[]": "(?!)", r"\b": r"(?a:\b)", r"\B": r"(?a:\B)"}


def our_pattern(pattern: str) -> str:
    """Ours differ in that `$` also matches before a last line break, and `\\d` and `\\w` go beyond ASCII."""
    ours = _TOKEN.sub(lambda match: _token(match[0]), pattern)
    try:
        regex.compile(ours)
    except (regex.error, RecursionError) as error:
        raise Untranslatable(f"it is not a regular expression: {error}") from None
    return ours


def _token(token: str) -> str:
    if token in _OURS:
        return _OURS[token]
    if token.startswith("["):
        return "[" + re.sub(r"\\.|\[", lambda match: _in_class(match[0]), token[1:], flags=re.DOTALL)
    if token.startswith("(?"):
        if token[2] not in ":=!<":
            raise Untranslatable(f"{token} is not JavaScript, so promptfoo fails every output")
        return token
    if token.startswith(r"\k<"):
        return rf"\g{token[2:]}"
    if letters := _ASCII.get(token[1].lower()):
        return f"[{'^' * token[1].isupper()}{letters}]"
    return _escape(token)


def _in_class(token: str) -> str:
    if token == "[":
        return r"\["
    return _ASCII.get(token[1]) or (token if token[1] in "DWb" else _escape(token))


def _escape(token: str) -> str:
    if token[1].isascii() and token[1].isalpha() and token[1] not in _SAME_ESCAPES:
        raise Untranslatable(f"{token} means something else in JavaScript")
    return token

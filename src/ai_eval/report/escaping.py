"""Puts untrusted text into GitHub's Markdown so that it can't mention, link, embed or close anything."""

import html
import re

from ai_eval.report.words import Name, Sentence

# Words that GitHub leaves alone: no markup, and nothing like a URL, an issue, an emoji or a commit.
_ORDINARY = re.compile(r"(?:[^\W_]|(?<=[^\W_])[_-](?=[^\W_])|[ ,;'\"?%=()]|[.:](?= |$))+")
# Ordinary words that GitHub would still link or format: a commit, an issue, a list's number, an underline.
_LINKED = re.compile(r"\b[0-9a-f]{7,}\b|\bgh-\d|^\d+[.)]|^=", re.IGNORECASE)
# The places where GitHub finds a mention, an issue, an emoji, a URL or a commit, even inside HTML.
_ACTIVE_IN_HTML = re.compile(r"[@#:]|(?<=\bGH)-|(?<=\bwww)\.|\b[0-9a-f]{6}(?=[0-9a-f])", re.IGNORECASE)
_WORD_JOINER = "\u2060"  # an invisible character


def _is_ordinary(name: Name) -> bool:
    """Returns whether a name may stand as plain words, outside a code span."""
    return name.quiet and bool(_ORDINARY.fullmatch(name.text)) and not _LINKED.search(name.text)


def _backticks(text: str, at_least: int) -> str:
    """Returns a run of backticks that is longer than any in the text."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(at_least, longest + 1)


def code(text: str) -> str:
    """Returns the text as a code span that it can't close."""
    ticks = _backticks(text, at_least=1)
    padding = " " if "`" in text or not text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def fenced(text: str, language: str = "text") -> str:
    """Returns the text as a code block that it can't close."""
    ticks = _backticks(text, at_least=3)
    return f"{ticks}{language}\n{text}\n{ticks}"


def inline(sentence: Sentence) -> str:
    """Returns a sentence as Markdown, with each name in a code span unless it may stand as plain words."""
    pieces: list[str] = []
    for part in sentence:
        if isinstance(part, str):
            piece = part
        elif _is_ordinary(part):
            piece = part.text
        else:
            piece = code(part.text)
            # Two code spans that touch would form one run of backticks.
            if pieces and pieces[-1].endswith("`"):
                piece = f" {piece}"
        if piece:
            pieces.append(piece)
    return "".join(pieces)


def in_table(name: Name) -> str:
    """Returns a name as the cell of a table."""
    # A table splits at `|` before code spans are read, and a backslash before the escape would undo it.
    text = name.text.replace("\\|", "\\ |")
    return inline([Name(text, name.quiet)]).replace("|", "\\|")


def in_html(sentence: Sentence) -> str:
    """Returns a sentence as HTML, for a `<summary>`. Word joiners break up what GitHub would link."""

    def escaped(part: Name) -> str:
        unlinked = _ACTIVE_IN_HTML.sub(lambda match: match[0] + _WORD_JOINER, part.text)
        text = html.escape(unlinked, quote=False)
        return text if part.quiet else f"<code>{text}</code>"

    return "".join(
        html.escape(part, quote=False) if isinstance(part, str) else escaped(part) for part in sentence
    )

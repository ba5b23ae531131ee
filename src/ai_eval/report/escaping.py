"""Foreign text in GitHub's Markdown, where it can't mention, link, embed or close anything."""

import html
import re

from ai_eval.report.words import Name, Sentence

# Words that GitHub leaves alone: no markup, and nothing like a URL, an issue, an emoji or a commit.
_ORDINARY = re.compile(r"(?:[^\W_]|(?<=[^\W_])[_-](?=[^\W_])|[ ,;'\"?%=()]|[.:](?= |$))+")
_LINKED = re.compile(r"\b[0-9a-f]{7,}\b|\bgh-\d|^\d+[.)]|^=", re.IGNORECASE)
_ACTIVE_IN_HTML = re.compile(r"[@#:]|(?<=\bGH)-|(?<=\bwww)\.|\b[0-9a-f]{6}(?=[0-9a-f])", re.IGNORECASE)


def _is_ordinary(name: Name) -> bool:
    return name.quiet and bool(_ORDINARY.fullmatch(name.text)) and not _LINKED.search(name.text)


def _backticks(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def code(text: str) -> str:
    ticks = _backticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"{ticks}{text}{ticks}"


def fenced(text: str, language: str = "text") -> str:
    ticks = _backticks(text, 3)
    return f"{ticks}{language}\n{text}\n{ticks}"


def inline(sentence: Sentence) -> str:
    pieces: list[str] = []
    for part in sentence:
        piece = part if isinstance(part, str) else part.text if _is_ordinary(part) else code(part.text)
        if piece:
            # Two pieces of foreign text that touch could form one run of backticks, or a link.
            touches = isinstance(part, Name) and pieces and pieces[-1][-1] == "`" == piece[0]
            pieces.append(f" {piece}" if touches else piece)
    return "".join(pieces)


def in_table(name: Name) -> str:
    # A table splits at `|` before code spans are read, and a backslash before the escape would undo it.
    return inline([Name(name.text.replace("\\|", "\\ |"), name.quiet)]).replace("|", "\\|")


def in_html(sentence: Sentence) -> str:
    """For a `<summary>`, which has no code spans. A word joiner breaks up what GitHub would link."""

    def inert(part: Name) -> str:
        text = html.escape(_ACTIVE_IN_HTML.sub(lambda match: match[0] + "\u2060", part.text), quote=False)
        return text if part.quiet else f"<code>{text}</code>"

    return "".join(
        html.escape(part, quote=False) if isinstance(part, str) else inert(part) for part in sentence
    )

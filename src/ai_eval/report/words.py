"""Sentences in which what came from users or models is marked, so that each format can keep it inert."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

from ai_eval.core.results import is_below
from ai_eval.util.values import text_of, valid_text

MAX_NAME = 100
# Escape codes act on terminals, and direction marks can make text read as something else.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


@dataclass(frozen=True)
class Name:
    """Foreign text on one line. A `quiet` one is set as code only where it has to be."""

    text: str
    quiet: bool = False


Sentence = list[str | Name]


def visible(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], valid_text(text).replace("\r\n", "\n"))


def for_log(text: str) -> str:
    """Text that a CI runner will not take for a command: `::` at the start of a line, or `##[` anywhere."""
    return re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1: ", visible(text)).replace("##[", "## [")


def name(text: str, quiet: bool = False, limit: int = MAX_NAME) -> Name:
    line = visible(" ".join(text[: 4 * limit].split()))
    return Name(line if len(line) <= limit else line[: limit - 1] + "…", quiet)


def say(template: str, *parts: str | Name | Sentence) -> Sentence:
    """The template is ours. Each `{}` takes a sentence, or foreign text."""
    first, *rest = template.split("{}")
    sentence: Sentence = [first]
    for part, following in zip(parts, rest, strict=True):
        sentence += part if isinstance(part, list) else [part if isinstance(part, Name) else name(part)]
        sentence.append(following)
    return sentence


def joined(sentences: list[Sentence], separator: str) -> Sentence:
    return [part for sentence in sentences for part in (separator, *sentence)][1:]


def from_prose(text: str) -> Sentence:
    """Prose that we can't vouch for, such as a stored note, with names in backticks."""
    sentence: Sentence = []
    for position, piece in enumerate(text[:2000].split("`")):
        if position % 2:
            sentence.append(name(piece, limit=300))
        else:
            words = re.split(r"(\s+)", piece)
            sentence += [" " if word.isspace() else name(word, True, 300) for word in words if word]
    return sentence


def plain(sentence: Sentence) -> str:
    return "".join(part if isinstance(part, str) else part.text for part in sentence)


def percent(share: float, unlike: float | None = None) -> str:
    """With as many decimals as it takes to tell it from `unlike`."""
    for decimals in range(1, 9):
        if unlike is None or round(share * 100, decimals) < unlike * 100 - 1e-9:
            break
    return f"{share * 100:.{decimals}f}%"


def grade_text(grade: float, threshold: float = 0) -> str:
    """Rounding never lifts a failing grade to its threshold."""
    short = f"{grade:.3g}"
    return f"{grade:.9g}" if is_below(grade, threshold) and not is_below(float(short), threshold) else short


def value_text(value: Any) -> str:
    """JSON is spread over lines unless it is short."""
    if isinstance(value, str) or len(text_of(value)) <= 60:
        return text_of(value)
    return json.dumps(value, ensure_ascii=False, indent=2)


def bar(threshold: float) -> str:
    return f"{threshold * 100:.8g}%"


def points(difference: float, decimals: int = 1) -> str:
    text = f"{abs(difference) * 100:.{decimals}f}"
    return text if not float(text) else ("−" if difference < 0 else "+") + text


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def age(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if (number := int(seconds // length)) >= 1:
            return f"{number} {unit}{'s' * (number > 1)} old"
    return "under a minute old"


def compact(number: int) -> str:
    if number < 10_000:
        return f"{number:,}"
    return f"{number / 1000:.0f}k" if number < 999_500 else f"{number / 1e6:.1f}M"


def dollars(amount: float) -> str:
    """With two significant digits where it is under a cent, so that nothing paid for shows as $0."""
    decimals = 2 if amount >= 0.01 or not amount else 1 - math.floor(math.log10(amount))
    return f"${amount:,.{min(decimals, 12)}f}"

"""Sentences and figures for reports. Text from users or models is marked, so each format can escape it."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from ai_eval.core.findings import Change, is_below
from ai_eval.util.images import without_base64
from ai_eval.util.values import text_of, valid_text

MAX_NAME = 100
# Escape codes act on terminals, and direction marks can make text read as something else.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


@dataclass(frozen=True)
class Name:
    """One line of untrusted text. It is set as code, unless it is `quiet` and needs no escaping."""

    text: str
    quiet: bool = False


Sentence = list[str | Name]
"""A line of a report, in which each `str` is our own text and each `Name` is untrusted."""


def visible(text: str) -> str:
    """Returns the text with its control characters spelt out, as in `\\x1b`."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], valid_text(text).replace("\r\n", "\n"))


def for_log(text: str) -> str:
    """Breaks up what a CI runner would take for a command: `::` at a line's start, or `##[` anywhere."""
    return re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1: ", visible(text)).replace("##[", "## [")


def name(text: str, quiet: bool = False, limit: int = MAX_NAME) -> Name:
    """Returns untrusted text as a `Name`: on one line, and cut to `limit` characters."""
    line = visible(" ".join(text[: 4 * limit].split()))
    return Name(line if len(line) <= limit else line[: limit - 1] + "…", quiet)


def say(template: str, *parts: str | Name | Sentence) -> Sentence:
    """Fills each `{}` of our own template with a sentence or a name. A `str` is taken as untrusted text."""
    first, *rest = template.split("{}")
    sentence: Sentence = [first]
    for part, following in zip(parts, rest, strict=True):
        if isinstance(part, list):
            sentence += part
        else:
            sentence.append(part if isinstance(part, Name) else name(part))
        sentence.append(following)
    return sentence


def joined(sentences: list[Sentence], separator: str) -> Sentence:
    """Returns the sentences as one, with the separator between them."""
    return [part for sentence in sentences for part in (separator, *sentence)][1:]


def first_names(names: list[str], limit: int = 3) -> Sentence:
    """Returns the first few names, and a count of the rest."""
    shown: list[Sentence] = [[name(text)] for text in names[:limit]]
    if len(names) > limit:
        shown.append([f"{len(names) - limit:,} more"])
    return joined(shown, ", ")


def from_prose(text: str) -> Sentence:
    """Returns untrusted prose, such as a stored note, as a sentence. What is in backticks is set as code."""
    sentence: Sentence = []
    for position, piece in enumerate(text[:2000].split("`")):
        is_in_backticks = position % 2 == 1
        if is_in_backticks:
            sentence.append(name(piece, limit=300))
        else:
            words = filter(None, re.split(r"(\s+)", piece))
            sentence += [" " if word.isspace() else name(word, quiet=True, limit=300) for word in words]
    return sentence


def plain(sentence: Sentence) -> str:
    """Returns the text of a sentence, with no markup and no escaping."""
    return "".join(part if isinstance(part, str) else part.text for part in sentence)


def percent(share: float, unlike: float | None = None) -> str:
    """Returns a percentage. Given `unlike`, it has as many decimals as it takes to show it as lower."""
    for decimals in range(1, 9):
        if unlike is None or round(share * 100, decimals) < unlike * 100 - 1e-9:
            break
    return f"{share * 100:.{decimals}f}%"


def from_to(change: Change) -> str:
    """Returns a fall as in "from 90% to 72.5%", with enough decimals to show it."""
    before = change.before or 0
    return f"from {percent(before)} to {percent(change.after or 0, unlike=before)}".replace(".0%", "%")


def grade_text(grade: float, threshold: float = 0) -> str:
    """Returns a grade in three digits, or in more if rounding would lift it to its threshold."""
    short = f"{grade:.3g}"
    looks_like_a_pass = is_below(grade, threshold) and not is_below(float(short), threshold)
    return f"{grade:.9g}" if looks_like_a_pass else short


def value_text(value: Any) -> str:
    """Returns a value as text. JSON is spread over lines unless it is short, and an image is only named."""
    value = without_base64(value)
    if isinstance(value, str) or len(text_of(value)) <= 60:
        return text_of(value)
    return json.dumps(value, ensure_ascii=False, indent=2)


def ranges_text(numbers: Iterable[int]) -> str:
    """Returns rising numbers as in "1–4, 6, 7"."""
    parts: list[str] = []
    for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        in_a_row = [str(number) for _, number in group]
        parts += [f"{in_a_row[0]}–{in_a_row[-1]}"] if len(in_a_row) > 2 else in_a_row
    return ", ".join(parts)


def bar(threshold: float) -> str:
    """Returns a threshold as a percentage, without rounding it."""
    return f"{threshold * 100:.8g}%"


def points(difference: float, decimals: int = 1) -> str:
    """Returns a difference of two means in percentage points, with its sign unless it rounds to 0."""
    text = f"{abs(difference) * 100:.{decimals}f}"
    if float(text) == 0:
        return text
    return f"−{text}" if difference < 0 else f"+{text}"


def duration(seconds: float) -> str:
    """Returns a time in the unit that suits it, from milliseconds to hours."""
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def age(seconds: float) -> str:
    """Returns an age in its largest whole unit, as in "2 hours old"."""
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if (number := int(seconds // length)) >= 1:
            return f"{number} {unit} old" if number == 1 else f"{number} {unit}s old"
    return "under a minute old"


def compact(number: int) -> str:
    """Returns a count in few characters, as in 9,500, 12k or 1.2M."""
    if number < 10_000:
        return f"{number:,}"
    return f"{number / 1000:.0f}k" if number < 999_500 else f"{number / 1e6:.1f}M"


def dollars(amount: float) -> str:
    """Returns a price. Under a cent it has two significant digits, so that no cost shows as $0."""
    decimals = 2 if amount >= 0.01 or not amount else 1 - math.floor(math.log10(amount))
    return f"${amount:,.{min(decimals, 12)}f}"

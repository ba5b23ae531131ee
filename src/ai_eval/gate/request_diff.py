"""Finds how the requests of one trial differ from those of a trial of the same case in the baseline."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from msgspec import Struct

from ai_eval.trial.transcript import Passage, ShownRequest, Transcript
from ai_eval.util.diffs import differences, shared_ends

_MAX_LINE = 240
_KEPT_BEFORE_A_CHANGE = 60
_MAX_LINES_EACH_SIDE = 12
_MAX_DIFF_LINES = 60
_MAX_INPUT_TEXTS = 50
_SENTENCE_END = re.compile(r"(?<=[.!?]) (?=\S)")
_WORD = re.compile(r"\w+|\W")
_MODEL_ROLES = ("assistant", "model")
_NOT_SHOWN = "  (they differ in something not shown, such as white space, a secret or a message's options)"


class Hunk(Struct, frozen=True):
    """One difference between two requests."""

    key: Hashable
    """What changed, without the case's own text. It is equal for the cases that share the change."""
    heading: str
    """The message or tool that the lines are in. It is empty for lines that name themselves."""
    lines: list[str]
    """The lines of a diff, each after `- `, `+ ` or two spaces."""


def find_hunks(before: Transcript, now: Transcript, case_input: Any) -> list[Hunk]:
    """Returns each difference once. A conversation is compared up to a reply that differs."""
    # Calls that run at once begin in any order, so equal ones are paired wherever they are.
    old_requests = _without_equals(before.requests, now.requests)
    new_requests = _without_equals(now.requests, before.requests)
    input_texts = sorted(_texts_of(case_input), key=len, reverse=True)[:_MAX_INPUT_TEXTS]
    hunks: dict[Hashable, Hunk] = {}
    has_parted = False
    for old, new in zip_longest(old_requests, new_requests):
        if old and new:
            other_reply = _places_of_other_reply(old, new)
            has_parted = has_parted or other_reply is not None
            old_end, new_end = other_reply or (None, None)
            found = [
                *_message_hunks(old.messages[:old_end], new.messages[:new_end], input_texts),
                *_option_hunks(old.options, new.options, input_texts),
            ]
            if not found and not other_reply:
                found = [Hunk(_NOT_SHOWN, "", [_NOT_SHOWN])]
        elif has_parted or (old or new).first_reply:
            continue  # That a conversation is longer on one side may follow from the replies alone.
        else:
            found = [_unpaired_call(old or new, is_new=old is None, input_texts=input_texts)]
        for hunk in found:
            hunks.setdefault(hunk.key, hunk)
    return list(hunks.values())


def diff_text(hunks: Iterable[Hunk]) -> str:
    """Returns the hunks as one diff. A long one is cut, with a line that says so."""
    lines = []
    heading = ""
    for hunk in hunks:
        if hunk.heading:
            lines.append("  …" if hunk.heading == heading else f"  {_cut(hunk.heading)}:")
        heading = hunk.heading
        lines += hunk.lines
    if len(lines) > _MAX_DIFF_LINES:
        lines[_MAX_DIFF_LINES:] = [f"  … {len(lines) - _MAX_DIFF_LINES:,} more lines of differences"]
    return "\n".join(lines)


def changed_lines(removed: Sequence[str], added: Sequence[str]) -> list[str]:
    """Returns the lines with `-` and `+`. Long ones are cut to where they differ, and many to the first."""
    removed, added = list(removed), list(added)
    for index in range(min(len(removed), len(added), _MAX_LINES_EACH_SIDE)):
        old, new = removed[index], added[index]
        start = shared_ends(old, new)[0] - _KEPT_BEFORE_A_CHANGE
        if start > 0 and max(len(old), len(new)) > _MAX_LINE:
            removed[index], added[index] = f"…{old[start:]}", f"…{new[start:]}"
    lines = []
    for sign, side in (("-", removed), ("+", added)):
        lines += [f"{sign} {_cut(line)}" for line in side[:_MAX_LINES_EACH_SIDE]]
        if len(side) > _MAX_LINES_EACH_SIDE:
            lines.append(f"{sign} … {len(side) - _MAX_LINES_EACH_SIDE:,} more lines")
    return lines


def _cut(line: str) -> str:
    line = line.replace("\r", "\\r").replace("\n", "\\n")
    return line if len(line) <= _MAX_LINE else line[:_MAX_LINE] + "…"


def _without_equals(requests: list[ShownRequest], others: list[ShownRequest]) -> list[ShownRequest]:
    remaining = list(others)
    kept = []
    for request in requests:
        if request in remaining:
            remaining.remove(request)
        else:
            kept.append(request)
    return kept


def _places_of_other_reply(old: ShownRequest, new: ShownRequest) -> tuple[int, int] | None:
    """Returns where each request has the first reply that the model gave differently in the two trials."""
    if not (old.first_reply and new.first_reply):
        return None  # Any message in the model's role is then an example that the prompt gives.
    pairs = zip(old.messages[old.first_reply :], new.messages[new.first_reply :], strict=False)
    for count, (old_message, new_message) in enumerate(pairs):
        if old_message != new_message and old_message[0] in _MODEL_ROLES:
            return old.first_reply + count, new.first_reply + count
    return None


def _unpaired_call(request: ShownRequest, is_new: bool, input_texts: list[str]) -> Hunk:
    lines = [line for passage in request.messages or request.options for line in _named_lines(passage)]
    if is_new:
        return _hunk("a new call", [], lines, input_texts)
    return _hunk("a call that is no longer made", lines, [], input_texts)


def _message_hunks(old: list[Passage], new: list[Passage], input_texts: list[str]) -> Iterator[Hunk]:
    for difference in differences(*([f"{role}\n{text}" for role, text in side] for side in (old, new))):
        removed, added = old[difference.old], new[difference.new]
        while removed and added and removed[0][0] == added[0][0]:
            (role, old_text), (_, new_text) = removed.pop(0), added.pop(0)
            yield from _text_hunks(role, old_text, new_text, input_texts)
        if removed or added:
            old_lines = [line for message in removed for line in _named_lines(message)]
            new_lines = [line for message in added for line in _named_lines(message)]
            yield _hunk("", old_lines, new_lines, input_texts)


def _option_hunks(old: list[Passage], new: list[Passage], input_texts: list[str]) -> Iterator[Hunk]:
    old_texts, new_texts = dict(old), dict(new)
    for name in old_texts | new_texts:
        if old_texts.get(name) == new_texts.get(name):
            continue
        old_lines, new_lines = (
            _named_lines((name, texts[name])) if name in texts else [] for texts in (old_texts, new_texts)
        )
        if old_lines and new_lines and len(old_lines) + len(new_lines) > 2:
            yield from _text_hunks(name, old_texts[name], new_texts[name], input_texts)
        else:
            hunk = _hunk("", old_lines, new_lines, input_texts)
            yield Hunk((name, hunk.key), "", hunk.lines)


def _text_hunks(heading: str, old_text: str, new_text: str, input_texts: list[str]) -> Iterator[Hunk]:
    for context, removed, added in _line_changes(old_text, new_text):
        hunk = _hunk(heading, removed, added, input_texts)
        yield Hunk(hunk.key, heading, [f"  {_cut(line)}" for line in context] + hunk.lines)


@lru_cache(maxsize=8)  # Most cases have the same system prompt.
def _line_changes(old_text: str, new_text: str) -> list[tuple[list[str], list[str], list[str]]]:
    """Returns for each change the line before it, the lines removed and the lines added."""
    old, new = _lines(old_text), _lines(new_text)
    return [
        (old[max(0, found.old.start - 1) : found.old.start], old[found.old], new[found.new])
        for found in differences(old, new)
    ]


def _lines(text: str) -> list[str]:
    """Returns the lines of a text, with a long one split into its sentences."""
    lines: list[str] = []
    for line in text.split("\n"):
        lines += _SENTENCE_END.split(line) if len(line) > _MAX_LINE else [line]
    return lines


def _named_lines(passage: Passage) -> list[str]:
    name, text = passage
    lines = _lines(text)
    return [f"{name}: {text}"] if len(lines) == 1 else [f"{name}:", *lines]


def _hunk(heading: str, removed: list[str], added: list[str], input_texts: list[str]) -> Hunk:
    old, new = (_without_input("\n".join(lines), input_texts) for lines in (removed, added))
    return Hunk((heading, _changed_words(old, new)), heading, changed_lines(removed, added))


@lru_cache(maxsize=256)
def _changed_words(old_text: str, new_text: str) -> tuple[tuple[str, str], ...]:
    """Returns only the words that changed, since the rest of a line may be the case's own."""
    old, new = _WORD.findall(old_text), _WORD.findall(new_text)
    return tuple(("".join(old[found.old]), "".join(new[found.new])) for found in differences(old, new))


def _texts_of(value: Any) -> list[str]:
    """Returns the strings in a case's input. Its keys are left out, as every case has them."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _texts_of(item)]
    return [value] if isinstance(value, str) else []


def _without_input(text: str, input_texts: list[str]) -> str:
    """Puts one mark, the same for every case, in place of each text of the case's input."""
    for own in input_texts:
        for form in (own, "\n".join(_lines(own))):
            if form.strip() and form in text:
                text = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", "\0", text)
    return text

"""The diff of an output against the baseline's. It says what it leaves out, and shows whitespace."""

import difflib
import re

from ai_eval.report.words import visible
from ai_eval.util.values import pluralize

_CONTEXT_LINES = 2
_MAX_COMPARED_LINES = 500
_LONG_LINE = 200
_WRAPPED_WIDTH = 100
_SIGNS = {" ": "·", "\t": "→", "\n": "↵\n"}


def output_diff(before: str, now: str) -> str:
    """Returns the lines that differ, marked with `-` and `+`, and two lines on each side of them."""
    old_lines, new_lines = _lines(before), _lines(now)
    # The lines that both start with are passed over, so that a change late in a long text is found.
    same = next(
        (index for index, (old, new) in enumerate(zip(old_lines, new_lines, strict=False)) if old != new),
        min(len(old_lines), len(new_lines)),
    )
    start = max(0, same - _CONTEXT_LINES)
    end = start + _MAX_COMPARED_LINES
    old, new = old_lines[start:end], new_lines[start:end]
    diff: list[str] = []
    shown_up_to = -start
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        diff += _gap(group[0][1] - shown_up_to)
        for operation, old_start, old_end, new_start, new_end in group:
            if operation == "equal":
                diff += [f"  {line}" for line in old[old_start:old_end]]
            else:
                diff += _changed("-", old[old_start:old_end], new[new_start:new_end])
                diff += _changed("+", new[new_start:new_end], old[old_start:old_end])
            shown_up_to = old_end
    if max(len(old_lines), len(new_lines)) > end:
        diff.append("… the rest is not compared …")
    else:
        diff += _gap(len(old) - shown_up_to)
    return "\n".join(diff)


def _lines(text: str) -> list[str]:
    """Returns a text's lines. Long ones are split, so that a diff shows where they differ."""
    lines: list[str] = []
    for line in visible(text.replace("\r", "␍")).split("\n"):
        if len(line) <= _LONG_LINE:
            lines.append(line)
        else:  # After a space where there is one, and without losing any.
            lines += re.findall(rf".{{1,{_WRAPPED_WIDTH}}}(?: |$)|.{{{_WRAPPED_WIDTH}}}", line)
    return lines


def _gap(lines: int) -> list[str]:
    return [f"… {pluralize(lines, 'unchanged line')} …"] if lines > 0 else []


def _changed(mark: str, lines: list[str], others: list[str]) -> list[str]:
    """Marks changed lines. Whitespace is spelt out where nothing else differs from the other side."""
    without_space = {"", *("".join(line.split()) for line in others)}
    return [
        f"{mark} {_spelt_out(line) if ''.join(line.split()) in without_space else line}" for line in lines
    ]


def _spelt_out(line: str) -> str:
    return with_signs(line) or "↵"


def with_signs(text: str) -> str:
    """Returns the text with a sign for each character of whitespace."""
    return re.sub(r"\s", lambda match: _SIGNS.get(match[0]) or ascii(match[0])[1:-1], text)

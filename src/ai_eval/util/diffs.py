"""Finds where two lists of lines or words differ, in time that grows about as their length does.

`difflib` alone takes minutes on some long texts, so it gets only short stretches.
"""

import difflib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_MAX_PAIRS_FOR_DIFFLIB = 2500


class Difference(NamedTuple):
    """A stretch of the old list, and the stretch of the new list that takes its place."""

    old: slice
    new: slice


def differences(old: Sequence[str], new: Sequence[str]) -> Iterator[Difference]:
    """Yields the differences in order. All that lies between them is the same in both lists."""
    old_start = new_start = 0
    for old_end, new_end in [*_anchors(old, new), (len(old), len(new))]:
        if old_start < old_end or new_start < new_end:
            yield from _between(old, new, slice(old_start, old_end), slice(new_start, new_end))
        old_start, new_start = old_end + 1, new_end + 1


def shared_ends(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """Returns how many items both start with, and how many of the rest both end with."""
    shortest = min(len(old), len(new))
    head = next((index for index in range(shortest) if old[index] != new[index]), shortest)
    rest = shortest - head
    return head, next((index for index in range(rest) if old[-1 - index] != new[-1 - index]), rest)


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Returns the places of as many items as possible that are once in each list, and in the same order."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {item: index for index, item in enumerate(new) if new_counts[item] == 1 == old_counts[item]}
    pairs = [(index, places[item]) for index, item in enumerate(old) if item in places]
    # The longest increasing subsequence. `ends[n]` is the lowest place at which n + 1 pairs can end.
    ends: list[int] = []
    lengths = []
    for _, place in pairs:
        length = bisect_left(ends, place)
        ends[length : length + 1] = [place]
        lengths.append(length)
    anchors: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(anchors) - 1:
            anchors.append(pair)
    return anchors[::-1]


def _between(old: Sequence[str], new: Sequence[str], in_old: slice, in_new: slice) -> Iterator[Difference]:
    head, tail = shared_ends(old[in_old], new[in_new])
    old_start, new_start = in_old.start + head, in_new.start + head
    whole = Difference(slice(old_start, in_old.stop - tail), slice(new_start, in_new.stop - tail))
    removed, added = old[whole.old], new[whole.new]
    if len(removed) * len(added) > _MAX_PAIRS_FOR_DIFFLIB:
        yield whole
        return
    edits = difflib.SequenceMatcher(None, removed, added, autojunk=False).get_opcodes()
    for tag, old_from, old_to, new_from, new_to in edits:
        if tag != "equal":
            yield Difference(
                slice(old_start + old_from, old_start + old_to),
                slice(new_start + new_from, new_start + new_to),
            )

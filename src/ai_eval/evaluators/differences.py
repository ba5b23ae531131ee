"""Finds where two JSON values differ, leaf by leaf."""

import json
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from msgspec import Struct

from ai_eval.util.jsonpath import KeyPath, follow, show_path
from ai_eval.util.unicode import canonical_json
from ai_eval.util.values import quote_briefly

_MAX_PAIRS = 250_000
"""With more pairs of unequal items than this in two lists, they are paired in sorted order."""


class Leniency(Struct, frozen=True):
    """The differences that do not count: the order of lists, and a gap between numbers."""

    ignore_order: bool = False
    tolerance: float = 0


_STRICT = Leniency()


def differing_leaves(
    actual: Any, wanted: Any, at: KeyPath, leniency: Leniency = _STRICT
) -> tuple[list[str], int]:
    """Returns a message for each leaf that differs, and how many paths the two sides have together."""
    actual, wanted = canonical_json(actual), canonical_json(wanted)
    if leniency.ignore_order:
        actual, wanted = _aligned(actual, wanted, leniency.tolerance)
    actual_leaves = dict(_leaves(actual, at))
    wanted_leaves = dict(_leaves(wanted, at))
    differences = []
    for path, leaf in wanted_leaves.items():
        if path not in actual_leaves:
            instead = _describe_at(actual, path[len(at) :])
            differences.append(f"{show_path(path)} should be {quote_briefly(leaf)}, and {instead}")
        elif not _same_leaf(found := actual_leaves[path], leaf, leniency.tolerance):
            differences.append(f"{show_path(path)} is {quote_briefly(found)}, not {quote_briefly(leaf)}")
    unexpected = [
        f"{show_path(path)} is {quote_briefly(leaf)}, unexpected"
        for path, leaf in actual_leaves.items()
        if path not in wanted_leaves
    ]
    return differences + unexpected, len(wanted_leaves) + len(unexpected)


def _leaves(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """Yields each innermost value with its path. An empty list or object is a leaf too."""
    if isinstance(value, dict | list) and value:
        children = value.items() if isinstance(value, dict) else enumerate(value)
        for step, item in children:
            yield from _leaves(item, (*path, step))
    else:
        yield path, value


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _same_leaf(actual: Any, wanted: Any, tolerance: float) -> bool:
    if tolerance and _is_number(actual) and _is_number(wanted):
        from ai_eval.evaluators.numerals import EXACT  # Its patterns are slow to compile.

        # In decimal, so that 3.15 is within 0.01 of 3.14.
        gap = EXACT.subtract(Decimal(str(actual)), Decimal(str(wanted)))
        return gap.copy_abs() <= Decimal(str(tolerance))
    return actual == wanted and isinstance(actual, bool) == isinstance(wanted, bool)  # to Python, True is 1


def _describe_at(actual: Any, path: KeyPath) -> str:
    try:
        return f"is {quote_briefly(follow(actual, path))}"
    except LookupError:
        return "is missing"


def _aligned(actual: Any, wanted: Any, tolerance: float) -> tuple[Any, Any]:
    """Returns both values with their lists reordered, so that the items that match stand side by side."""
    if isinstance(actual, dict) and isinstance(wanted, dict):
        actual, wanted = dict(actual), dict(wanted)
        for key in actual.keys() & wanted.keys():
            actual[key], wanted[key] = _aligned(actual[key], wanted[key], tolerance)
    elif isinstance(actual, list) and isinstance(wanted, list):
        partners = _partners(actual, wanted, tolerance)
        pairs = [_aligned(actual[partners[place]], wanted[place], tolerance) for place in sorted(partners)]
        taken = set(partners.values())
        extra = [item for place, item in enumerate(actual) if place not in taken]
        missing = [item for place, item in enumerate(wanted) if place not in partners]
        actual = [found for found, _ in pairs] + extra
        wanted = [item for _, item in pairs] + missing
    return actual, wanted


def _sort_key(value: Any) -> tuple[Any, ...]:
    """Returns a key that two values share exactly if they are equal, apart from the order of lists."""
    if isinstance(value, dict):
        return ("object", tuple(sorted((key, _sort_key(item)) for key, item in value.items())))
    if isinstance(value, list):
        return ("list", tuple(sorted(map(_sort_key, value))))
    return ("number", value) if _is_number(value) else ("other", json.dumps(value))


def _partners(actual: list[Any], wanted: list[Any], tolerance: float) -> dict[int, int]:
    """Returns, by the place of each wanted item, the place of the actual item to compare it with."""
    actual_keys, wanted_keys = list(map(_sort_key, actual)), list(map(_sort_key, wanted))
    free = sorted(range(len(actual)), key=actual_keys.__getitem__)
    unpaired = sorted(range(len(wanted)), key=wanted_keys.__getitem__)
    if len(free) == len(unpaired) == 1:
        return {0: 0}

    def likeness(found: int, place: int) -> float:
        return _likeness(actual[found], wanted[place], tolerance)

    partners: dict[int, int] = {}
    if tolerance and len(free) * len(unpaired) <= _MAX_PAIRS:
        # An item may be near to several, so taking the first that fits could leave another with none.
        fitting = {place: [found for found in free if likeness(found, place) == 1] for place in unpaired}
        partners = _largest_matching(fitting)
    elif not tolerance:
        places_by_key = defaultdict(list)
        for found in free:
            places_by_key[actual_keys[found]].append(found)
        for place in unpaired:
            if equal := places_by_key[wanted_keys[place]]:
                partners[place] = equal.pop()
    taken = set(partners.values())
    free = [found for found in free if found not in taken]
    unpaired = [place for place in unpaired if place not in partners]
    if len(free) * len(unpaired) > _MAX_PAIRS:
        return partners | dict(zip(unpaired, free, strict=False))
    by_likeness = sorted((-likeness(found, place), place, found) for place in unpaired for found in free)
    for _, place, found in by_likeness:
        if place not in partners and found not in taken:
            partners[place] = found
            taken.add(found)
    return partners


def _likeness(actual: Any, wanted: Any, tolerance: float) -> float:
    """Returns the share of equal leaves, with the order of lists ignored."""
    actual_leaves, wanted_leaves = (dict(_leaves(side, ())) for side in _aligned(actual, wanted, tolerance))
    shared = actual_leaves.keys() & wanted_leaves.keys()
    equal = sum(_same_leaf(actual_leaves[path], wanted_leaves[path], tolerance) for path in shared)
    return equal / len(actual_leaves.keys() | wanted_leaves.keys())


def _largest_matching(fitting: dict[int, list[int]]) -> dict[int, int]:
    """Gives as many places as possible one of the items that fit them, and no item to two."""
    place_of: dict[int, int] = {}

    def seat(place: int, tried: set[int]) -> bool:
        for found in sorted(fitting[place], key=place_of.__contains__):
            if found not in tried:
                tried.add(found)
                if found not in place_of or seat(place_of[found], tried):
                    place_of[found] = place
                    return True
        return False

    for place in fitting:
        seat(place, set())
    return {place: found for found, place in place_of.items()}

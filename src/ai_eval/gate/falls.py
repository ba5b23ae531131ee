"""Finds the cases that carry the fall of a mean."""

from collections.abc import Mapping

from ai_eval.core.findings import is_below
from ai_eval.gate.statistics import Pair, mean


def cases_carrying_fall(pairs: Mapping[str, Pair]) -> list[str]:
    """Returns the cases that fell furthest, as many as it takes for their drops to add up to the whole fall.

    A case that fell as far as the last of those is taken too.
    """
    drops = {case_id: mean(before) - mean(after) for case_id, (before, after) in pairs.items()}
    unexplained = sum(drops.values())
    carrying: list[str] = []
    for case_id in sorted(drops, key=lambda case_id: -drops[case_id]):
        drop = drops[case_id]
        ties_with_last = bool(carrying) and not is_below(drop, drops[carrying[-1]])
        if not is_below(0, drop) or not (is_below(0, unexplained) or ties_with_last):
            break
        carrying.append(case_id)
        unexplained -= drop
    return carrying

"""A look is one test of a growing sample. Each is another chance of a false alarm, so a rule takes few.

A rule lists its looks by the number of trials after which it takes them.
"""

from collections.abc import Iterable


def latest_look(looks: Iterable[int], trials: int) -> int:
    """Returns the last of the looks that this many trials allow, or 0 if there is none."""
    return max((look for look in looks if look <= trials), default=0)


def next_look(looks: Iterable[int], trials: int) -> int:
    """Returns the first of the looks that needs more trials than this, or 0 if there is none."""
    return min((look for look in looks if look > trials), default=0)

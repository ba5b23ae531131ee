"""Counts which class was chosen for which, for the report and for `summarize`."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Generic, TypeVar

from ai_eval.util.unicode import normalized

Class = TypeVar("Class", bound=Hashable)


class ClassNames:
    """Gives one name to the spellings of a class, which may differ in case and whitespace."""

    def __init__(self) -> None:
        self._spellings: dict[str, str] = {}

    def add(self, text: str) -> str:
        """Returns the first spelling that was seen of the text's class."""
        return self._spellings.setdefault(normalized(text), text.strip())

    def find(self, text: str) -> str | None:
        """Returns the name of the text's class, or None if no such class was added."""
        return self._spellings.get(normalized(text))


class ConfusionMatrix(Generic[Class]):
    """How often each class was chosen where each was expected. Only the cells in use take room."""

    def __init__(self) -> None:
        self.rows: dict[Class, dict[Class, float]] = {}
        """The weights, by the expected class and then by the chosen one."""
        self._chosen: dict[Class, float] = defaultdict(float)

    def add(self, expected: Class, chosen: Class, weight: float = 1) -> None:
        row = self.rows.setdefault(expected, {})
        row[chosen] = row.get(chosen, 0) + weight
        self._chosen[chosen] += weight

    def weight(self, expected: Class, chosen: Class) -> float:
        return self.rows.get(expected, {}).get(chosen, 0)

    def times_expected(self, name: Class) -> float:
        return sum(self.rows.get(name, {}).values())

    def times_chosen(self, name: Class) -> float:
        return self._chosen.get(name, 0)

    def precision(self, name: Class) -> float | None:
        """Returns how often the class was right when it was chosen, or None if it never was."""
        return _share(self.weight(name, name), self.times_chosen(name))

    def recall(self, name: Class) -> float | None:
        """Returns how often the class was chosen when it was expected, or None if it never was."""
        return _share(self.weight(name, name), self.times_expected(name))

    def f1(self, name: Class) -> float:
        """Returns the harmonic mean of the class's precision and recall."""
        return _share(2 * self.weight(name, name), self.times_expected(name) + self.times_chosen(name)) or 0.0

    def macro_f1(self) -> float:
        """Returns the mean F1 of the expected classes, in which a rare class counts as much as any."""
        return sum(map(self.f1, self.rows)) / len(self.rows)


def _share(part: float, whole: float) -> float | None:
    return min(1.0, part / whole) if whole else None

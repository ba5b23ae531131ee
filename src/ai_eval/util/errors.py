"""Problems in what the user gave us, and failures of a model call."""

import difflib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """One thing to mend: its cause, where it is, and what to do."""

    message: str
    file: str | None = None
    line: int | None = None
    fix: str | None = None

    def at(self, place: tuple[str | None, int | None], prefix: str = "") -> "Problem":
        """The problem at that place, unless it has one."""
        return self if self.file else Problem(prefix + self.message, *place, self.fix)

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part) if self.file else ""
        text = f"{place}: {self.message}" if place else self.message
        return f"{text}. {self.fix}" if self.fix else text


class EvalError(Exception):
    """The run could not start, or a file could not be read or written. The command line exits 2."""

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem(each) if isinstance(each, str) else each for each in problems]
        super().__init__("\n".join(map(str, self.problems)))

    def cleaned(self, clean: Callable[[str], str]) -> "EvalError":
        """The same problems, with their words passed through `clean`."""
        return type(self)(
            *(
                Problem(clean(each.message), each.file, each.line, each.fix and clean(each.fix))
                for each in self.problems
            )
        )


class Problems:
    """Gathers the problems of several steps, so that all of them can be told at once."""

    def __init__(self) -> None:
        self._found: dict[Problem, None] = {}

    def add(self, *problems: Problem) -> None:
        self._found.update(dict.fromkeys(problems))

    @contextmanager
    def gathered(
        self, place: tuple[str | None, int | None] = (None, None), prefix: str = ""
    ) -> Iterator[None]:
        try:
            yield
        except EvalError as error:
            self.add(*(problem.at(place, prefix) for problem in error.problems))

    def raise_any(self) -> None:
        if self._found:
            raise EvalError(*self._found)


class NewerFormatError(EvalError):
    """A stored file was written by a later release."""


def did_you_mean(word: object, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(word).lower()[:200], by_lower, n=1)
    return f"Did you mean '{by_lower[nearest[0]]}'?" if nearest else None


def choose_from(word: object, choices: Iterable[str]) -> str:
    """The nearest choice, else the first few of them."""
    names = list(choices)
    listed = ", ".join(names[:30]) + (", …" if len(names) > 30 else "")
    return did_you_mean(word, names) or f"Choose from: {listed or '(there are none)'}."

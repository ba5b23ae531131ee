"""Errors in what the user gave ai-eval, and helpers for their messages."""

import difflib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Problem:
    """One thing that the user must fix: what is wrong, where it is, and what to do about it."""

    message: str
    file: str | None = None
    line: int | None = None
    fix: str | None = None

    def at(self, place: tuple[str | None, int | None], prefix: str = "") -> "Problem":
        """Returns the problem with this place and message prefix, unless it already names a file."""
        if self.file:
            return self
        file, line = place
        return Problem(prefix + self.message, file, line, self.fix)

    def __str__(self) -> str:
        text = self.message
        if self.file:
            place = f"{self.file}:{self.line}" if self.line else self.file
            text = f"{place}: {text}"
        return f"{text}. {self.fix}" if self.fix else text


class EvalError(Exception):
    """The run could not start, or a file could not be read or written. The command line exits 2."""

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem(problem) if isinstance(problem, str) else problem for problem in problems]
        super().__init__("\n".join(map(str, self.problems)))

    def cleaned(self, clean: Callable[[str], str]) -> "EvalError":
        """Returns the same error with each message and fix passed through `clean`, as to mask secrets."""
        problems = []
        for problem in self.problems:
            fix = clean(problem.fix) if problem.fix else problem.fix
            problems.append(replace(problem, message=clean(problem.message), fix=fix))
        return type(self)(*problems)


class Problems:
    """Collects the problems of several steps, so that the user sees all of them at once."""

    def __init__(self) -> None:
        self._found: dict[Problem, None] = {}  # a set that keeps its order

    def add(self, *problems: Problem) -> None:
        self._found.update(dict.fromkeys(problems))

    @contextmanager
    def gathered(
        self, place: tuple[str | None, int | None] = (None, None), prefix: str = ""
    ) -> Iterator[None]:
        """Catches an `EvalError` in the block, and keeps its problems. Those with no place get this one."""
        try:
            yield
        except EvalError as error:
            self.add(*(problem.at(place, prefix) for problem in error.problems))

    def raise_any(self) -> None:
        """Raises one `EvalError` with all the problems, if there are any."""
        if self._found:
            raise EvalError(*self._found)


class NewerFormatError(EvalError):
    """A stored file was written by a later release."""


def did_you_mean(word: object, choices: Iterable[str]) -> str | None:
    """Returns a sentence that suggests the nearest choice, or None if no choice is near."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(word).lower()[:200], by_lower, n=1)
    return f"Did you mean '{by_lower[nearest[0]]}'?" if nearest else None


def choose_from(word: object, choices: Iterable[str]) -> str:
    """Returns a sentence that suggests the nearest choice, or else lists the first 30."""
    names = list(choices)
    listed = ", ".join(names[:30])
    if len(names) > 30:
        listed += ", …"
    return did_you_mean(word, names) or f"Choose from: {listed or '(there are none)'}."

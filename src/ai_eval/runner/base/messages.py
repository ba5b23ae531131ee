"""What the run and the base's process say to each other, as JSON."""

from typing import Any

from msgspec import Struct

from ai_eval.core.run import Run
from ai_eval.core.settings import Price
from ai_eval.core.trial import Trial, Usage


class Start(Struct, kw_only=True):
    """The first message, from which the base's process builds its `RunRequest`."""

    working_tree: str
    checkout: str
    data_folder: str
    modules: list[str]
    """Paths from the project's root. With none, every module is loaded."""
    fields: dict[str, Any]
    """Further fields of the request, by name."""
    settings: dict[str, Any]
    prices: dict[str, Price]
    whole_run: bool
    """Whether to make all of the base's trials at once, or to wait for batches."""


class Batch(Struct):
    """Asks for trials: how many each case should have by now, for each suite's position on the base."""

    attempts: dict[int, dict[str, int]]
    made: dict[int, list[tuple[str, int]]]
    """The cases and attempts that the run holds already, which a resumed one has from an earlier process."""
    spent: Usage
    """What the run has spent so far, on both sides."""


class Answer(Struct, kw_only=True):
    """The base's answer to a message."""

    run: Run | None = None
    """In answer to `Start`: the whole run, or else its suites with no trials."""
    trials: dict[int, list[Trial]] = {}
    unfit_suites: dict[int, str] = {}
    """Why a suite's trials may not show the base's own code, by its position."""
    problem: str = ""
    detail: str = ""

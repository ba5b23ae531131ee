"""What the run and the base's process say to each other, as JSON."""

from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from msgspec import Struct

from ai_eval.core.run import PIECES, Run
from ai_eval.core.settings import Price
from ai_eval.core.trial import Trial, Usage
from ai_eval.util.json_pieces import Layout, encode_in_pieces, read_in_pieces
from ai_eval.util.spill import SpillFile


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


class SuiteTrials(Struct):
    """The trials that a batch made of the suite at a position on the base."""

    position: int
    trials: list[Trial]


class Answer(Struct, kw_only=True):
    """The base's answer to a message."""

    run: Run | None = None
    """In answer to `Start`: the whole run, or else its suites with no trials."""
    made: list[SuiteTrials] = []
    """In answer to a `Batch`."""
    unfit_suites: dict[int, str] = {}
    """Why a suite's trials may not show the base's own code, by its position."""
    problem: str = ""
    detail: str = ""


_PIECES: Layout = {**PIECES, Answer: {"run": Run, "made": SuiteTrials}, SuiteTrials: {"trials": Trial}}


def send_answer(connection: Connection, answer: Answer) -> None:
    """Sends an answer, which may hold a whole run's outputs, in pieces. An empty message ends it."""
    for piece in filter(None, encode_in_pieces(answer, _PIECES)):
        connection.send_bytes(piece)
    connection.send_bytes(b"")


def read_answer(receive: Callable[[], bytes]) -> Answer:
    """Reads what `send_answer` sent. `receive` returns the next message."""
    return read_in_pieces(_MessageStream(receive), Answer, _PIECES, SpillFile())


class _MessageStream:
    """Reads messages as one stream, up to the empty one."""

    def __init__(self, receive: Callable[[], bytes]) -> None:
        self._messages = iter(receive, b"")

    def read(self, size: int, /) -> bytes:
        return next(self._messages, b"")

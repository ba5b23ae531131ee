"""The parts of a comparison of two sides, A and B, as the API returns them and the page shows them."""

from dataclasses import dataclass

from ai_eval.report.rows import Result
from ai_eval.server.paging import Page
from ai_eval.server.run_view import Block, Tallied
from ai_eval.server.sides import Contender


@dataclass(frozen=True)
class SlicePair:
    """One metric's mean on each side, within a slice in which it moved."""

    name: str
    cases: int
    a: float | None
    b: float | None
    change: str
    direction: int


@dataclass(frozen=True)
class MetricPair:
    """One metric's mean on each side, its change, and how many cases went each way."""

    suite: str
    metric: str
    a: float | None
    b: float | None
    change: str
    direction: int
    """−1 or 1 where B is worse or better, beyond noise."""
    better: int
    same: int
    worse: int
    compared_a: float | None
    """A's mean over the compared cases, without errors. The change is from this to `compared_b`."""
    compared_b: float | None
    slices: list[SlicePair]


@dataclass(frozen=True)
class Column:
    """What one side shows of a case."""

    means: dict[str, float]
    blocks: list[Block]
    url: str = ""
    """The page that shows all of the case on this side."""


@dataclass(frozen=True)
class CasePair:
    """One case on both sides."""

    suite: str
    id: str
    name: str
    outcome: str
    result: Result
    moved: list[str]
    """The metrics on which it changed by more than the gate's `regression_threshold`."""
    shared: list[Block]
    """Its input and expected value, where both sides have the same."""
    a: Column
    b: Column
    errors: int
    """The number of its trials that errored, on both sides together."""
    request_diff: str | None
    """How B's requests differ from A's. It is empty if they are the same, and null if that is unknown."""
    slices: str
    """The slices that it is in, and whether it is critical."""
    drifted: bool
    """Whether B's run found that A's code now does worse on it too."""


@dataclass(frozen=True)
class Compared:
    """The comparison of two sides, with one page of its cases."""

    sides: list[tuple[Contender, Contender]]
    unmatched: list[str]
    """The titles of the suites that only one side has."""
    metrics: list[MetricPair]
    outcomes: list[Tallied]
    cases: Page[CasePair]

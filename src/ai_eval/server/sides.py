"""The two things that are compared or voted on: a whole run, `RUN`, or one variant in it, `RUN.N`."""

from dataclasses import dataclass, field

from ai_eval.core.results import SuiteResult
from ai_eval.server.errors import NotFoundError
from ai_eval.server.run_view import RunView
from ai_eval.server.workspace import Workspace
from ai_eval.store.summaries import SuiteSummary


@dataclass(frozen=True)
class Contender:
    """One variant of one suite in one run."""

    side: str
    run: str
    name: str
    about: str


@dataclass(frozen=True)
class Variant:
    """Equal while its run stays in memory, so what is worked out from one can be kept."""

    reading: RunView
    position: int
    summary: SuiteSummary = field(compare=False)

    @property
    def suite(self) -> SuiteResult:
        return self.reading.run.suites[self.position]


Pairs = tuple[tuple[Variant, Variant], ...]


def contender(summary: SuiteSummary) -> Contender:
    """Named by what most likely tells it from the others."""
    code = " ".join(filter(None, [summary.branch, summary.commit and summary.commit[:7]]))
    first, *rest = filter(None, [summary.variant or ", ".join(summary.served), code, f"run {summary.run}"])
    return Contender(summary.side, summary.run, first, " · ".join(rest))


def paired(workspace: Workspace, a: str, b: str) -> tuple[Pairs, list[str]]:
    """What the two sides have in common, and the titles of the suites that only one has."""
    ours, theirs = _variants(workspace, a), _variants(workspace, b)
    if len(ours) == len(theirs) == 1:
        return ((ours[0], theirs[0]),), []
    by_identity = {each.suite.identity: each for each in theirs}
    pairs = [(each, by_identity[each.suite.identity]) for each in ours if each.suite.identity in by_identity]
    if not pairs and 1 in (len(ours), len(theirs)):
        pairs = [(one, other) for one in ours for other in theirs if one.suite.name == other.suite.name]
    taken = {each.summary.side for pair in pairs for each in pair}
    return tuple(pairs), [each.suite.title for each in (*ours, *theirs) if each.summary.side not in taken]


def _variants(workspace: Workspace, side: str) -> list[Variant]:
    id, dot, _ = side.partition(".")
    chosen = [each for each in workspace.entry(id).suites if not dot or each.side == side]
    if not chosen:
        raise NotFoundError(f"there is no variant '{side}'")
    reading = workspace.reading(id)
    return [Variant(reading, each.position, each) for each in chosen]

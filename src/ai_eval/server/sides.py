"""Finds the two sides of a comparison or a vote.

A side is a whole run, written `RUN`, or the variant at one position in it, written `RUN.N`.
"""

from dataclasses import dataclass, field

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.server.errors import NotFoundError
from ai_eval.server.run_view import RunView
from ai_eval.server.workspace import Workspace
from ai_eval.store.summaries import SuiteSummary


@dataclass(frozen=True)
class Contender:
    """How one variant of one suite in one run is named on a page."""

    side: str
    run: str
    name: str
    about: str


@dataclass(frozen=True)
class StoredVariant:
    """One variant of one suite in a stored run. It can be a cache's key while the run stays in memory."""

    run_view: RunView
    position: int
    summary: SuiteSummary = field(compare=False)

    @property
    def run(self) -> Run:
        return self.run_view.run

    @property
    def suite(self) -> SuiteResult:
        return self.run.suites[self.position]


VariantPairs = tuple[tuple[StoredVariant, StoredVariant], ...]


def run_id_of(side: str) -> str:
    return side.partition(".")[0]


def contender(summary: SuiteSummary) -> Contender:
    """Names a variant by what most likely sets it apart: its params or models, its commit, or its run."""
    short_commit = (summary.commit or "")[:7]
    origin = " ".join(filter(None, [summary.branch, short_commit]))
    variant_or_models = summary.variant or ", ".join(summary.served)
    name, *details = filter(
        None, [variant_or_models, origin, f"run {summary.run}", "altered" if summary.altered else ""]
    )
    return Contender(side=summary.side, run=summary.run, name=name, about=" · ".join(details))


def pair_sides(workspace: Workspace, a: str, b: str) -> tuple[VariantPairs, list[str]]:
    """Returns the pairs of variants to compare, and the titles of the suites that have no partner."""
    in_a = _variants_of(workspace, a)
    in_b = _variants_of(workspace, b)
    if len(in_a) == len(in_b) == 1:
        return ((in_a[0], in_b[0]),), []
    by_identity = {variant.suite.identity: variant for variant in in_b}
    pairs = [
        (variant, by_identity[variant.suite.identity])
        for variant in in_a
        if variant.suite.identity in by_identity
    ]
    if not pairs and (len(in_a) == 1 or len(in_b) == 1):
        # A single variant is compared with every variant of its suite on the other side.
        pairs = [(one, other) for one in in_a for other in in_b if one.suite.name == other.suite.name]
    paired = {variant.summary.side for pair in pairs for variant in pair}
    unmatched = [variant.suite.title for variant in (*in_a, *in_b) if variant.summary.side not in paired]
    return tuple(pairs), unmatched


def _variants_of(workspace: Workspace, side: str) -> list[StoredVariant]:
    run_id = run_id_of(side)
    summaries = workspace.entry(run_id).suites
    if side != run_id:
        summaries = [summary for summary in summaries if summary.side == side]
    if not summaries:
        raise NotFoundError(f"there is no variant '{side}'")
    run_view = workspace.run_view(run_id)
    return [StoredVariant(run_view, summary.position, summary) for summary in summaries]

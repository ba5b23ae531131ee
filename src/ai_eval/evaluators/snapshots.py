"""The output against the one that was approved."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from ai_eval.core.errors import CallError
from ai_eval.core.settings import Share
from ai_eval.core.suite import Score
from ai_eval.evaluators.method import method, refuse, verdict
from ai_eval.evaluators.structured import differing_leaves
from ai_eval.evaluators.text import fuzzy_likeness, normalized, same_text
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.trial.snapshots import Snapshots
from ai_eval.util.values import text_of, to_json

Match = Literal["exact", "normalized", "similar"]


def against_snapshot(actual: Any, approved: Any, match: Match, least: float) -> Score:
    """Both are JSON values."""
    if match == "similar":
        likeness = fuzzy_likeness(text_of(actual), text_of(approved), least)
        return verdict(bool(likeness.passed), likeness.comment or "", likeness.comment or "")
    if match == "normalized":
        return same_text(normalized(text_of(actual)), normalized(text_of(approved)))
    if isinstance(actual, str) and isinstance(approved, str):
        return same_text(actual, approved)
    found, _ = differing_leaves(actual, approved, ())
    return verdict(not found, "\n".join(found[:10]), "equals the snapshot")


def _check(snapshots: Snapshots, match: str = "exact", **options: Any) -> None:
    if "min" in options and match != "similar":
        raise refuse("`min` does nothing without `match: similar`")
    snapshots.open()


@method(check=_check, default_threshold=1.0)
def snapshot(
    graded: EvaluatorContext,
    match: Annotated[Match, Meta(description="`normalized` ignores case and extra whitespace.")] = "exact",
    *,
    min: Annotated[Share, Meta(description="The likeness that `similar` needs.")] = 0.9,
    snapshots: Snapshots,
) -> Score:
    """The output matches the one that --update-snapshots wrote."""
    case, output = graded.trial.id, to_json(graded.output, snapshots.mask)
    if snapshots.updating and graded.actual:
        if graded.trial.attempt > 1:
            return Score("", None)
        snapshots.approve(case, output)
        return verdict(True, "", "written as the snapshot")
    if case not in snapshots.approved:
        raise CallError("there is no snapshot of this case. Run with --update-snapshots, and commit the file")
    return against_snapshot(output, snapshots.approved[case], match, min)

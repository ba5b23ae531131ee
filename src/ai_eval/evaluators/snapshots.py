"""The method that compares the output with a snapshot: an earlier output that someone approved."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from ai_eval.core.errors import CallError
from ai_eval.core.settings import Share
from ai_eval.core.suite import Score
from ai_eval.evaluators.differences import differing_leaves
from ai_eval.evaluators.method import method, pass_or_fail, refusal
from ai_eval.evaluators.text import fuzzy_score, same_text
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.trial.snapshots import Snapshots
from ai_eval.util.unicode import normalized
from ai_eval.util.values import text_of, to_json

Match = Literal["exact", "normalized", "similar"]


def against_snapshot(actual: Any, approved: Any, match: Match, least: float) -> Score:
    """Compares two JSON values. `least` is the similarity that `match: similar` needs."""
    if match == "similar":
        score = fuzzy_score(text_of(actual), text_of(approved), least)
        comment = score.comment or ""
        return pass_or_fail(bool(score.passed), comment, comment)
    if match == "normalized":
        return same_text(normalized(text_of(actual)), normalized(text_of(approved)))
    if isinstance(actual, str) and isinstance(approved, str):
        return same_text(actual, approved)
    differences, _ = differing_leaves(actual, approved, ())
    return pass_or_fail(not differences, "\n".join(differences[:10]), "equals the snapshot")


def _check(snapshots: Snapshots, match: str = "exact", **options: Any) -> None:
    if "min" in options and match != "similar":
        raise refusal("`min` does nothing without `match: similar`")
    snapshots.open()


@method(check=_check, default_threshold=1.0)
def snapshot(
    context: EvaluatorContext,
    match: Annotated[Match, Meta(description="`normalized` ignores case and extra whitespace.")] = "exact",
    *,
    min: Annotated[Share, Meta(description="The likeness that `similar` needs.")] = 0.9,
    snapshots: Snapshots,
) -> Score:
    """The output matches the one that --update-snapshots wrote."""
    case_id = context.trial.id
    output = to_json(context.output, snapshots.mask)
    if snapshots.updating and context.actual:
        if context.trial.attempt > 1:
            return Score("", None)
        snapshots.approve(case_id, output)
        return pass_or_fail(True, "", "written as the snapshot")
    if case_id not in snapshots.approved:
        raise CallError("there is no snapshot of this case. Run with --update-snapshots, and commit the file")
    return against_snapshot(output, snapshots.approved[case_id], match, min)

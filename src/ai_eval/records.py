"""The public functions for result records. A result record holds figures and reveals any later change."""

from typing import NamedTuple

from ai_eval.integrity.record_format import RecordError, create_record, serialize_record, verify_record
from ai_eval.util.values import quote_briefly

__all__ = ["create_record", "precision_recall", "serialize_record", "verify_record"]


class PrecisionRecall(NamedTuple):
    """The result of `precision_recall`. Both values are from 0 to 1."""

    precision: float
    recall: float


def precision_recall(tp: int, fp: int, fn: int) -> PrecisionRecall:
    """Returns precision and recall for the counts of true positives, false positives and false negatives.

    With no true positives both are 0, even if a denominator is zero.
    """
    for name, count in (("tp", tp), ("fp", fp), ("fn", fn)):
        if isinstance(count, bool) or not isinstance(count, int) or count < 0:
            raise RecordError(f"`{name}` must be a whole number from 0 up, not {quote_briefly(count)}")
    if tp == 0:
        return PrecisionRecall(precision=0.0, recall=0.0)
    return PrecisionRecall(precision=tp / (tp + fp), recall=tp / (tp + fn))

"""Result records: figures that can be checked for changes after they were written."""

from typing import NamedTuple

from ai_eval.integrity.record_format import RecordError, create_record, serialize_record, verify_record
from ai_eval.util.values import quote_briefly

__all__ = ["create_record", "precision_recall", "serialize_record", "verify_record"]


class PrecisionRecall(NamedTuple):
    precision: float
    recall: float


def precision_recall(tp: int, fp: int, fn: int) -> PrecisionRecall:
    """From the counts of true positives, false positives and false negatives. A zero denominator gives 0."""
    for name, count in (("tp", tp), ("fp", fp), ("fn", fn)):
        if isinstance(count, bool) or not isinstance(count, int) or count < 0:
            raise RecordError(f"`{name}` must be a whole number from 0 up, not {quote_briefly(count)}")
    return PrecisionRecall(tp / (tp + fp) if tp else 0.0, tp / (tp + fn) if tp else 0.0)

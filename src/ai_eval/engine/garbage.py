"""Collects garbage by the size of outputs, where Python goes by the number of objects."""

import gc
import sys

from ai_eval.core.trial import Trial
from ai_eval.util.values import strings_in

BYTES_BETWEEN_COLLECTIONS = 16 * 1024**2


class GarbageMeter:
    """Frees what the subjects' clients leave behind.

    A response of httpx, for one, is part of a cycle. It is few objects, but holds its body several times.
    """

    def __init__(self) -> None:
        self._bytes = 0

    def count(self, trial: Trial) -> None:
        self._bytes += sum(map(sys.getsizeof, strings_in(trial.output)))
        if self._bytes >= BYTES_BETWEEN_COLLECTIONS:
            self._bytes = 0
            gc.collect()

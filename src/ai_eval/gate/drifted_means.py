"""The rule for a mean on the base: has it drifted, and is what is left of its fall the change's own?"""

from msgspec import Struct, field

from ai_eval.core.findings import Drift, Metric, is_below
from ai_eval.gate.base_evidence import BaseEvidence
from ai_eval.gate.looks import latest_look, next_look
from ai_eval.gate.means import standard_error
from ai_eval.gate.pairing import Pairing
from ai_eval.gate.permutation import permutation_p
from ai_eval.gate.statistics import Pair, mean

_LEVEL_BY_ROUNDS = {2: 0.001, 5: 0.005, 8: 0.01, 16: 0.034}
"""The looks at the base, each with its chance of seeing drift where there is none. These add up to 5%."""
MAX_ROUNDS = max(_LEVEL_BY_ROUNDS)
_LEVEL_TO_BLAME_EARLY = 0.001
_LEVEL_TO_BLAME = 0.01
_STANDARD_ERRORS_TO_EXCUSE_EARLY = 2.5


class MeanReading(Struct):
    """What the base shows of one mean. It asks for rounds on either side while that is in doubt."""

    cases: list[str]
    """The cases that the base can check."""
    drift_pairs: dict[str, Pair] = field(default_factory=dict)
    """Each case's grades in the baseline and on the base."""
    drift: Drift | None = None
    rounds_on_base: int = 0
    rounds_here: int = 0


def read_mean(metric: Metric, pairing: Pairing, base: BaseEvidence, mean_drop: float) -> MeanReading:
    """Reads the mean of a metric's compared cases."""
    pairs = pairing.pairs[metric.key]
    reading = MeanReading([case_id for case_id in pairs if base.can_check(metric.key, case_id)])
    if not reading.cases:
        return reading
    look = latest_look(_LEVEL_BY_ROUNDS, min(map(base.attempts, reading.cases)))
    later_look = next_look(_LEVEL_BY_ROUNDS, look)
    graded = base.grades_in_rounds(metric.key, look)
    on_base = {case_id: graded[case_id] for case_id in reading.cases if case_id in graded}
    if not on_base:
        reading.rounds_on_base = 0 if look else later_look
        return reading

    # A case that the base can't check keeps the baseline's grades, so all of its fall is the change's own.
    reading.drift_pairs = {case_id: (pairs[case_id][0], grades) for case_id, grades in on_base.items()}
    drift_pairs = list(reading.drift_pairs.values())
    own_pairs = [(on_base.get(case_id, before), after) for case_id, (before, after) in pairs.items()]
    drift = _total_drop(drift_pairs) / len(pairs)
    own_drop = _total_drop(own_pairs) / len(pairs)
    chance_of_own_drop = permutation_p(own_pairs, enough=_LEVEL_TO_BLAME_EARLY)
    own_drop_matters = is_below(mean_drop, own_drop)
    is_clearly_own = own_drop_matters and chance_of_own_drop <= _LEVEL_TO_BLAME_EARLY

    level = _LEVEL_BY_ROUNDS[look]
    if permutation_p(drift_pairs, enough=level) > level:
        may_have_drifted = is_below(0, drift + 2 * standard_error(drift_pairs))
        reading.rounds_on_base = later_look if may_have_drifted and not is_clearly_own else 0
        return reading

    # Drift must not hide a drop of the change's own, so that is measured until a large one is ruled out.
    largest_own_drop = own_drop + _STANDARD_ERRORS_TO_EXCUSE_EARLY * standard_error(own_pairs)
    is_clearly_drift = not own_drop_matters and not is_below(2 * mean_drop, largest_own_drop)
    if not is_clearly_own and not is_clearly_drift:
        if pairing.after.suite.rounds < look:
            reading.rounds_here = look
            return reading
        if later_look:
            reading.rounds_on_base = later_look
            return reading

    own_drop_is_real = chance_of_own_drop <= _LEVEL_TO_BLAME
    is_own = own_drop_matters and (own_drop_is_real or own_drop > drift)
    assert metric.change and metric.mean is not None
    # New cases and errors count toward a threshold, and drift explains neither.
    share = len(pairs) / metric.n
    mean_on_base = metric.mean + own_drop * share
    mean_without_drift = metric.mean + (drift if own_drop_is_real else drift + own_drop) * share
    crossed_threshold = is_below(mean_on_base, metric.threshold) and not is_below(
        mean_without_drift, metric.threshold
    )
    reading.drift = Drift(
        on_base=mean([mean(before) for before, _ in own_pairs]),
        explains_fall=metric.change.fell and not is_own,
        explains_miss=metric.under and not metric.change.under_before and crossed_threshold and not is_own,
    )
    return reading


def _total_drop(pairs: list[Pair]) -> float:
    return sum(mean(before) - mean(after) for before, after in pairs)

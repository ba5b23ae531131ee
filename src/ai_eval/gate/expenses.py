"""The rule for a subject's expenses: did its cost or its latency rise past the limit, beyond noise?"""

from functools import cached_property
from itertools import chain

from ai_eval.core.expenses import CaseRise, Expense, PriceTable
from ai_eval.core.settings import GateSettings
from ai_eval.core.trial import Trial
from ai_eval.gate import means
from ai_eval.gate.base_evidence import BaseEvidence
from ai_eval.gate.doubt import Doubt
from ai_eval.gate.looks import latest_look, next_look
from ai_eval.gate.meters import Meter, cost_meter, hides_usage, may_have_called
from ai_eval.gate.pairing import Pairing
from ai_eval.gate.rises import Rise
from ai_eval.gate.statistics import Pair, mean

_RATIO_WORTH_SHOWING = {"cost": 1.05, "latency": 1.25}
_SECONDS_WORTH_SHOWING = 0.1
_SECONDS_WORTH_BLAMING = 0.02
"""A smaller rise in latency is within what any busy machine adds."""
_LEVEL_TO_SHOW = 0.005
_LEVEL_OF_DRIFT = 0.01
_LOOKS_AT_BASE = (2, 5, 8)
_CASES_NAMED = 5


def count_limits(settings: GateSettings) -> int:
    return sum(limit is not None for limit in (settings.max_cost_rise, settings.max_latency_rise))


class ExpenseCheck:
    """Compares one suite's cost and latency with the baseline's, case by case."""

    def __init__(
        self,
        pairing: Pairing,
        settings: GateSettings,
        prices: PriceTable | None,
        rechecks: bool,
        tests: int,
        starts_colder: bool,
    ) -> None:
        """`prices` is from `common_prices`. `tests` is how many limits share the run's false alarms.

        `starts_colder` says that more processes made the planned trials than made the baseline's.
        """
        self._pairing = pairing
        self._suite = pairing.after.suite
        self._settings = settings
        self._prices = prices
        self._rechecks = rechecks
        self._tests = max(1, tests)
        self._starts_colder = starts_colder
        self.doubt = Doubt()

    @cached_property
    def _trials(self) -> dict[str, tuple[list[Trial], list[Trial]]]:
        """Each unchanged case's fresh trials without its rechecks, in the baseline and here."""
        before, after = self._pairing.before, self._pairing.after
        return {
            case_id: (before.trials_of(case_id, False), after.trials_of(case_id, False))
            for case_id in self._pairing.same
        }

    def cost(self) -> Expense | None:
        if self._settings.max_cost_rise is None and not any(trial.usage for trial in self._suite.trials):
            return None
        before = [trial for old, _ in self._trials.values() for trial in old]
        after = [trial for _, new in self._trials.values() for trial in new]
        if after and not any(map(may_have_called, chain(before, after))):
            return None
        return self._assess(cost_meter(before, after, self._prices), self._settings.max_cost_rise)

    def latency(self) -> Expense | None:
        trials = chain(self._suite.trials, self._pairing.before.suite.trials)
        is_too_quick_to_show = all(trial.seconds < _SECONDS_WORTH_SHOWING for trial in trials)
        if self._settings.max_latency_rise is None and is_too_quick_to_show:
            return None
        return self._assess(Meter("seconds"), self._settings.max_latency_rise)

    def _assess(self, meter: Meter, limit: float | None) -> Expense | None:
        pairs = self._pairs(meter)
        expense = Expense(meter.kind, meter.unit, len(pairs), limit=limit if self._suite.gate else None)
        if pairs:
            self._measure(expense, meter, pairs)
        if expense.limit is None and not expense.moved:
            return None
        expense.prices_changed = meter.kind == "cost" and self._prices is not None
        expense.unmeasured = [
            case_id
            for case_id, (_, after) in self._trials.items()
            if case_id not in pairs or not all(map(meter.sees_all_of, after))
        ]
        expense.lost = meter.kind == "cost" and expense.limit is not None and self._calls_went_unseen(meter)
        return expense

    def _pairs(self, meter: Meter) -> dict[str, Pair]:
        pairs: dict[str, Pair] = {}
        for case_id, (before, after) in self._trials.items():
            if meter.kind == "latency" and self._starts_colder and case_id not in self._suite.replayed:
                after = [trial for trial in after if trial.attempt > self._suite.repeats] or after
            # A trial that was seen in part took more, which on the baseline's side would fake a rise.
            if any(map(meter.sees_all_of, after)):
                before = list(filter(meter.sees_all_of, before))
            old = meter.amounts(before)
            new = meter.amounts(after)
            if case_id in self._suite.replayed and old and old == new:
                pairs[case_id] = means.known_unchanged(mean(new))
            elif old and new:
                pairs[case_id] = (old, new)
        return pairs

    def _calls_went_unseen(self, meter: Meter) -> bool:
        """Tells whether most cases whose calls the baseline saw may now make theirs out of sight."""
        seen_before = [
            after for before, after in self._trials.values() if any(map(meter.sees_all_of, before))
        ]
        hidden = sum(any(map(hides_usage, after)) for after in seen_before)
        return 2 * hidden > len(seen_before)

    def _measure(self, expense: Expense, meter: Meter, pairs: dict[str, Pair]) -> None:
        rise = Rise(list(pairs.values()))
        expense.before = rise.before
        expense.after = rise.after
        limit = expense.limit
        if meter.kind == "latency" and self._may_be_cold_start(rise):
            # Only a round that one process makes, after joining the shards, can tell.
            if limit is None or not (rise.exceeds(limit) or rise.is_near(limit)):
                return
            if self._can_add_rounds and rise.after - rise.before > _SECONDS_WORTH_BLAMING:
                self._want_rounds(next_look(means.LOOKS, self._suite.rounds))
                return
        if limit is not None and (meter.kind == "cost" or rise.after - rise.before > _SECONDS_WORTH_BLAMING):
            self._apply_limit(expense, rise, limit)
        if expense.past_limit:
            expense.moved = True
        elif _is_large_enough_to_show(meter, rise):
            expense.beyond_noise = rise.is_beyond_noise(_LEVEL_TO_SHOW)
            # A few cases can't prove even a doubled cost, which a reviewer would still want to know of.
            expense.moved = expense.beyond_noise or (meter.kind == "cost" and _ratio(rise) >= 2)
        if expense.moved and rise.size > 0:
            expense.largest_rises = _largest_rises(pairs)
        if limit is not None and expense.is_too_high and self._rechecks and self._settings.confirm_on_base:
            self._confirm_on_base(expense, meter, pairs, limit)

    def _may_be_cold_start(self, rise: Rise) -> bool:
        return self._starts_colder and rise.size > 0 and self._suite.rounds == self._suite.repeats

    def _apply_limit(self, expense: Expense, rise: Rise, limit: float) -> None:
        suite = self._suite
        level = means.level_after(suite.rounds if self._can_add_rounds else means.MAX_ROUNDS, suite.repeats)
        expense.past_limit = rise.exceeds(limit)
        expense.beyond_noise = expense.past_limit and rise.is_beyond_noise(level / self._tests)
        if rise.is_near(limit) or (expense.past_limit and not expense.beyond_noise):
            self._want_rounds(next_look(means.LOOKS, suite.rounds))

    @property
    def _can_add_rounds(self) -> bool:
        suite = self._suite
        has_live_case = any(case_id not in suite.replayed for case_id in self._trials)
        is_open = suite.rounds < means.MAX_ROUNDS and not self._pairing.after.remembers_every_case
        return self._rechecks and has_live_case and is_open

    def _want_rounds(self, rounds: int) -> None:
        if self._can_add_rounds:
            self.doubt.want_rounds(rounds)

    def _confirm_on_base(self, expense: Expense, meter: Meter, pairs: dict[str, Pair], limit: float) -> None:
        """Excuses the rise if the base has risen too, and this run is within the limit of the base."""
        base = BaseEvidence(self._pairing)
        checked = list(filter(base.can_measure, pairs))
        if base.problem or not checked:
            return
        look = latest_look(_LOOKS_AT_BASE, min(map(base.attempts, checked)))
        on_base: dict[str, list[float]] = {case_id: [] for case_id in checked}
        for trial in base.trials:
            if trial.case in on_base and trial.attempt <= look and meter.sees_all_of(trial):
                on_base[trial.case] += meter.amounts([trial])

        in_doubt = not look
        if drift_pairs := [(pairs[case_id][0], amounts) for case_id, amounts in on_base.items() if amounts]:
            drift = Rise(drift_pairs)
            # A case that the base can't check keeps the baseline's amounts, so its rise is the change's own.
            own = Rise([(on_base.get(case_id) or old, new) for case_id, (old, new) in pairs.items()])
            is_within_limit = not own.exceeds(limit)
            expense.on_base = own.before
            expense.drifted = is_within_limit and drift.size > 0 and drift.is_beyond_noise(_LEVEL_OF_DRIFT)
            in_doubt = abs(own.size - limit) < own.margin or (is_within_limit and not expense.drifted)
        if in_doubt:
            self._want_rounds(look)
            self.doubt.want_on_base(checked, next_look(_LOOKS_AT_BASE, look))


def _ratio(rise: Rise) -> float:
    """Returns how many times the larger side is the smaller one."""
    if rise.size >= 0:
        return 1 + rise.size
    return 1 / max(1 + rise.size, 1e-9)


def _is_large_enough_to_show(meter: Meter, rise: Rise) -> bool:
    if meter.kind == "latency" and abs(rise.after - rise.before) < _SECONDS_WORTH_SHOWING:
        return False
    return _ratio(rise) >= _RATIO_WORTH_SHOWING[meter.kind]


def _largest_rises(pairs: dict[str, Pair]) -> list[CaseRise]:
    cases = [CaseRise(case_id, mean(before), mean(after)) for case_id, (before, after) in pairs.items()]
    cases.sort(key=lambda case: case.before - case.after)
    return [case for case in cases[:_CASES_NAMED] if case.after > case.before]

"""Reads a subject's cost or latency from its trials, in a unit in which two runs compare."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ai_eval.core.errors import ErrorKind
from ai_eval.core.expenses import ExpenseKind, PriceTable, Unit
from ai_eval.core.run import Run
from ai_eval.core.trial import Trial

_SNAPSHOT_DATE = re.compile(r"-20\d\d-?\d\d-?\d\d$")


@dataclass(frozen=True)
class Meter:
    """Measures trials in one unit."""

    unit: Unit
    prices: PriceTable = field(default_factory=dict)
    """Prices that take the place of the recorded costs, where two runs had different ones."""

    @property
    def kind(self) -> ExpenseKind:
        return "latency" if self.unit == "seconds" else "cost"

    def amounts(self, trials: Iterable[Trial]) -> list[float]:
        """Returns what each trial took, leaving out those of which that is not known."""
        return [amount for trial in trials if (amount := self._amount(trial)) is not None]

    def sees_all_of(self, trial: Trial) -> bool:
        """Tells whether the trial can't have taken more than was measured."""
        if self.unit == "seconds":
            return trial.answered
        if not trial.usage or not trial.answered:
            return False
        return not (trial.usage.lost_calls or trial.uncounted_call or hides_usage(trial))

    def _amount(self, trial: Trial) -> float | None:
        if self.unit == "seconds":
            # A crash is quick for the wrong reason. A time-out took at least this long.
            return trial.seconds if trial.answered or trial.error_kind is ErrorKind.TIMEOUT else None
        usage = trial.usage
        if not usage or not trial.answered:
            return None
        if self.unit == "dollars":
            if price := _listed_price(trial, self.prices):
                return (usage.input_tokens * price[0] + usage.output_tokens * price[1]) / 1e6
            return usage.known_cost
        return usage.tokens if self.unit == "tokens" else usage.calls


def hides_usage(trial: Trial) -> bool:
    return trial.unseen is not None and trial.unseen.hides_usage


def may_have_called(trial: Trial) -> bool:
    """Tells whether there is any sign that the subject called a model."""
    return bool(trial.usage) or trial.uncounted_call or hides_usage(trial)


def common_prices(run: Run, baseline: Run) -> PriceTable | None:
    """Returns one table for both runs if their `[prices]` differ. The baseline's prices win."""
    return None if run.prices == baseline.prices else run.prices | baseline.prices


def cost_meter(before: Sequence[Trial], after: Sequence[Trial], prices: PriceTable | None) -> Meter:
    """Returns a meter in dollars if every trial has a price; failing that, in tokens; and else in calls."""
    metered = [trial for trial in (*before, *after) if trial.usage and trial.answered]
    in_dollars = Meter("dollars", prices or {})
    costs = in_dollars.amounts(metered)
    has_prices = len(costs) == len(metered) and any(costs)
    if prices and not all(_listed_price(trial, prices) for trial in metered):
        # The changed price may be under an alias. Dollars then tell more than tokens only of a new model.
        has_prices = has_prices and _models(before) != _models(after)
    if has_prices:
        return in_dollars
    in_tokens = Meter("tokens")
    return in_tokens if any(in_tokens.amounts(before)) and any(in_tokens.amounts(after)) else Meter("calls")


def _models(trials: Iterable[Trial]) -> set[str]:
    """Returns the names of the models that answered, without their fingerprints."""
    return {served.partition(" (")[0] for trial in trials for served in trial.served}


def _listed_price(trial: Trial, prices: PriceTable) -> tuple[float, float] | None:
    """Returns the price of the trial's model. A trial with several has none, as its tokens are one sum."""
    if not prices or len(models := _models([trial])) != 1:
        return None
    model = models.pop()
    return prices.get(_SNAPSHOT_DATE.sub("", model)) or prices.get(model)

"""Estimates what a run will take from what its baseline took, for `--plan`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ai_eval.core.results import SuiteResult
from ai_eval.core.settings import GateSettings
from ai_eval.core.trial import Trial
from ai_eval.gate import cases, critical, drifted_means, means, thresholds
from ai_eval.gate.renames import with_ids_of
from ai_eval.gate.reuse import reusable_trials


@dataclass(frozen=True)
class Bill:
    """What some trials take. The seconds are their sum, as if they ran one after another."""

    trials: float = 0
    calls: float = 0
    dollars: float = 0
    seconds: float = 0

    def __add__(self, other: "Bill") -> "Bill":
        return Bill(
            self.trials + other.trials,
            self.calls + other.calls,
            self.dollars + other.dollars,
            self.seconds + other.seconds,
        )

    def __mul__(self, times: float) -> "Bill":
        return Bill(self.trials * times, self.calls * times, self.dollars * times, self.seconds * times)


@dataclass
class Estimate:
    """The least and the most that a run should take, if each trial takes about what the baseline's did."""

    least: Bill = Bill()
    worst: Bill = Bill()
    slowest_trial: float = 0
    lacks_prices: bool = False
    unknown_suites: list[str] = field(default_factory=list)
    """The suites that are left out, as the baseline has no trial of them."""
    unseen_suites: list[str] = field(default_factory=list)
    """The suites whose subject may make model calls that are not counted."""

    def add(
        self,
        suite: SuiteResult,
        baseline: SuiteResult | None,
        settings: GateSettings,
        *,
        is_reused: Callable[[Trial], bool] | None,
        recheck: bool,
    ) -> None:
        """Adds a suite that has no trials yet. `is_reused` tells which old trials can answer a new one."""
        if baseline is None or not baseline.trials:
            self.unknown_suites.append(suite.title)
            return
        baseline = with_ids_of(suite.cases, baseline)
        self.lacks_prices |= any(each.used.calls and each.used.known_cost is None for each in baseline.trials)
        if any(trial.unseen for trial in baseline.trials) or not any(each.usage for each in baseline.trials):
            self.unseen_suites.append(suite.title)
        by_case = defaultdict(list)
        for trial in baseline.trials:
            by_case[trial.case].append(_bill_of(trial))
        of_any_case = [bill for bills in by_case.values() for bill in bills]
        self.slowest_trial = max(self.slowest_trial, _most(of_any_case).seconds)
        # A case that the baseline lacks is taken for its cheapest at the least, and its dearest at the worst.
        of_new_case = [_least(of_any_case), _most(of_any_case)]
        bills = {case.id: by_case.get(case.id, of_new_case) for case in suite.cases}

        reusable = reusable_trials(baseline)
        planned = suite.planned_attempts()
        compared = _compared_critical_ids(suite, baseline) if recheck and suite.gate else set()
        for case_id, of_case in bills.items():
            free = sum(map(is_reused, reusable.get(case_id, ()))) if is_reused else 0
            # A critical case whose few old replies all answer it gets no live trial besides.
            first_look = critical.FIRST_LOOK if case_id in compared and not free else 0
            self.least += _least(of_case) * max(0, planned[case_id] - free, first_look)
        dearest = {case_id: _most(of_case) for case_id, of_case in bills.items()}
        attempts = planned
        if recheck and suite.gate:
            attempts = _most_attempts(suite, baseline, settings, dearest)
        for case_id, bill in dearest.items():
            self.worst += bill * attempts[case_id]
        self.worst += _other_judging(suite, baseline)


def _most_attempts(
    suite: SuiteResult, baseline: SuiteResult, settings: GateSettings, bills: dict[str, Bill]
) -> dict[str, int]:
    """Every case gets every round, and as many are rechecked to the end as it takes to be red."""
    rounds = max(means.MAX_ROUNDS, baseline.repeats)
    if any(metric.threshold for metric in suite.metrics):
        rounds = max(rounds, thresholds.MAX_TRIALS // max(1, len(bills)))
    if settings.confirm_on_base:
        rounds = max(rounds, drifted_means.MAX_ROUNDS)
    suspects = cases.allowed_breaks(settings, len(bills)) + 1 + len(bills) // 50
    dearest_first = sorted(bills, key=lambda case_id: (-bills[case_id].dollars, -bills[case_id].calls))
    rechecks = dict.fromkeys(dearest_first[:suspects], cases.MAX_ATTEMPTS)
    rechecks |= dict.fromkeys(_compared_critical_ids(suite, baseline), critical.LAST_LOOK)
    sides = 2 if settings.confirm_on_base else 1
    return {
        case_id: sides * max(planned, rounds, rechecks.get(case_id, 0))
        for case_id, planned in suite.planned_attempts().items()
    }


def _compared_critical_ids(suite: SuiteResult, baseline: SuiteResult) -> set[str]:
    """Returns the unchanged cases that are critical on either side. The gate asks for more trials of them."""
    old_cases = {case.id: case for case in baseline.cases}
    return {
        case.id
        for case in suite.cases
        if (old := old_cases.get(case.id)) and old.is_same_as(case) and (case.critical or old.critical)
    }


def _other_judging(suite: SuiteResult, baseline: SuiteResult) -> Bill:
    """Returns what the pairwise judge takes, and the regrading of the baseline if an evaluator changed."""
    bill = Bill()
    if suite.pairwise and baseline.preferences:
        bill += _most(list(map(_bill_of, baseline.preferences))) * len(suite.cases)
    digests = {metric.evaluator_digest for metric in baseline.metrics}
    scorings = {case.scoring_digest for case in baseline.cases}
    has_new_evaluator = any(metric.evaluator_digest not in digests for metric in suite.metrics)
    if has_new_evaluator or any(case.scoring_digest not in scorings for case in suite.cases):
        for trial in baseline.trials:
            if usage := trial.judge_usage:
                bill += Bill(0, usage.calls, usage.known_cost or 0, _judging_seconds(trial))
    return bill


def _bill_of(trial: Trial) -> Bill:
    used = trial.used
    return Bill(1, used.calls, used.known_cost or 0, trial.seconds + _judging_seconds(trial))


def _judging_seconds(trial: Trial) -> float:
    judgements = [reply.seconds for reply in trial.replies if reply.judge]
    if trial.judge_usage and not judgements:  # A private run keeps no replies.
        return trial.seconds * trial.judge_usage.calls
    return sum(judgements)


def _least(bills: Sequence[Bill]) -> Bill:
    return Bill(1, *(min(getattr(bill, name) for bill in bills) for name in ("calls", "dollars", "seconds")))


def _most(bills: Sequence[Bill]) -> Bill:
    return Bill(1, *(max(getattr(bill, name) for bill in bills) for name in ("calls", "dollars", "seconds")))

"""Assesses one suite, against its baseline if it has one."""

import math
from dataclasses import dataclass, field

from ai_eval.core.results import SCORE, Change, Comparison, Finding, Metric, SuiteResult, is_below
from ai_eval.core.run import Selection
from ai_eval.core.settings import GateSettings
from ai_eval.gate import cases, means
from ai_eval.gate.evidence import Evidence, settle_keys
from ai_eval.gate.statistics import Pair, mean

# A suspect gets one trial at a time until it has this many, since most are cleared by then.
_ONE_BY_ONE = 3
# Errors and skips are no evidence, so a suspect may need more attempts than trials, but not many.
_MAX_ATTEMPTS = cases.MAX_TRIALS + 5


@dataclass
class TrialsNeeded:
    """The trials that would settle a suite: `rounds` of every case, and more of some."""

    rounds: int
    attempts: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Levels:
    """How the run's false alarms are shared: each case's level, and the number of means that are tested."""

    case: float
    metrics: int


class SuiteAssessment:
    """Building one lines the two sides up; `conclude` then writes the findings into the suite."""

    def __init__(self, suite: SuiteResult, baseline: Evidence | None, selection: Selection) -> None:
        settle_keys(suite)
        self.suite = suite
        self._ours = Evidence(suite)
        self._theirs = baseline
        self._selection = selection
        self._comparable: dict[str, list[str]] = {}
        self._suspects: dict[str, tuple[int, float]] = {}
        suite.comparison = self._line_up(baseline) if baseline else None

    def _line_up(self, baseline: Evidence) -> Comparison:
        comparison = Comparison(0, baseline.suite.rounds)
        comparison.regraded, comparison.not_regraded = baseline.regraded, baseline.not_regraded
        old = {case.id: case for case in baseline.suite.cases}
        same, same_scoring = [], []
        skipped: set[str] = set()
        for case in self.suite.cases:
            if not (was := old.pop(case.id, None)):
                comparison.new.append(case.id)
            elif not was.is_same_as(case):
                comparison.changed.append(case.id)
            else:
                same.append(case.id)
                if was.scoring_digest == case.scoring_digest:
                    same_scoring.append(case.id)
        comparison.gone = [] if self._selection.some_cases else list(old)
        old_metrics = {metric.key: metric for metric in baseline.suite.metrics}
        for metric in self.suite.metrics:
            if before := old_metrics.pop(metric.key, None):
                alike = same_scoring if metric.key == SCORE else same
                ours, theirs = self._ours.fair[metric.key], baseline.fair[metric.key]
                unchanged = before.evaluator_digest == metric.evaluator_digest
                self._comparable[metric.key] = [
                    id for id in alike if unchanged and id in ours and id in theirs
                ]
                if metric.gate and unchanged:
                    shown = self._ours.shown[metric.key]
                    skipped.update(
                        id for id in alike if id in theirs and id not in shown and id in self._ours.trials
                    )
        comparison.skipped = [id for id in same if id in skipped]
        comparison.lost_metrics = [
            key for key, each in old_metrics.items() if each.gate and self._recorded(key)
        ]
        comparison.compared = len({id for ids in self._gating_comparable() for id in ids})
        served, served_before = self._ours.served(), baseline.served()
        if served and served_before and not set(served) <= set(served_before):
            comparison.served_before = served_before
        return comparison

    def _recorded(self, key: str) -> int:
        """How many of the baseline's cases this run ought to compare on a metric."""
        theirs = self._theirs.recorded[key] if self._theirs else {}
        return (
            sum(case.id in theirs for case in self.suite.cases) if self._selection.some_cases else len(theirs)
        )

    def _gating_comparable(self) -> list[list[str]]:
        return [ids for each in self.suite.metrics if each.gate and (ids := self._comparable.get(each.key))]

    def tests(self) -> list[int]:
        """For each metric that can decide, the number of cases that it compares."""
        return [len(ids) for ids in self._gating_comparable()] if self.suite.gate else []

    def _pairs(self, key: str) -> list[Pair]:
        theirs = self._theirs.fair[key] if self._theirs else {}
        pairs = []
        for id in self._comparable.get(key, ()):
            before, after = theirs[id], self._ours.fair[key][id]
            if id in self.suite.replayed and before == after:
                before = after = [
                    mean(after)
                ]  # the same replies are no sample: it is known not to have changed
            pairs.append((before, after))
        return list(pairs)

    def conclude(self, settings: GateSettings, levels: Levels, recheck: bool) -> None:
        suite = self.suite
        suite.findings = []
        for metric in suite.metrics:
            grades = self._ours.shown[metric.key]
            metric.n = len(grades)
            metric.mean = mean([mean(each) for each in grades.values()]) if grades else None
            metric.under = metric.mean is not None and is_below(metric.mean, metric.threshold)
            metric.change = self._change(metric, settings, levels, recheck)
            self._read_cases(metric, settings, levels.case if recheck else None)
        gating = {metric.key for metric in suite.metrics if metric.gate}
        counted = "broke" if recheck else "unconfirmed"
        regressed = {each.case for each in suite.findings if each.status == counted and each.metric in gating}
        suite.regressed = [case.id for case in suite.cases if case.id in regressed]
        if suite.comparison:
            suite.comparison.too_many_broke = len(regressed) > self._allowance(settings)

    def _allowance(self, settings: GateSettings) -> int:
        compared = self.suite.comparison.compared if self.suite.comparison else 0
        return math.floor(settings.regression_rate * compared + 1e-9)

    def _change(self, metric: Metric, settings: GateSettings, levels: Levels, recheck: bool) -> Change | None:
        if metric.key not in self._comparable:
            return None
        pairs = self._pairs(metric.key)
        change = Change(len(pairs), self._recorded(metric.key))
        change.lost = 2 * change.compared < change.baseline_cases
        if pairs:
            level = means.level_at(self.suite.rounds, is_only_look=not recheck) / levels.metrics
            means.describe_change(change, pairs, metric.threshold, settings.mean_drop, level)
            most = max(self.suite.rounds, *means.LOOKS) if recheck else self.suite.rounds
            if all(before is after for before, after in pairs):
                change.interval = (0.0, 0.0)
            else:
                last = means.level_at(most, is_only_look=True) / levels.metrics
                change.visible_drop = means.smallest_visible_drop(pairs, most, settings.mean_drop, last)
        return change

    def _read_cases(self, metric: Metric, settings: GateSettings, level: float | None) -> None:
        key, threshold, theirs = metric.key, metric.threshold, self._theirs
        comparable = set(self._comparable.get(key, ()))
        ours = (self._ours.fair if level is None else self._ours.rechecked)[key]
        for case in self.suite.cases:
            if not (after := ours.get(case.id)):
                continue
            before = theirs.fair[key][case.id] if theirs and case.id in comparable else []
            if before:
                reading = cases.read_against(before, after, threshold, settings.regression_threshold, level)
            else:
                reading = cases.read_alone(after, threshold)
            status = reading.status
            if not status and (key, case.id) in self._ours.flagged:
                status = (
                    "already_failing" if before and theirs and (key, case.id) in theirs.flagged else "failing"
                )
            if not status:
                continue
            worse = theirs and before and status in ("broke", "unconfirmed", "failing", "noise")
            output = theirs.best_output(key, case.id) if theirs and worse else None
            self.suite.findings.append(Finding(case.id, key, status, after, before, output))
            if reading.to_confirm and metric.gate:
                promise = (reading.to_confirm, mean(after) - mean(before))
                self._suspects[case.id] = min(promise, self._suspects.get(case.id, promise))

    def wanted(self, settings: GateSettings) -> TrialsNeeded | None:
        """What to run next; None once this suite is settled. Call it after `conclude`."""
        suite, comparison = self.suite, self.suite.comparison
        if not suite.gate or not comparison or comparison.too_many_broke:
            return None
        wanted = TrialsNeeded(suite.rounds)
        # Just enough suspects to turn the suite red, so that a total break stays cheap.
        places = max(self._allowance(settings) + 1 - len(suite.regressed), comparison.compared // 50)
        regressed = set(suite.regressed)
        waiting = [id for id in self._suspects if id not in regressed and self._attempts(id) < _MAX_ATTEMPTS]
        for id in sorted(waiting, key=self._suspects.__getitem__)[:places]:
            made = self._attempts(id)
            wanted.attempts[id] = made + min(self._suspects[id][0], 1 if made < _ONE_BY_ONE else made)
        if not wanted.attempts:
            # Suspects go first: they may settle the verdict, and if not, their trials serve in the rounds.
            wanted.rounds = self._rounds(settings, comparison.baseline_rounds)
        return wanted if wanted.attempts or wanted.rounds > suite.rounds else None

    def _attempts(self, case: str) -> int:
        return max(trial.attempt for trial in self._ours.trials[case])

    def _rounds(self, settings: GateSettings, recorded: int) -> int:
        rounds = self.suite.rounds
        compared = [each for each in self.suite.metrics if each.gate and self._comparable.get(each.key)]
        if any(metric.change and metric.change.fell for metric in compared):
            return rounds
        asked = [rounds]
        for metric in compared:
            pairs = self._pairs(metric.key)
            asked.append(means.next_look(pairs, rounds, settings.mean_drop))
            asked.append(means.rounds_for_threshold(metric, pairs, rounds, recorded))
        return max(asked)

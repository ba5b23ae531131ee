"""Applies the case rule and the mean rule within each slice of a suite.

A slice in doubt gets rounds of its own. Its mean takes the first N attempts of every one of its cases, so the
further trials that only a failing case got never enter it.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from ai_eval.core.findings import Finding, Metric, SliceResult, is_below
from ai_eval.core.results import CaseRecord
from ai_eval.core.settings import GateSettings
from ai_eval.core.slices import SliceName
from ai_eval.gate import cases, means
from ai_eval.gate.doubt import Doubt
from ai_eval.gate.drift import DriftCheck
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.falls import cases_carrying_fall
from ai_eval.gate.levels import Levels
from ai_eval.gate.looks import latest_look
from ai_eval.gate.pairing import Pairing
from ai_eval.gate.statistics import Pair, mean

MIN_BROKEN = 2
"""One case never turns a slice red. That is what critical cases are for."""


class Slice(Struct, frozen=True):
    """A slice with its cases, which have the same input and expected value on both sides."""

    name: SliceName
    cases: tuple[str, ...]


def slices_of(pairing: Pairing) -> list[Slice]:
    """Returns the slices as this run has them, and as the baseline has them where that differs.

    So neither moving broken cases out of a slice nor moving good ones into it hides a break.
    """
    same = set(pairing.same)
    names: dict[tuple[str, str], SliceName] = {}
    found: dict[frozenset[str], Slice] = {}
    for side in (pairing.after, pairing.before):
        for name, case_ids in _group(side.suite.cases, same):
            name = names.setdefault(name.identity, name)
            # A slice of all the cases is the suite, which has been judged already.
            if MIN_BROKEN <= len(case_ids) < len(same):
                found.setdefault(frozenset(case_ids), Slice(name, tuple(case_ids)))
    return list(found.values())


def _group(records: list[CaseRecord], among: set[str]) -> Iterator[tuple[SliceName, list[str]]]:
    names: dict[tuple[str, str], SliceName] = {}
    members = defaultdict(list)
    for case in records:
        if case.id not in among:
            continue
        for name in case.slices:
            names.setdefault(name.identity, name)
            members[name.identity].append(case.id)
    return ((names[identity], case_ids) for identity, case_ids in members.items())


class SliceMean(Struct):
    """One metric's mean within one slice."""

    slice: Slice
    metric: Metric
    rounds: int
    pairs: dict[str, Pair]


@dataclass
class SliceJudge:
    """Judges the slices of one suite, and notes the trials that those in doubt still need."""

    pairing: Pairing
    settings: GateSettings
    slices: list[Slice] = field(init=False)
    doubt: Doubt = field(init=False, default_factory=Doubt)

    def __post_init__(self) -> None:
        self.slices = slices_of(self.pairing)
        self._evidence = self.pairing.after
        self._evidence_by_rounds = {self._evidence.suite.rounds: self._evidence}

    def count_tests(self) -> int:
        return len(self.slices) * len(self.pairing.gating_metrics()) if self._evidence.suite.gate else 0

    def moved(
        self, metrics: list[Metric], broken: list[Finding], levels: Levels, drift: DriftCheck | None
    ) -> list[SliceResult]:
        """Returns the slices in which a mean moved beyond noise, or too many of the `broken` lie."""
        gating = [metric for metric in metrics if metric.gate]
        broken_by_metric = defaultdict(set)
        for finding in broken:
            broken_by_metric[finding.metric].add(finding.case)
        regressed = {finding.case for finding in broken}
        # A slice that has other cases on the baseline is judged twice, and shown once.
        worst: dict[object, SliceResult] = {}
        for one in self.slices:
            rounds = self._rounds_of(one, levels)
            too_many_broke = self._too_many_broke(one, gating, regressed)
            for metric in gating:
                own_broken = [case_id for case_id in one.cases if case_id in broken_by_metric[metric.key]]
                slice_mean = SliceMean(one, metric, rounds, self._pairs(one, metric.key, rounds))
                result = self._judge(slice_mean, own_broken, too_many_broke and bool(own_broken), levels)
                if drift and result and result.change and result.change.fell and not too_many_broke:
                    result.drift = drift.of_slice(metric, one.cases, result.change, rounds)
                place = one.name.identity, metric.key
                if result and (place not in worst or (result.is_red and not worst[place].is_red)):
                    worst[place] = result
        return sorted(worst.values(), key=_worst_first)

    def _too_many_broke(self, one: Slice, gating: list[Metric], regressed: set[str]) -> bool:
        broken = sum(case_id in regressed for case_id in one.cases)
        if broken < MIN_BROKEN:
            return False
        pairs = [self.pairing.pairs.get(metric.key, {}) for metric in gating]
        compared = sum(
            case_id in regressed or any(case_id in each for each in pairs) for case_id in one.cases
        )
        return broken > cases.allowed_breaks(self.settings, compared)

    def _judge(
        self, slice_mean: SliceMean, broken: list[str], too_many_broke: bool, levels: Levels
    ) -> SliceResult | None:
        one = slice_mean.slice
        result = SliceResult(
            one.name, slice_mean.metric.key, len(one.cases), broken=broken, too_many_broke=too_many_broke
        )
        pairs = list(slice_mean.pairs.values())
        mean_drop = self.settings.mean_drop
        drops = sorted(mean(before) - mean(after) for before, after in pairs)
        is_flat = len(pairs) < MIN_BROKEN or not is_below(0, abs(mean(drops)))
        if not pairs or (is_flat and not too_many_broke):
            return result if too_many_broke else None

        can_go_on = levels.rechecks and not self._is_remembered(one, slice_mean.rounds)
        look = slice_mean.rounds if can_go_on else means.MAX_ROUNDS
        level = levels.for_slice(look, self._evidence.suite.repeats)
        change = means.measure_change(pairs, level, mean_drop=mean_drop)
        is_spread = len(drops) >= MIN_BROKEN and is_below(mean_drop, mean(drops[:-1]))
        result.change = replace(change, fell=change.fell and is_spread)
        if result.change.fell:
            result.fall_carried_by = cases_carrying_fall(slice_mean.pairs)
        elif can_go_on and not too_many_broke:
            self._want_rounds(slice_mean)
        has_moved = change.beyond_noise and is_below(mean_drop, abs(mean(drops)))
        return result if too_many_broke or has_moved else None

    def _want_rounds(self, slice_mean: SliceMean) -> None:
        pairs = list(slice_mean.pairs.values())
        metrics = len(self.pairing.gating_metrics())
        rounds = means.rounds_for_drop(pairs, slice_mean.rounds, self.settings.mean_drop, metrics)
        if rounds > slice_mean.rounds:
            self.doubt.want_here(self._live_cases(slice_mean.slice), rounds)

    def _live_cases(self, one: Slice) -> list[str]:
        return [case_id for case_id in one.cases if case_id not in self._evidence.suite.replayed]

    def _rounds_of(self, one: Slice, levels: Levels) -> int:
        """Returns the latest look that all of the slice's cases have the attempts for."""
        suite = self._evidence.suite
        trials = self._evidence.trials_by_case
        made = min((len(trials.get(case_id, ())) for case_id in self._live_cases(one)), default=0)
        return max(suite.rounds, latest_look(means.LOOKS, made)) if levels.rechecks else suite.rounds

    def _is_remembered(self, one: Slice, rounds: int) -> bool:
        """Tells whether a further round would bring no new answer."""
        return all((case_id, rounds) in self._evidence.remembered for case_id in self._live_cases(one))

    def _pairs(self, one: Slice, key: str, rounds: int) -> dict[str, Pair]:
        if rounds not in self._evidence_by_rounds:
            self._evidence_by_rounds[rounds] = Evidence(replace(self._evidence.suite, rounds=rounds))
        after = self._evidence_by_rounds[rounds].for_comparing[key]
        of_suite = self.pairing.pairs.get(key, {})
        replayed = self._evidence.suite.replayed
        return {
            case_id: of_suite[case_id] if case_id in replayed else (of_suite[case_id][0], after[case_id])
            for case_id in one.cases
            if case_id in of_suite
        }


def _worst_first(result: SliceResult) -> tuple[bool, float, int]:
    drop = result.change.drop if result.change else 1
    return not result.is_red, -drop, -result.size

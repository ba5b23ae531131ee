"""Compares two runs or variants, A and B, for the dashboard. The pairing and the figures are the gate's."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import groupby
from typing import NamedTuple

import msgspec

from ai_eval.core.findings import Metric, SliceResult, is_below
from ai_eval.core.results import CaseRecord
from ai_eval.core.rules import settings_with
from ai_eval.core.trial import SCORE, Trial
from ai_eval.gate.blame import metrics_with_worse_cases
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.levels import Levels, share_false_alarms
from ai_eval.gate.pairing import Pairing
from ai_eval.gate.renames import with_ids_of
from ai_eval.gate.request_changes import RequestComparer
from ai_eval.gate.slices import SliceJudge
from ai_eval.gate.statistics import case_means, mean
from ai_eval.gate.variants import level_between
from ai_eval.report.dumps import case_name
from ai_eval.report.images import GIVEN_IMAGES
from ai_eval.report.rows import Result, change_text, direction_of
from ai_eval.report.slices import slice_label, slices_text
from ai_eval.report.words import plain
from ai_eval.server.comparison_parts import CasePair, Column, Compared, MetricPair, SlicePair
from ai_eval.server.paging import on_page, page_of
from ai_eval.server.rendering import link
from ai_eval.server.run_view import Block, Tallied, case_blocks, output_and_diff
from ai_eval.server.sides import StoredVariant, VariantPairs, contender

OUTCOMES: dict[str, Result] = {
    "error": "error",
    "worse": "fail",
    "better": "pass",
    "other output": "warn",
    "changed": "info",
    "only in A": "info",
    "only in B": "info",
    "same output": "info",
    "not run": "info",
}
"""What can be said of a case in B against A, the most important first, each with how it is marked."""
_GIVEN = (GIVEN_IMAGES, "Input", "Expected")


class _ComparedCase(NamedTuple):
    suite: "_ComparedSuite"
    case: CaseRecord
    outcome: str


def compare(pairs: VariantPairs, unmatched: list[str], page: int, outcome: str, search: str) -> Compared:
    """Returns the comparison. The counts of outcomes follow `search`, but not `outcome`."""
    suites = _compare_suites(pairs)
    rows = [row for name in OUTCOMES for suite in suites for row in suite.cases_by_outcome.get(name, ())]
    if search.strip():
        matches = {suite: suite.search(search) for suite in suites}
        rows = [row for row in rows if row.case.id in matches[row.suite]]
    counts = Counter(row.outcome for row in rows)
    if outcome:
        rows = [row for row in rows if row.outcome == outcome]
    shown = []
    for suite, own_rows in groupby(on_page(rows, page), lambda row: row.suite):
        shown += suite.case_pairs(list(own_rows))
    return Compared(
        sides=[(contender(a.summary), contender(b.summary)) for a, b in pairs],
        unmatched=unmatched,
        metrics=[metric for suite in suites for metric in suite.metrics],
        outcomes=[Tallied(name, OUTCOMES[name], count) for name, count in counts.items()],
        cases=page_of(shown, len(rows), page),
    )


@lru_cache(2)
def _compare_suites(pairs: VariantPairs) -> list["_ComparedSuite"]:
    if not pairs:
        return []
    pairings = [Pairing(Evidence(with_ids_of(b.suite.cases, a.suite)), Evidence(b.suite)) for a, b in pairs]
    run_a, run_b = (side.run for side in pairs[0])
    # If B was rechecked against A, these are the levels of its report, and else those of `ai-eval compare`.
    is_baseline = run_b.baseline is not None and run_b.baseline.id == run_a.id
    levels = share_false_alarms(pairings, recheck=is_baseline and run_b.rechecked)
    return [
        _ComparedSuite(a, b, pairing, _level_for_means(a, b, levels), slices)
        for (a, b), pairing, slices in zip(pairs, pairings, _moved_slices(pairs, pairings), strict=True)
    ]


def _is_judged_against(a: StoredVariant, b: StoredVariant) -> bool:
    """Tells whether what the gate found in B is about A."""
    baseline = b.run.baseline
    return baseline is not None and baseline.id == a.run.id and a.suite.identity == b.suite.identity


def _moved_slices(pairs: VariantPairs, pairings: list[Pairing]) -> Iterator[list[SliceResult]]:
    """Yields each pair's slices that moved: those of B's report if that is about A, else by their means."""
    judges = [
        SliceJudge(pairing, settings_with(b.run.gate, b.suite.rules))
        for (_, b), pairing in zip(pairs, pairings, strict=True)
    ]
    levels = share_false_alarms(pairings, recheck=False, slices=sum(judge.count_tests() for judge in judges))
    for (a, b), judge in zip(pairs, judges, strict=True):
        yield b.suite.slices if _is_judged_against(a, b) else judge.moved(b.suite.metrics, [], levels, None)


def _slice_pair(result: SliceResult) -> SlicePair:
    label = plain(slice_label(result.name))
    change = result.change
    if not change:
        return SlicePair(label, result.size, None, None, "not comparable", 0)
    text = change_text(change, result.too_many_broke, result.drift)
    direction = direction_of(change, result.too_many_broke)
    return SlicePair(label, result.size, change.before, change.after, text, direction)


def _level_for_means(a: StoredVariant, b: StoredVariant, levels: Levels) -> float:
    """Variants of one run are tested as in that run's report, and all else as in the gate."""
    run = b.run
    if a.run.id == run.id and a.suite.name == b.suite.name:
        return level_between([suite for suite in run.suites if suite.name == b.suite.name])
    return levels.for_mean(Evidence(b.suite))


class _ComparedSuite:
    """One suite on both sides: its metrics, and its cases by their outcome."""

    def __init__(
        self, a: StoredVariant, b: StoredVariant, pairing: Pairing, level: float, slices: list[SliceResult]
    ) -> None:
        self._a = a
        self._b = b
        self._pairing = pairing
        self._level = level
        self._slices = slices
        self._is_against_a = _is_judged_against(a, b)
        self._settings = settings_with(b.run.gate, b.suite.rules)
        self._title = b.suite.title if a.suite.identity == b.suite.identity else b.suite.name
        self._suite_a = pairing.before.suite
        """A's suite, with each renamed case under the id that it has in B."""
        self._cases_a = {case.id: case for case in self._suite_a.cases}
        self._ids_in_a = {
            case.id: stored.id
            for stored, case in zip(a.suite.cases, self._suite_a.cases, strict=True)
            if stored.id != case.id
        }
        """The id that each renamed case has in A's run, by that in B's."""
        self._cases_b = {case.id: case for case in b.suite.cases}
        self._large_moves: dict[str, dict[str, float]] = defaultdict(dict)
        """The changes in grade that are past `regression_threshold`, by case id and metric key."""
        metrics_a = {metric.key: metric for metric in a.suite.metrics}
        metrics_b = {metric.key: metric for metric in b.suite.metrics}
        self.metrics = [
            self._compare_metric(key, metrics_a.get(key), metrics_b.get(key)) for key in metrics_a | metrics_b
        ]
        self.cases_by_outcome = self._group_by_outcome()

    def _compare_metric(self, key: str, in_a: Metric | None, in_b: Metric | None) -> MetricPair:
        """Returns a metric's row, and notes the cases that moved far on it."""
        pairs = self._pairing.pairs.get(key, {})
        means_a, means_b = case_means(list(pairs.values()))
        means = zip(pairs, means_a, means_b, strict=True)
        moves = {case_id: after - before for case_id, before, after in means if after != before}
        better = 0
        worse = 0
        for case_id, move in moves.items():
            if is_below(0, move):
                better += 1
            elif is_below(move, 0):
                worse += 1
            if is_below(-abs(move), self._settings.regression_threshold):
                self._large_moves[case_id][key] = move
        text, direction = self._describe_change(key, in_b)
        return MetricPair(
            suite=self._title,
            metric=key,
            a=in_a.mean if in_a else None,
            b=in_b.mean if in_b else None,
            change=text,
            direction=direction,
            better=better,
            same=len(pairs) - better - worse,
            worse=worse,
            compared_a=mean(means_a) if pairs else None,
            compared_b=mean(means_b) if pairs else None,
            slices=[_slice_pair(result) for result in self._slices if result.metric == key],
        )

    @cached_property
    def _metrics_with_breaks(self) -> set[str]:
        """The metrics on which cases of B regressed, if it was rechecked against A."""
        is_rechecked = self._is_against_a and self._b.run.rechecked
        return metrics_with_worse_cases(self._b.suite) if is_rechecked else set()

    @cached_property
    def _drifted_cases(self) -> set[str]:
        findings = self._b.suite.findings if self._is_against_a else []
        return {finding.case for finding in findings if finding.status == "drifted"}

    def _describe_change(self, key: str, metric: Metric | None) -> tuple[str, int]:
        """Returns the text and the direction of a metric's change."""
        if not metric or not self._pairing.pairs.get(key):
            if self._pairing.scored_on_both_sides(key):
                return "not comparable: its evaluator differs", 0
            return "not comparable", 0
        change = self._pairing.change(metric, self._level, self._settings.mean_drop)
        drift = metric.drift if self._is_against_a else None
        text = change_text(change, has_broken_cases=key in self._metrics_with_breaks, drift=drift)
        if not change.compared == len(self._cases_a) == len(self._cases_b):
            text += f", on {change.compared:,} shared"
        return text, direction_of(change, has_worse_cases=False)

    def _group_by_outcome(self) -> dict[str, list[_ComparedCase]]:
        """Groups the cases. Among the better and the worse, those that moved furthest come first."""
        pairing = self._pairing
        in_a = pairing.before.trials_by_case
        in_b = pairing.after.trials_by_case
        errored = {
            trial.case for suite in (self._suite_a, self._b.suite) for trial in suite.trials if trial.error
        }
        changed = set(pairing.changed)
        if any(
            metric.key == SCORE and pairing.has_same_evaluator(metric) for metric in self._b.suite.metrics
        ):
            changed |= pairing.rescored
        # A loss on one metric outweighs gains on others.
        worst_move = {case_id: min(moves.values()) for case_id, moves in self._large_moves.items()}

        def outcome_of(case_id: str) -> str:
            if case_id not in in_b:
                return "only in A" if case_id in in_a else "not run"
            if case_id not in in_a:
                return "only in B"
            if case_id not in changed and worst_move.get(case_id, 0) < 0:
                return "worse"  # by the trials that did not error
            if case_id in errored:
                return "error"
            if case_id in changed:
                return "changed"
            if case_id in worst_move:
                return "better"
            if _have_same_outputs(in_a[case_id], in_b[case_id]):
                return "same output"
            return "other output"

        groups: dict[str, list[_ComparedCase]] = defaultdict(list)
        for case_id, case in (self._cases_a | self._cases_b).items():
            outcome = outcome_of(case_id)
            groups[outcome].append(_ComparedCase(self, case, outcome))
        for outcome in ("better", "worse"):
            groups[outcome].sort(key=lambda row: -abs(worst_move[row.case.id]))
        return groups

    def search(self, text: str) -> set[str]:
        """Returns the ids of the cases that match on either side."""
        in_b = self._b.run_view.search(self._b.position, text)
        new_ids = {old: new for new, old in self._ids_in_a.items()}
        in_a = self._a.run_view.search(self._a.position, text, besides=in_b.difference(new_ids))
        return in_b | {new_ids.get(case_id, case_id) for case_id in in_a}

    def case_pairs(self, rows: list[_ComparedCase]) -> list[CasePair]:
        """Returns these cases in full. One pass over each side's trials serves all of them."""
        ids = {row.case.id for row in rows}
        trials_a = [trial for trial in self._suite_a.trials if trial.case in ids]
        trials_b = [trial for trial in self._b.suite.trials if trial.case in ids]
        return [self._case_pair(row.case, row.outcome, trials_a, trials_b) for row in rows]

    def _case_pair(
        self, case: CaseRecord, outcome: str, trials_a: list[Trial], trials_b: list[Trial]
    ) -> CasePair:
        a = _column(self._a, self._cases_a.get(case.id), trials_a, self._ids_in_a.get(case.id, case.id))
        b = _column(self._b, self._cases_b.get(case.id), trials_b, case.id)
        for key, pairs in self._pairing.pairs.items():
            if case.id in pairs:  # An error counts as 0 in a run's own means, but is not compared.
                a.means[key], b.means[key] = map(mean, pairs[case.id])
        # Equal images have another address on each side, and the same text.
        texts_b = {(block.title, block.body) for block in b.blocks if block.title in _GIVEN}
        shared = [block for block in a.blocks if (block.title, block.body) in texts_b]
        return CasePair(
            suite=self._title,
            id=case.id,
            name=case_name(case).text,
            outcome=outcome,
            result=OUTCOMES[outcome],
            moved=list(self._large_moves.get(case.id, ())),
            shared=shared,
            a=_without(a, shared),
            b=_without(b, shared),
            errors=sum(trial.case == case.id and bool(trial.error) for trial in (*trials_a, *trials_b)),
            request_diff=self._request_diff(case.id),
            slices=slices_text(case),
            drifted=case.id in self._drifted_cases,
        )

    def _request_diff(self, case_id: str) -> str | None:
        if not self._requests:
            return None
        moves = self._large_moves.get(case_id, {})
        return self._requests.diff_of(case_id, min(moves, key=moves.__getitem__, default=""))

    @cached_property
    def _requests(self) -> RequestComparer | None:
        if all(side.run.report.requests and not side.run.private for side in (self._a, self._b)):
            return RequestComparer(self._suite_a, self._b.suite)
        return None


def _have_same_outputs(in_a: list[Trial], in_b: list[Trial]) -> bool:
    if len(in_a) == len(in_b) == 1 and in_a[0].output != in_b[0].output:  # Most cases need no more.
        return False
    return _distinct_outputs(in_a) == _distinct_outputs(in_b)


def _distinct_outputs(trials: list[Trial]) -> set[bytes]:
    """Returns what the trials produced, whatever their order and number."""
    return {msgspec.json.encode(output_and_diff(trial), order="sorted") for trial in trials}


def _column(
    variant: StoredVariant, case: CaseRecord | None, page_trials: list[Trial], stored_id: str
) -> Column:
    if not case:
        return Column({}, [])
    trials = [trial for trial in page_trials if trial.case == case.id]
    outcome, dump = variant.run_view.without_findings(variant.position, case, trials)
    url = link(f"/runs/{variant.run.id}", suite=variant.position, case=stored_id)
    return Column(outcome.means, case_blocks(case, dump, variant.run.id), f"{url}#cases")


def _without(column: Column, blocks: list[Block]) -> Column:
    titles = {block.title for block in blocks}
    return replace(column, blocks=[block for block in column.blocks if block.title not in titles])

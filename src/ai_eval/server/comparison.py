"""Two runs or variants side by side. This informs; a verdict comes from the gate alone."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ai_eval.core.results import SCORE, CaseRecord, Change, SuiteResult, Trial
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.means import describe_change
from ai_eval.gate.statistics import mean
from ai_eval.gate.variants import FALSE_ALARMS
from ai_eval.report.dumps import case_name
from ai_eval.report.rows import Result, change_text
from ai_eval.server.run_view import Block, Page, Tallied, answer_of, blocks_of, on_page, page_of
from ai_eval.server.sides import Contender, Pairs, Variant, contender

_MOST_CASES_TESTED_EXACTLY = 200
_NEGLIGIBLE = 1e-9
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
"""What can be said of a case in B against A, the most telling first."""


@dataclass(frozen=True)
class MetricPair:
    suite: str
    metric: str
    a: float | None
    b: float | None
    change: str
    direction: int
    """−1 or 1 where B is worse or better, beyond noise."""
    better: int
    same: int
    worse: int


@dataclass(frozen=True)
class Column:
    means: dict[str, float]
    blocks: list[Block]


@dataclass(frozen=True)
class CasePair:
    suite: str
    id: str
    name: str
    outcome: str
    result: Result
    moved: list[str]
    """The metrics on which it changed by more than the gate's `regression_threshold`."""
    shared: list[Block]
    a: Column
    b: Column


@dataclass(frozen=True)
class Compared:
    sides: list[tuple[Contender, Contender]]
    unmatched: list[str]
    metrics: list[MetricPair]
    outcomes: list[Tallied]
    cases: Page[CasePair]


def compare(pairs: Pairs, unmatched: list[str], page: int, outcome: str, search: str) -> Compared:
    lined_up = _lined_up(pairs)
    found = [pair.search(search) if search.strip() else None for pair in lined_up]
    rows = [
        (pair, case, kind)
        for kind in OUTCOMES
        for pair, ids in zip(lined_up, found, strict=True)
        for case in pair.cases.get(kind, ())
        if ids is None or case.id in ids
    ]
    counts = Counter(kind for _, _, kind in rows)
    rows = [row for row in rows if row[2] == outcome] if outcome else rows
    shown = on_page(rows, page)
    trials = {pair: pair.trials_of({case.id for _, case, _ in shown}) for pair in {row[0] for row in shown}}
    return Compared(
        sides=[(contender(a.summary), contender(b.summary)) for a, b in pairs],
        unmatched=unmatched,
        metrics=[metric for pair in lined_up for metric in pair.metrics],
        outcomes=[Tallied(kind, OUTCOMES[kind], count) for kind, count in counts.items()],
        cases=page_of([pair.shown(case, kind, trials[pair]) for pair, case, kind in shown], len(rows), page),
    )


@lru_cache(2)
def _lined_up(pairs: Pairs) -> list["_LinedUp"]:
    return [_LinedUp(*pair) for pair in pairs]


class _LinedUp:
    """As in the gate, neither errors, nor a case that asks something else, nor a changed evaluator count."""

    def __init__(self, a: Variant, b: Variant) -> None:
        self._a, self._b = a, b
        self._title = b.suite.title if a.suite.identity == b.suite.identity else b.suite.name
        self._before, self._after = ({case.id: case for case in each.suite.cases} for each in (a, b))
        graded_by = {(metric.key, metric.evaluator_digest) for metric in a.suite.metrics}
        self._keys = [each.key for each in b.suite.metrics if (each.key, each.evaluator_digest) in graded_by]
        self._changed = {
            id
            for id, case in self._after.items()
            if (was := self._before.get(id))
            and not (
                was.is_same_as(case)
                and (was.scoring_digest == case.scoring_digest or SCORE not in self._keys)
            )
        }
        self._moves: dict[str, dict[str, float]] = defaultdict(dict)
        before, after = ({metric.key: metric.mean for metric in each.suite.metrics} for each in (a, b))
        theirs, ours = _means(a.suite), _means(b.suite)
        self.metrics = [
            self._metric(key, before.get(key), after.get(key), theirs[key], ours[key])
            for key in {**before, **after}
        ]
        self.cases = self._by_outcome()

    def _metric(
        self, key: str, a: float | None, b: float | None, theirs: dict[str, float], ours: dict[str, float]
    ) -> MetricPair:
        """It also notes the cases that moved."""
        shared = [id for id in ours if id in theirs and id not in self._changed]
        if not shared or key not in self._keys:
            why = ": its evaluator differs" if shared else ""
            return MetricPair(self._title, key, a, b, f"not comparable{why}", 0, 0, 0, 0)
        moves = {id: move for id in shared if abs(move := ours[id] - theirs[id]) > _NEGLIGIBLE}
        least = _NEGLIGIBLE - self._b.reading.run.gate.regression_threshold
        for id, move in moves.items():
            if abs(move) > least:
                self._moves[id][key] = move
        if len(shared) > _MOST_CASES_TESTED_EXACTLY:
            change = _bounded(mean([theirs[id] for id in shared]), list(moves.values()), len(shared))
        else:
            change, (was, now) = Change(len(shared), len(shared)), (each.fair[key] for each in self._evidence)
            describe_change(
                change, [(was[id], now[id]) for id in shared], 0, 0, FALSE_ALARMS / 2 / len(self._keys)
            )
        direction = change.beyond_noise * (1 if sum(moves.values()) > 0 else -1)
        everywhere = len(shared) == len(self._before) == len(self._after)
        told = change_text(change) + ("" if everywhere else f", on {len(shared):,} shared")
        up = sum(move > 0 for move in moves.values())
        return MetricPair(
            self._title, key, a, b, told, direction, up, len(shared) - len(moves), len(moves) - up
        )

    @cached_property
    def _evidence(self) -> list[Evidence]:
        return [Evidence(each.suite) for each in (self._a, self._b)]

    def _by_outcome(self) -> dict[str, list[CaseRecord]]:
        """Those that moved furthest first. A loss on one metric outweighs gains on others."""
        theirs, ours = (
            {trial.case: trial for trial in reversed(each.suite.trials)} for each in (self._a, self._b)
        )
        shifts = {id: min(each.values()) for id, each in self._moves.items()}
        erring = {trial.case for each in (self._a, self._b) for trial in each.suite.trials if trial.error}
        found: dict[str, list[CaseRecord]] = defaultdict(list)
        for id, case in {**self._before, **self._after}.items():
            if id not in theirs or id not in ours:
                kind = "only in A" if id in theirs else "only in B" if id in ours else "not run"
            elif id in erring or id in self._changed:
                kind = "error" if id in erring else "changed"
            elif id in shifts:
                kind = "better" if shifts[id] > 0 else "worse"
            else:
                is_same = answer_of(theirs[id]) == answer_of(ours[id])
                kind = "same output" if is_same else "other output"
            found[kind].append(case)
        for kind in ("better", "worse"):
            found[kind].sort(key=lambda case: -abs(shifts[case.id]))
        return found

    def search(self, text: str) -> set[str]:
        found = self._b.reading.search(self._b.position, text)
        return found | self._a.reading.search(self._a.position, text, besides=found)

    def trials_of(self, ids: set[str]) -> list[list[Trial]]:
        return [[trial for trial in each.suite.trials if trial.case in ids] for each in (self._a, self._b)]

    def shown(self, case: CaseRecord, outcome: str, trials: list[list[Trial]]) -> CasePair:
        a = _column(self._a, self._before.get(case.id), trials[0])
        b = _column(self._b, self._after.get(case.id), trials[1])
        shared = [each for each in a.blocks if each.title in ("Input", "Expected") and each in b.blocks]
        a, b = (
            Column(each.means, [block for block in each.blocks if block not in shared]) for each in (a, b)
        )
        name, moved = case_name(case).text, list(self._moves.get(case.id, ()))
        return CasePair(self._title, case.id, name, outcome, OUTCOMES[outcome], moved, shared, a, b)


def _means(suite: SuiteResult) -> dict[str, dict[str, float]]:
    """Of `Evidence.fair`, which takes several times as long to build."""
    means: dict[str, dict[str, float]] = defaultdict(dict)
    counts: dict[tuple[str, str], int] = {}
    for trial in suite.trials:
        for grade in (
            trial.scores if trial.attempt == 1 or trial.attempt <= suite.rounds_of(trial.case) else ()
        ):
            if grade.grade is None or grade.error:
                continue
            if trial.case not in (own := means[grade.key]):
                own[trial.case] = grade.grade
            else:
                seen = counts[grade.key, trial.case] = counts.get((grade.key, trial.case), 1) + 1
                own[trial.case] += (grade.grade - own[trial.case]) / seen
    return means


def _bounded(before: float, moves: list[float], cases: int) -> Change:
    """With many cases the gate's statistics are too slow for a page. A bound on its interval stands in."""
    difference = sum(moves) / cases
    spread = (sum(move * move for move in moves) / cases - difference**2) / (cases - 1)
    reach = 2 / cases + 2 * math.sqrt(1 / cases**2 + spread)
    interval = max(-1, difference - reach), min(1, difference + reach)
    return Change(cases, cases, before, before + difference, interval, abs(difference) > reach)


def _column(variant: Variant, case: CaseRecord | None, trials: list[Trial]) -> Column:
    if not case:
        return Column({}, [])
    outcome, dump = variant.reading.alone(
        variant.position, case, [each for each in trials if each.case == case.id]
    )
    return Column(outcome.means, blocks_of(dump))

"""Two runs or variants side by side. This informs; a verdict comes from the gate alone."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache

from ai_eval.core.plan import SCORE
from ai_eval.core.results import CaseRecord, Change, SuiteResult, is_below
from ai_eval.gate.evidence import ByCase
from ai_eval.gate.means import describe_change
from ai_eval.gate.statistics import Pair, change_interval, mean
from ai_eval.gate.variants import FALSE_ALARMS
from ai_eval.report.dumps import case_name
from ai_eval.report.rows import Result, change_text
from ai_eval.server.reading import Block, Page, Tallied, blocks_of, on_page, page_of
from ai_eval.server.sides import Contender, Pairs, Variant, contender

_MOST_CASES_TESTED_EXACTLY = 200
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
    lined_up, words = _lined_up(pairs), search.lower().split()
    rows = [
        (pair, case, kind)
        for kind in OUTCOMES
        for pair in lined_up
        for case in pair.cases.get(kind, ())
        if not words or pair.has_words(case, words)
    ]
    counts = Counter(kind for _, _, kind in rows)
    rows = [row for row in rows if row[2] == outcome] if outcome else rows
    return Compared(
        sides=[(contender(a.summary), contender(b.summary)) for a, b in pairs],
        unmatched=unmatched,
        metrics=[metric for pair in lined_up for metric in pair.metrics],
        outcomes=[Tallied(kind, OUTCOMES[kind], count) for kind, count in counts.items()],
        cases=page_of([pair.shown(case, kind) for pair, case, kind in on_page(rows, page)], len(rows), page),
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
        theirs, ours = _grades(a.suite), _grades(b.suite)
        self.metrics = [
            self._metric(key, before.get(key), after.get(key), theirs[key], ours[key])
            for key in {**before, **after}
        ]
        self.cases = self._by_outcome()

    def _metric(self, key: str, a: float | None, b: float | None, theirs: ByCase, ours: ByCase) -> MetricPair:
        """It also notes the cases that moved."""
        pairs = {
            id: (theirs[id], grades)
            for id, grades in ours.items()
            if id in theirs and id not in self._changed
        }
        if not pairs or key not in self._keys:
            why = ": its evaluator differs" if pairs else ""
            return MetricPair(self._title, key, a, b, f"not comparable{why}", 0, 0, 0, 0)
        moves = {id: mean(now) - mean(was) for id, (was, now) in pairs.items() if now != was}
        least = self._b.reading.run.gate.regression_threshold
        for id, move in moves.items():
            if is_below(-abs(move), least):
                self._moves[id][key] = move
        up, down = (sum(is_below(0, sign * move) for move in moves.values()) for sign in (1, -1))
        change = _change(list(pairs.values()), FALSE_ALARMS / 2 / len(self._keys))
        direction = change.beyond_noise * (1 if sum(moves.values()) > 0 else -1)
        everywhere = len(pairs) == len(self._before) == len(self._after)
        told = change_text(change) + ("" if everywhere else f", on {len(pairs):,} shared")
        return MetricPair(self._title, key, a, b, told, direction, up, len(pairs) - up - down, down)

    def _by_outcome(self) -> dict[str, list[CaseRecord]]:
        """Those that moved furthest first. A loss on one metric outweighs gains on others."""
        theirs, ours = (each.reading.trials[each.position] for each in (self._a, self._b))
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
                kind = "same output" if theirs[id][0].output == ours[id][0].output else "other output"
            found[kind].append(case)
        for kind in ("better", "worse"):
            found[kind].sort(key=lambda case: -abs(shifts[case.id]))
        return found

    def has_words(self, case: CaseRecord, words: list[str]) -> bool:
        a, b = self._a, self._b
        return b.reading.has_words(b.position, case, words) or a.reading.has_words(a.position, case, words)

    def shown(self, case: CaseRecord, outcome: str) -> CasePair:
        a, b = _column(self._a, self._before.get(case.id)), _column(self._b, self._after.get(case.id))
        shared = [each for each in a.blocks if each.title in ("Input", "Expected") and each in b.blocks]
        a, b = (
            Column(each.means, [block for block in each.blocks if block not in shared]) for each in (a, b)
        )
        name, moved = case_name(case).text, list(self._moves.get(case.id, ()))
        return CasePair(self._title, case.id, name, outcome, OUTCOMES[outcome], moved, shared, a, b)


def _grades(suite: SuiteResult) -> dict[str, ByCase]:
    """`Evidence.fair`, without the rest of what the gate needs, which takes twice as long again."""
    found: dict[str, ByCase] = defaultdict(dict)
    for trial in suite.trials:
        for grade in trial.scores if trial.attempt <= suite.rounds_of(trial.case) else ():
            if grade.grade is not None and not grade.error:
                found[grade.key].setdefault(trial.case, []).append(grade.grade)
    return found


def _change(pairs: list[Pair], level: float) -> Change:
    """With many cases the exact test is too slow for a page, and the interval says as much."""
    change = Change(len(pairs), len(pairs))
    if len(pairs) <= _MOST_CASES_TESTED_EXACTLY:
        describe_change(change, pairs, 0, 0, level)
        return change
    change.before = mean([sum(was) / len(was) for was, _ in pairs])
    change.after = mean([sum(now) / len(now) for _, now in pairs])
    low, high = change.interval = change_interval(pairs)
    change.beyond_noise = low > 0 or high < 0
    return change


def _column(variant: Variant, case: CaseRecord | None) -> Column:
    if not case:
        return Column({}, [])
    outcome, dump = variant.reading.alone(variant.position, case)
    return Column(outcome.means, blocks_of(dump))

"""Two runs or variants side by side. This informs; a verdict comes from the gate alone."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from ai_eval.core.plan import SCORE
from ai_eval.core.results import CaseRecord, SuiteResult, Trial, is_below
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.statistics import mean
from ai_eval.gate.variants import Contest, contests
from ai_eval.report.cases import SuiteCases
from ai_eval.report.dumps import case_name
from ai_eval.report.rows import Result, change_text
from ai_eval.report.view import view_of
from ai_eval.server.reading import (
    ROOM,
    Block,
    Page,
    Tallied,
    blocks_of,
    has_all,
    on_page,
    page_of,
    searchable,
)
from ai_eval.server.sides import Contender, Variant, contender

OUTCOMES: dict[str, Result] = {
    "error": "error",
    "worse": "fail",
    "better": "pass",
    "other output": "warn",
    "changed": "info",
    "only in A": "info",
    "only in B": "info",
    "same output": "info",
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


def compare(
    pairs: list[tuple[Variant, Variant]], unmatched: list[str], page: int, outcome: str, search: str
) -> Compared:
    lined_up = [_Pair(*pair) for pair in pairs]
    words = search.lower().split()
    by_outcome: dict[str, list[tuple[_Pair, CaseRecord]]] = defaultdict(list)
    for pair in lined_up:
        for case, found in pair.outcomes():
            if not words or has_all(pair.text_of(case), words):
                by_outcome[found].append((pair, case))
    chosen = [(*each, kind) for kind in OUTCOMES if outcome in ("", kind) for each in by_outcome[kind]]
    return Compared(
        sides=[(contender(a.summary), contender(b.summary)) for a, b in pairs],
        unmatched=unmatched,
        metrics=[row for pair in lined_up for row in pair.metrics()],
        outcomes=[
            Tallied(kind, result, len(by_outcome[kind]))
            for kind, result in OUTCOMES.items()
            if by_outcome[kind]
        ],
        cases=page_of(
            [pair.shown(case, kind) for pair, case, kind in on_page(chosen, page)], len(chosen), page
        ),
    )


def is_same_case(one: CaseRecord, other: CaseRecord) -> bool:
    return one.input_digest == other.input_digest and one.expected_digest == other.expected_digest


class _Pair:
    def __init__(self, a: Variant, b: Variant) -> None:
        self._variants = a, b
        self._title = b.suite.title if a.suite.identity == b.suite.identity else b.suite.name
        self._cases = [{case.id: case for case in each.suite.cases} for each in (a, b)]
        self._evidence = [Evidence(each.suite) for each in (a, b)]
        graded_by = {(metric.key, metric.evaluator_digest) for metric in a.suite.metrics}
        self._keys = [each.key for each in b.suite.metrics if (each.key, each.evaluator_digest) in graded_by]

    @cached_property
    def _changed(self) -> set[str]:
        """As in the gate, a case that asks something else is not compared."""
        before, scored = self._cases[0], SCORE in self._keys
        return {
            id
            for id, case in self._cases[1].items()
            if (was := before.get(id))
            and not (is_same_case(was, case) and (not scored or was.scoring_digest == case.scoring_digest))
        }

    def metrics(self) -> Iterator[MetricPair]:
        a, b = (each.suite for each in self._variants)
        comparable = replace(
            b,
            metrics=[metric for metric in b.metrics if metric.key in self._keys],
            trials=[trial for trial in b.trials if trial.case not in self._changed],
        )
        found = contests([a, comparable])
        before, after = ({metric.key: metric.mean for metric in each.metrics} for each in (a, b))
        for key in {**before, **after}:
            yield self._metric(key, before.get(key), after.get(key), found.get((b.variant, key)))

    def _metric(self, key: str, a: float | None, b: float | None, contest: Contest | None) -> MetricPair:
        if not contest:
            why = "" if key in self._keys or a is None or b is None else ": its evaluator differs"
            return MetricPair(self._title, key, a, b, f"not comparable{why}", 0, 0, 0, 0)
        change = contest.change
        direction = change.beyond_noise * (1 if (change.after or 0) > (change.before or 0) else -1)
        everywhere = change.compared == len(self._cases[0]) == len(self._cases[1])
        told = change_text(change) + ("" if everywhere else f", on {change.compared:,} shared")
        return MetricPair(self._title, key, a, b, told, direction, contest.wins, contest.ties, contest.losses)

    @cached_property
    def _moves(self) -> dict[str, dict[str, float]]:
        """By case and metric."""
        (a, b), least = self._evidence, -self._variants[1].run.gate.regression_threshold
        moves: dict[str, dict[str, float]] = defaultdict(dict)
        for key in self._keys:
            theirs = a.fair[key]
            for id, grades in b.fair[key].items():
                if (old := theirs.get(id, grades)) != grades and is_below(
                    least, abs(move := mean(grades) - mean(old))
                ):
                    moves[id][key] = move
        return {id: each for id, each in moves.items() if id not in self._changed}

    def outcomes(self) -> Iterator[tuple[CaseRecord, str]]:
        """Those that moved furthest first. A loss on one metric outweighs gains on others."""
        (before, after), (a, b) = self._cases, self._evidence
        shifts = {id: min(each.values()) for id, each in self._moves.items()}
        cases = {**before, **after}
        erring = {trial.case for each in self._variants for trial in each.suite.trials if trial.error}
        for id in {**dict.fromkeys(sorted(shifts, key=lambda id: -abs(shifts[id]))), **cases}:
            case = cases[id]
            if id not in a.trials or id not in b.trials:
                if id in a.trials or id in b.trials:
                    yield case, "only in A" if id in a.trials else "only in B"
            elif id in erring or id in self._changed:
                yield case, "error" if id in erring else "changed"
            elif shift := shifts.get(id):
                yield case, "better" if shift > 0 else "worse"
            else:
                is_same = a.trials[id][0].output == b.trials[id][0].output
                yield case, "same output" if is_same else "other output"

    def text_of(self, case: CaseRecord) -> str:
        return searchable(case, [trial for each in self._evidence for trial in each.trials.get(case.id, ())])

    def shown(self, case: CaseRecord, outcome: str) -> CasePair:
        a, b = (
            _column(variant, cases.get(case.id), evidence.trials.get(case.id, []))
            for variant, cases, evidence in zip(self._variants, self._cases, self._evidence, strict=True)
        )
        shared = [each for each in a.blocks if each.title in ("Input", "Expected") and each in b.blocks]
        a, b = (
            Column(each.means, [block for block in each.blocks if block not in shared]) for each in (a, b)
        )
        name, moved = case_name(case).text, list(self._moves.get(case.id, ()))
        return CasePair(self._title, case.id, name, outcome, OUTCOMES[outcome], moved, shared, a, b)


def _column(variant: Variant, case: CaseRecord | None, trials: list[Trial]) -> Column:
    """The case's dump, drawn from a run that holds it alone and has no baseline."""
    if not case or not trials:
        return Column({}, [])
    suite: SuiteResult = replace(
        variant.suite, cases=[case], trials=trials, findings=[], regressed=[], preferences=[], comparison=None
    )
    run = replace(variant.run, suites=[suite], edits=[], report=replace(variant.run.report, dumps=False))
    cases = SuiteCases(run, suite, view_of(run), ROOM)
    (outcome,) = cases.outcomes()
    return Column(outcome.means, blocks_of(cases.dump(outcome)))

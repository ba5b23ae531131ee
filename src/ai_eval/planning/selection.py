"""Narrows a plan to the cases that were asked for."""

from dataclasses import replace

from ai_eval.core.run import Selection
from ai_eval.trial.plan import PlannedCase, PlannedSuite
from ai_eval.util.errors import EvalError, Problem, choose_from
from ai_eval.util.values import digest


def select_cases(suites: list[PlannedSuite], selection: Selection) -> list[PlannedSuite]:
    """By `--case` and `--tag`. A suite with none of those cases is left out."""
    if not selection.cases and not selection.tags:
        return suites
    ids = {case.record.id: None for suite in suites for case in suite.cases}
    tags = {tag: None for suite in suites for case in suite.cases for tag in case.case.tags}
    problems = [
        Problem(f"no case has the {what} '{name}'", fix=choose_from(name, known))
        for what, asked, known in (("id", selection.cases, ids), ("tag", selection.tags, tags))
        for name in asked
        if name not in known
    ]

    def is_chosen(case: PlannedCase) -> bool:
        by_id = not selection.cases or case.record.id in selection.cases
        return by_id and (not selection.tags or not set(selection.tags).isdisjoint(case.case.tags))

    narrowed = [replace(suite, cases=list(filter(is_chosen, suite.cases))) for suite in suites]
    chosen = [suite for suite in narrowed if suite.cases]
    if problems:
        raise EvalError(*problems)
    if not chosen:
        raise EvalError("no case has both one of those ids and one of those tags")
    return chosen


def shard_of(suites: list[PlannedSuite], shard: int, shards: int) -> list[PlannedSuite]:
    """Deals cases out in the order of their ids, so shards differ by one case at most, in any file order."""
    dealt = 0
    own: dict[PlannedSuite, set[str]] = {}
    for suite in sorted(suites, key=lambda each: (each.name, each.variant or "")):
        ids = sorted(case.record.id for case in suite.cases)
        own[suite] = set(ids[(shard - 1 - dealt) % shards :: shards])
        dealt += len(ids)
    return [
        replace(suite, cases=[case for case in suite.cases if case.record.id in own[suite]])
        for suite in suites
    ]


def plan_digest(suites: list[PlannedSuite]) -> str:
    """What must be the same for trials of two invocations to belong to one run."""
    return digest(
        [
            [
                [suite.name, suite.variant, suite.subject_digest, suite.module_digest],
                [[each.key, each.evaluator_digest] for each in suite.metrics],
                "".join(sorted(_case_key(case) for case in suite.cases)),
            ]
            for suite in suites
        ]
    )


def _case_key(case: PlannedCase) -> str:
    record = case.record
    return f"{record.id}\0{record.input_digest}{record.expected_digest}{record.scoring_digest}"

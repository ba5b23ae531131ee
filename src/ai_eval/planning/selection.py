"""Narrows a plan to the cases that were asked for, or to one shard of them."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from ai_eval.core.run import CaseOfSuite, Selection
from ai_eval.trial.plan import PlannedCase, PlannedSuite
from ai_eval.util.errors import EvalError, Problem, choose_from
from ai_eval.util.values import digest


def select_cases(suites: list[PlannedSuite], selection: Selection) -> list[PlannedSuite]:
    """Keeps the cases that `--case`, `--tag` or `--failed` choose. A suite with none of them is left out."""
    if selection.failed:
        return _select_failed(suites, set(selection.failed))
    if not selection.cases and not selection.tags:
        return suites
    known_ids = dict.fromkeys(case.record.id for suite in suites for case in suite.cases)
    known_tags = dict.fromkeys(tag for suite in suites for case in suite.cases for tag in case.case.tags)
    problems = _unknown("id", selection.cases, known_ids) + _unknown("tag", selection.tags, known_tags)
    if problems:
        raise EvalError(*problems)

    def is_chosen(case: PlannedCase) -> bool:
        matches_id = not selection.cases or case.record.id in selection.cases
        matches_tag = not selection.tags or any(tag in selection.tags for tag in case.case.tags)
        return matches_id and matches_tag

    narrowed = [replace(suite, cases=list(filter(is_chosen, suite.cases))) for suite in suites]
    chosen = [suite for suite in narrowed if suite.cases]
    if not chosen:
        raise EvalError("no case has both one of those ids and one of those tags")
    return chosen


def _select_failed(suites: list[PlannedSuite], failed: set[CaseOfSuite]) -> list[PlannedSuite]:
    """Keeps the cases that failed, each in its own suite alone. One that was removed since is passed over."""
    chosen = []
    for suite in suites:
        if cases := [case for case in suite.cases if (suite.name, suite.variant, case.record.id) in failed]:
            chosen.append(replace(suite, cases=cases))
    if not chosen:
        raise EvalError(Problem("the cases that failed are no longer there", fix="Run without --failed."))
    return chosen


def _unknown(what: str, names: Iterable[str], known: Collection[str]) -> list[Problem]:
    """Returns a problem for each of the names that no case has. `what` is "id" or "tag"."""
    return [
        Problem(f"no case has the {what} '{name}'", fix=choose_from(name, known))
        for name in names
        if name not in known
    ]


def shard_of(suites: list[PlannedSuite], shard: int, shards: int) -> list[PlannedSuite]:
    """Returns the suites with only the cases of shard number `shard`, counted from 1.

    Cases go to the shards in turn, in the order of their ids. So the shards' sizes differ by one at most,
    and the order of the cases in their files does not matter.
    """
    cases_before = 0
    ids_in_shard: dict[PlannedSuite, set[str]] = {}
    for suite in sorted(suites, key=lambda suite: (suite.name, suite.variant or "")):
        ids = sorted(case.record.id for case in suite.cases)
        first = (shard - 1 - cases_before) % shards
        ids_in_shard[suite] = set(ids[first::shards])
        cases_before += len(ids)
    return [
        replace(suite, cases=[case for case in suite.cases if case.record.id in ids_in_shard[suite]])
        for suite in suites
    ]


def plan_digest(suites: list[PlannedSuite]) -> str:
    """Returns a digest that must be equal for the trials of two invocations to belong to one run."""
    return digest(
        [
            [
                [suite.name, suite.variant, suite.subject_digest, suite.module_digest],
                *([suite.user.digest] if suite.user else []),
                [[metric.key, metric.evaluator_digest] for metric in suite.metrics],
                "".join(sorted(_case_key(case) for case in suite.cases)),
            ]
            for suite in suites
        ]
    )


def _case_key(case: PlannedCase) -> str:
    record = case.record
    return f"{record.id}\0{record.input_digest}{record.expected_digest}{record.scoring_digest}"

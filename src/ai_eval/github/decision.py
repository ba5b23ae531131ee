"""What GitHub contributes to a run before it starts: a baseline, an excuse, and sentences about both."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ai_eval.core.run import Run
from ai_eval.github.acceptance import read_acceptance
from ai_eval.github.baseline import BaselineQuery, Lookup, find_baseline, on_branches
from ai_eval.github.context import Context
from ai_eval.github.repository import Repository
from ai_eval.util.errors import EvalError, Problem


@dataclass(frozen=True)
class BaselineDecision:
    baseline: Run | None
    excuse: Literal["accepted", "baseline"] | None
    notes: tuple[str, ...]


def decide_baseline(
    context: Context,
    repository: Repository,
    wanted: BaselineQuery,
    *,
    given: Run | None,
    required: bool,
    log: Callable[[str], None],
) -> BaselineDecision:
    """`given` takes the place of a lookup; with `required`, having no baseline is an error."""
    if context.records_baseline and on_branches(context.branch, wanted.branches):
        previous = Lookup(given) if given else _previous_baseline(context, repository, wanted, log)
        return BaselineDecision(previous.run, "baseline", tuple(previous.notes))
    found = Lookup(given) if given else find_baseline(context, repository, wanted, log)
    if found.run is None:
        fix = f"A run of this workflow on `{context.target_branch or wanted.branches[0]}` records one."
        if required:
            raise EvalError(
                Problem(f"{found.absence}, and one is required", fix=" ".join([*found.notes, fix]))
            )
        return BaselineDecision(None, None, (f"{found.absence}. {fix}", *found.notes))
    acceptance = read_acceptance(context, repository, found.commits_since)
    notes = (*found.notes, *filter(None, [acceptance.note]))
    return BaselineDecision(found.run, "accepted" if acceptance.accepted else None, notes)


def _previous_baseline(
    context: Context, repository: Repository, wanted: BaselineQuery, log: Callable[[str], None]
) -> Lookup:
    # The comparison decides nothing here, and this run is how a bad baseline gets replaced.
    try:
        return find_baseline(context, repository, wanted, log)
    except EvalError as error:
        return Lookup(notes=[f"This run is not compared with the previous one. {error.problems[0].message}."])

"""Decides, before a run starts, which baseline it is compared with and whether a drop is excused."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ai_eval.core.run import Run
from ai_eval.github.acceptance import read_acceptance
from ai_eval.github.baseline import BaselineLookup, BaselineQuery, find_baseline
from ai_eval.github.candidates import branch_matches
from ai_eval.github.context import JobContext
from ai_eval.github.repository import Repository
from ai_eval.util.errors import EvalError, Problem


@dataclass(frozen=True)
class BaselineDecision:
    """The baseline that a job compares with, and how it treats a drop against that baseline."""

    baseline: Run | None
    """The run to compare with, or None if there is none."""
    excuse: Literal["accepted", "baseline"] | None
    """Why a drop does not fail the job: a label accepts it, or this run is the next baseline."""
    notes: tuple[str, ...]
    """Sentences about the baseline and the label, for the report."""


def decide_baseline(
    context: JobContext,
    repository: Repository,
    query: BaselineQuery,
    *,
    given: Run | None,
    required: bool,
    log: Callable[[str], None],
) -> BaselineDecision:
    """Looks up the job's baseline and whether a label on the pull request accepts a drop in scores.

    A `given` baseline is used without a lookup. With `required`, a missing baseline raises `EvalError`.
    """
    if context.records_baseline and branch_matches(context.branch, query.branches):
        previous = BaselineLookup(given) if given else previous_baseline(context, repository, query, log)
        return BaselineDecision(previous.run, excuse="baseline", notes=tuple(previous.notes))
    lookup = BaselineLookup(given) if given else find_baseline(context, repository, query, log)
    if lookup.run is None:
        branch = context.target_branch or query.branches[0]
        fix = f"A run of this workflow on `{branch}` records one."
        if required:
            message = f"{lookup.why_missing}, and one is required"
            raise EvalError(Problem(message, fix=" ".join([*lookup.notes, fix])))
        return BaselineDecision(None, excuse=None, notes=(f"{lookup.why_missing}. {fix}", *lookup.notes))
    acceptance = read_acceptance(context, repository, lookup.commits_since)
    notes = list(lookup.notes)
    if acceptance.note:
        notes.append(acceptance.note)
    return BaselineDecision(
        lookup.run, excuse="accepted" if acceptance.accepted else None, notes=tuple(notes)
    )


def previous_baseline(
    context: JobContext, repository: Repository, query: BaselineQuery, log: Callable[[str], None]
) -> BaselineLookup:
    """Looks up the baseline that this run will replace. A failed lookup becomes a note.

    The run must go ahead in any case, because it is the way to replace a baseline that can't be read.
    """
    try:
        return find_baseline(context, repository, query, log)
    except EvalError as error:
        return BaselineLookup(
            notes=[f"This run is not compared with the previous one. {error.problems[0].message}."]
        )

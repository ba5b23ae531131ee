"""Tells the reader when an app's own cache kept the gate from getting a second answer."""

from collections.abc import Iterator

from ai_eval.core.results import SuiteResult
from ai_eval.gate.freshness import remembered_trials
from ai_eval.report.words import Sentence, say
from ai_eval.util.values import pluralize


def cache_warnings(suite: SuiteResult) -> Iterator[Sentence]:
    """Yields a warning if some of the suite's trials were answered from the app's memory."""
    if remembered := remembered_trials(suite):
        trials = pluralize(len(remembered), "later trial")
        yield say(
            f"In {{}}, {trials} made no model call where the case's first trial made one, so the app seems "
            "to cache its answers. A repeated answer confirms nothing, so a case that really broke may stay "
            "unconfirmed. Turn the cache off in evals, or skip it when {} is above 1.",
            suite.title,
            "trial.attempt",
        )

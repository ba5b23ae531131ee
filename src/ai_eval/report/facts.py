"""The line of facts under the headline: the size, time and cost of a run."""

from collections.abc import Iterator

from msgspec.structs import replace

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Trial, Usage
from ai_eval.report.unseen import saw_every_call
from ai_eval.report.words import (
    compact,
    dollars,
    duration,
)
from ai_eval.util.values import pluralize


def facts(run: Run) -> list[str]:
    """Returns the size, time and cost of a run, as in "74 cases", "41 s" and "$0.03"."""
    trials = [trial for suite in run.suites for trial in (*suite.trials, *suite.preferences)]
    found = [f"a regrade of {run.source}"] if run.source else []
    found += _size_facts(run)
    found.append(duration(run.seconds))
    spent = sum((trial.spent for trial in trials if trial.usage or trial.used.calls), Usage())
    found += _spending(spent)
    if spent.calls and spent.cost is None:
        found.append("cost unknown")
    if free_calls := sum(trial.used.calls - trial.paid.calls for trial in trials if trial.paid):
        if not spent.calls and saw_every_call(run):
            found.append("no model call")
        found.append(f"{pluralize(free_calls, 'call')} {'replayed' if run.answers == 'replay' else 'reused'}")
    if run.regrading:
        found.append(f"the baseline regraded ({', '.join(_spending(run.regrading))})")
    found += _base_facts(run)
    if retries := sum(trial.retries for trial in trials):
        found.append(pluralize(retries, "retry", "retries"))
    return found


def _base_facts(run: Run) -> Iterator[str]:
    """Yields what was spent on the base commit's code."""
    if run.measuring_baseline and run.measuring_baseline.calls:
        yield f"the baseline measured ({', '.join(_spending(run.measuring_baseline))})"
    if trials := [trial for suite in run.suites if suite.on_base for trial in suite.on_base.trials]:
        yield _with_price(f"{pluralize(len(trials), 'trial')} to check for drift", trials)


def _size_facts(run: Run) -> Iterator[str]:
    """Yields the number of cases, of trials if those are more, and of rechecks with their price."""
    rechecks = [trial for suite in run.suites for trial in _rechecks(suite)]
    cases = sum(len(suite.cases) for suite in run.suites)
    planned_trials = sum(len(suite.trials) for suite in run.suites) - len(rechecks)
    yield pluralize(cases, "case")
    if planned_trials > cases:
        yield pluralize(planned_trials, "trial")
    if rechecks:
        yield _with_price(pluralize(len(rechecks), "recheck"), rechecks)


def _rechecks(suite: SuiteResult) -> list[Trial]:
    """Returns the trials that the gate asked for, beyond those that were planned from the start."""
    planned = replace(suite, rounds=suite.repeats).planned_attempts()
    return [trial for trial in suite.trials if trial.attempt > planned[trial.case]]


def _with_price(text: str, trials: list[Trial]) -> str:
    """Adds what the trials spent, if anything, in brackets."""
    price = ", ".join(_spending(sum((trial.spent for trial in trials), Usage())))
    return f"{text} ({price})" if price else text


def _spending(usage: Usage) -> Iterator[str]:
    if usage.calls:
        yield pluralize(usage.calls, "model call")
    if usage.tokens:
        yield f"{compact(usage.tokens)} tokens"
    if usage.cost is not None:
        yield dollars(usage.cost)

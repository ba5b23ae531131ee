"""The remarks of a report: warnings that bear on the verdict, and asides on what the comparison can see."""

from collections.abc import Iterator

from ai_eval.core.results import SuiteResult
from ai_eval.core.rules import settings_with
from ai_eval.core.run import Run
from ai_eval.gate.freshness import remembered_trials
from ai_eval.report.caching import cache_warnings
from ai_eval.report.controls import control_remarks
from ai_eval.report.decay import decay_notes
from ai_eval.report.dumps import case_name
from ai_eval.report.expenses import expense_remarks, idle_cost_limit
from ai_eval.report.paths import peak_remarks
from ai_eval.report.reuse import age_of_replies, reuse_warnings, reused_hosts
from ai_eval.report.slices import slice_warnings
from ai_eval.report.unseen import escape_warnings
from ai_eval.report.words import (
    Name,
    Sentence,
    first_names,
    from_prose,
    joined,
    say,
)
from ai_eval.util.values import pluralize


def warnings(run: Run, baseline: Name) -> Iterator[Sentence]:
    """Yields what a reader must know to judge the verdict."""
    if run.baseline and not run.rechecked and any(suite.regressed for suite in run.suites):
        yield say("Nothing was rechecked, so the cases that regressed are unconfirmed: some may be noise.")
    for suite in run.suites:
        yield from control_remarks(suite) if run.controls else peak_remarks(suite, case_name)
        yield from _comparison_warnings(suite, baseline)
        yield from cache_warnings(suite)
    if run.answers in ("record", "replay"):
        yield from _unseen_calls(run)
    yield from slice_warnings(run, baseline)
    yield from expense_remarks(run, baseline)
    yield from decay_notes(run)
    yield from escape_warnings(run)
    yield from reuse_warnings(run)
    if run.private:
        yield say("Case text and model replies are left out.")


def _comparison_warnings(suite: SuiteResult, baseline: Name) -> Iterator[Sentence]:
    comparison = suite.comparison
    if comparison and comparison.regraded:
        template = "The outputs of {} were graded anew by today's {} in {}, to compare like with like."
        yield say(template, baseline, first_names(comparison.regraded), suite.title)
    if comparison and comparison.not_regraded:
        template = "Some outputs of {} in {} could not be graded anew, and are not compared: {}."
        yield say(template, baseline, suite.title, from_prose(comparison.not_regraded))
    if comparison and comparison.served_before:
        models_now = first_names(sorted({model for trial in suite.trials for model in trial.served}))
        models_before = first_names(comparison.served_before)
        yield say("{} was answered by {}; on {} it was {}.", suite.title, models_now, baseline, models_before)
    for metric in suite.metrics:
        if suite.gate and metric.gate and metric.under and metric.change and metric.change.under_before:
            template = "{} in {} is under its threshold on {} too. Fix it, or lower the threshold."
            yield say(template, metric.key, suite.title, baseline)


def _unseen_calls(run: Run) -> Iterator[Sentence]:
    """Yields a remark if some suite's subject answered without any model call that we could see."""

    def is_unseen(suite: SuiteResult) -> bool:
        answered = [trial for trial in suite.trials if trial.answered and trial.exit_status is None]
        seen = (trial.served or not all(reply.judge for reply in trial.replies) for trial in answered)
        return bool(answered) and not any(seen) and not any(trial.unseen for trial in answered)

    if unseen := [suite.title for suite in run.suites if is_unseen(suite)]:
        verb = {"record": "recorded", "replay": "replayed"}.get(run.answers, "reused")
        template = (
            f"No model call of {{}} was seen, so none was {verb}. Wrap a local or gRPC client with {{}}."
        )
        yield say(template, first_names(unseen, limit=10), "ai_eval.replay.recorded")


def asides(run: Run) -> Iterator[Sentence]:
    """Yields remarks on what this comparison can and can't see."""
    yield from reused_hosts(run)
    yield from age_of_replies(run)
    yield from idle_cost_limit(run)
    if run.answers == "reuse":
        yield from _unseen_calls(run)
    compared = [
        suite for suite in run.suites if suite.gate and suite.comparison and suite.comparison.compared
    ]
    fewest_rounds = min(
        (suite.comparison.baseline_rounds for suite in compared if suite.comparison), default=5
    )
    if fewest_rounds < 5 and run.rechecked:
        yield say(
            f"The baseline has {pluralize(fewest_rounds, 'trial')} a case, so a flaky case can look broken. "
            "Record it with {} for a firmer one.",
            "--repeats 5",
        )
    if limits := list(_smallest_visible_drops(compared)):
        these = "This suite is" if len(limits) == 1 else "These suites are"
        allowed = min(settings_with(run.gate, suite.rules).mean_drop for suite in compared)
        drop = f"a drop of {allowed * 100:.3g} points spread over all cases"
        template = f"{these} too small to see {drop}: {{}}."
        if not any(map(remembered_trials, compared)):  # An app's cache can keep a break unconfirmed.
            template += " A case that breaks outright is seen at any size."
        yield say(template, joined(limits[:20], "; "))


def _smallest_visible_drops(suites: list[SuiteResult]) -> Iterator[Sentence]:
    """Yields the drop that a suite can see, for each that is too small to see `mean_drop`."""
    for suite in suites:
        drops = [metric.change.visible_drop or 0 for metric in suite.metrics if metric.gate and metric.change]
        if drop := max(drops, default=0):
            size = "none" if drop >= 1 else f"about {drop * 100:.0f} points"
            yield say(f"{{}} can see {size}", suite.title)

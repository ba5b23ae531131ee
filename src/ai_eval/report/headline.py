"""The first line of a report, which gives the verdict and its cause."""

from collections.abc import Iterator

from ai_eval.core.findings import Metric, is_below
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.gate.blame import critical_breaks
from ai_eval.gate.causes import EXPENSES, Cause, causes
from ai_eval.gate.failed_cases import failed_cases
from ai_eval.report.classes import abandoned_classes
from ai_eval.report.controls import mistakes
from ai_eval.report.drift import drift_phrases
from ai_eval.report.dumps import case_name
from ai_eval.report.expenses import describe_expense, expense_caveats
from ai_eval.report.slices import describe_worst_slice, stands_out
from ai_eval.report.words import Sentence, bar, from_prose, from_to, joined, name, percent, say
from ai_eval.util.values import pluralize

_MAX_CAUSES = 2
_WHY_NOT_COMPARED = {
    "gone": "gone",
    "changed": "changed",
    "skipped": "no longer scored",
    "errored": "errored",
    "errored_before": "errored on the baseline",
    "graded_differently": "graded in another way",
}
"""The words for each field of `Comparison` that lists cases which could not be compared."""


def headline(run: Run) -> Sentence:
    """Returns why the run is red, or that it passed and what there is to know about that."""
    if run.verdict is None:
        number, total = run.selection.shard or (1, 1)
        return say(f"shard {number} of {total} is done; the joined run gives the verdict")
    found = causes(run)
    if run.verdict != "pass":
        deciding = [cause for cause in found if not cause.excused]
        phrases = [_describe_causes(run, deciding) or say(run.verdict), *abandoned_classes(run)]
        if run.verdict == "fail" and not _tells_of_lost_comparison(deciding):
            phrases += _uncompared_cases(run)
        return joined(phrases + drift_phrases(run), "; ")
    caveats = list(_caveats(run, excused=found))
    return say("passed, but {}", joined(caveats, "; ")) if caveats else say("passed")


def _describe_causes(run: Run, found: list[Cause]) -> Sentence:
    phrases = []
    if found and found[0].kind in ("unfinished", "errors", "mostly_errors"):
        # Errors count as zeros and drag means down, which is no second cause. A fall leaves errors out.
        phrases.append(_describe_cause(run, found[0]))
        found = [cause for cause in found if cause.kind in ("critical", "fell")]
    leading = _leading_causes(found)
    phrases += [_describe_cause(run, cause) for cause in leading[:_MAX_CAUSES]]
    told = {_source(cause) for cause in leading[:_MAX_CAUSES]}
    if more := len({_source(cause) for cause in leading} - told):
        phrases.append(say(f"and {pluralize(more, 'more suite')}"))
    return joined(phrases, "; ")


def _source(cause: Cause) -> object:
    return cause.suite.identity if cause.suite else cause.name


def _leading_causes(found: list[Cause]) -> list[Cause]:
    """Returns each suite's worst cause, and beside it a critical case, an expense or a slice that stands out.

    After any that are unscored or critical, the suites that fell furthest come first.
    """
    first_of_suite: dict[object, Cause] = {}
    for cause in found:
        is_apart = cause.kind in ("critical", *EXPENSES) or (
            cause.kind == "slice" and cause.suite and stands_out(cause.suite)
        )
        first_of_suite.setdefault((_source(cause), cause.kind if is_apart else None), cause)

    def order(cause: Cause) -> tuple[bool, bool, float]:
        metric = _furthest_fallen(cause.suite) if cause.suite and cause.kind in ("broke", "fell") else None
        return cause.kind != "unscored", cause.kind != "critical", -_drop(metric) if metric else 0

    return sorted(first_of_suite.values(), key=order)


def _tells_of_lost_comparison(found: list[Cause]) -> bool:
    return any(cause.kind == "lost" for cause in _leading_causes(found)[:_MAX_CAUSES])


def _drop(metric: Metric) -> float:
    return metric.change.drop if metric.change else 0


def _has_fallen(metric: Metric) -> bool:
    return metric.gate and metric.regressed


def _furthest_fallen(suite: SuiteResult) -> Metric | None:
    """Returns the gating metric with the largest drop. One that fell beyond noise goes before the rest."""
    dropped = [metric for metric in suite.metrics if metric.gate and is_below(0, _drop(metric))]
    return max(dropped, key=lambda metric: (_has_fallen(metric), _drop(metric)), default=None)


def _describe_fall(suite: SuiteResult, metric: Metric) -> Sentence:
    assert metric.change
    sentence = say(f"{{}} fell {from_to(metric.change)}", metric.key)
    if others := sum(_has_fallen(other) for other in suite.metrics if other is not metric):
        sentence.append(f" (with {pluralize(others, 'more metric')})")
    return sentence


def _uncompared_cases(run: Run) -> list[Sentence]:
    """Returns a phrase that counts the cases which left the comparison, or none if no case did."""
    reasons: dict[tuple[str, str], str] = {}
    for suite in run.suites:
        if not suite.gate or not suite.comparison:
            continue
        counted_as_worse = {finding.case for finding in suite.findings if finding.ungraded}
        for field, reason in _WHY_NOT_COMPARED.items():
            for case_id in set(getattr(suite.comparison, field)) - counted_as_worse:
                reasons.setdefault((suite.title, case_id), reason)
    if not reasons:
        return []
    why = ", ".join(dict.fromkeys(reasons.values()))
    return [say(f"{pluralize(len(reasons), 'case')} could not be compared ({why})")]


def _describe_cause(run: Run, cause: Cause) -> Sentence:
    if cause.kind == "unfinished":
        return _describe_unfinished(run)
    if cause.kind in ("errors", "mostly_errors"):
        return _describe_errors(run)
    if not cause.suite:
        if any(suite.title == cause.name for suite in run.suites):
            return say("most cases of {} are gone", cause.name)
        return say("the suite {} is gone", cause.name) if cause.kind == "gone" else say("nothing was scored")
    if cause.kind == "critical":
        return _describe_critical(run, cause.suite)
    if cause.kind == "slice":
        return describe_worst_slice(run, cause.suite)
    for expense in cause.suite.expenses:
        if expense.kind == cause.kind:
            return describe_expense(cause.suite, expense)
    if cause.metric:
        return _describe_metric(run, cause, cause.suite, cause.metric)
    if cause.kind == "gone":
        return say("the metric {} is gone from {}", cause.name, cause.suite.title)
    return _describe_broken_suite(run, cause.suite)


def _describe_critical(run: Run, suite: SuiteResult) -> Sentence:
    breaks = critical_breaks(run, suite)
    verb = "broke in {}" if run.rechecked else "regressed in {} (unconfirmed)"
    if not breaks:
        return say(f"a critical case {verb}", suite.title)
    first = next(case for case in suite.cases if case.id == breaks[0].case)
    others = f" and {len(breaks) - 1:,} more" if len(breaks) > 1 else ""
    return say(f"the critical case {{}}{others} {verb}", name(case_name(first).text), suite.title)


def _describe_unfinished(run: Run) -> Sentence:
    trials = pluralize(sum(len(suite.trials) for suite in run.suites), "trial")
    if run.stopped:
        return say(f"stopped after {trials}: {{}}", from_prose(run.stopped))
    return say(f"interrupted after {trials}")


def _describe_errors(run: Run) -> Sentence:
    with_errors = [suite for suite in run.suites if suite.gate and any(trial.error for trial in suite.trials)]
    if run.mostly_errors:
        return say("most trials errored, in {}", _name_or_count(with_errors))
    return say(f"{pluralize(run.errors, 'trial')} errored in {{}}", _name_or_count(with_errors))


def _describe_broken_suite(run: Run, suite: SuiteResult) -> Sentence:
    sentence = _count_broken_cases(run, [suite])
    metric = _furthest_fallen(suite)
    # Confirming stops once the verdict is settled, so the count of broken cases alone could understate.
    if metric and (_has_fallen(metric) or _count_unconfirmed([suite])):
        return say("{}: {}", _describe_fall(suite, metric), sentence)
    return sentence


def _count_unconfirmed(suites: list[SuiteResult]) -> int:
    """Counts the cases that look worse, besides those that count as regressed."""
    count = 0
    for suite in suites:
        unconfirmed = {finding.case for finding in suite.findings if finding.status == "unconfirmed"}
        count += len(unconfirmed.difference(suite.regressed))
    return count


def _describe_metric(run: Run, cause: Cause, suite: SuiteResult, metric: Metric) -> Sentence:
    change = metric.change
    if cause.kind == "under" and run.controls and (wrong := mistakes(suite, metric.key)):
        return say(f"{{}} {wrong} in {{}}", metric.key, suite.name)
    if cause.kind == "under":
        mean = percent(metric.mean or 0, unlike=metric.threshold)
        return say(f"{{}} in {{}} is {mean}, and needs {bar(metric.threshold)}", metric.key, suite.title)
    if cause.kind == "fell":
        return say("{} in {}", _describe_fall(suite, _furthest_fallen(suite) or metric), suite.title)
    if cause.kind == "lost" and change:
        share = f"{change.compared:,} of {pluralize(change.baseline_cases, 'case')}"
        template = f"the comparison is lost for {{}} in {{}} ({share} can be compared)"
        return say(template, metric.key, suite.title)
    return say("{} scored no case in {}", metric.key, suite.title)


def _name_or_count(suites: list[SuiteResult]) -> Sentence:
    """Returns the title of a single suite, or the number of several."""
    return say("{}", suites[0].title) if len(suites) == 1 else say(pluralize(len(suites), "suite"))


def _count_broken_cases(run: Run, suites: list[SuiteResult]) -> Sentence:
    broken = sum(len(suite.regressed) for suite in suites)
    others = _count_unconfirmed(suites)
    verb = "broke" if run.rechecked else "regressed"
    details = [] if run.rechecked else ["unconfirmed"]
    if others and run.rechecked:
        # Confirming stops once a suite is red, so the other cases may be just as broken.
        verb = "got worse"
        is_decided = any(suite.comparison and suite.comparison.too_many_broke for suite in suites)
        details = [f"{broken:,} confirmed" + (", enough to decide" if is_decided else "")]
    for why in ("skipped", "errored"):
        ungraded = {
            (suite.title, finding.case)
            for suite in suites
            for finding in suite.findings
            if finding.ungraded == why
        }
        if ungraded:
            details.append(f"{len(ungraded):,} newly {why}")
    sentence = say(f"{pluralize(broken + others, 'case')} {verb} in {{}}", _name_or_count(suites))
    return [*sentence, f" ({'; '.join(details)})"] if details else sentence


def _count_errors_to_tell(suite: SuiteResult) -> int:
    """Counts the errored trials, but for the old errors of cases that are told as not compared."""
    comparison = suite.comparison
    told = set(comparison.old_errors) & set(comparison.errored_before) if comparison and suite.gate else ()
    return sum(trial.error is not None and trial.case not in told for trial in suite.trials)


def _describe_rerun(run: Run) -> Sentence:
    """Says that a pass of `--failed` is no pass of the whole, and how many of its cases are not mended."""
    cases = pluralize(sum(len(suite.cases) for suite in run.suites), "case")
    sentence = say(f"only the {cases} that had failed ran")
    if not run.baseline:
        sentence.append(", by thresholds alone")
    if still_failing := sum(len(failed_cases(suite)) for suite in run.suites):
        sentence.append(f", and {pluralize(still_failing, 'still fails', 'still fail')}")
    return sentence


def _caveats(run: Run, excused: list[Cause]) -> Iterator[Sentence]:
    """Yields what a reader should know about a run that passed."""
    gating = [suite for suite in run.suites if suite.gate]
    if run.selection.failed:
        yield _describe_rerun(run)
    if excused:
        why = "which was accepted" if run.excuse == "accepted" else "which does not fail a baseline's own run"
        yield say(f"{{}}, {why}", _describe_causes(run, excused))
    elif with_broken_cases := [suite for suite in gating if suite.regressed]:
        yield say("{}, within the allowance", _count_broken_cases(run, with_broken_cases))
    elif unconfirmed := _count_unconfirmed(gating):
        yield say(f"{pluralize(unconfirmed, 'case looks', 'cases look')} worse (unconfirmed)")
    yield from abandoned_classes(run)
    yield from drift_phrases(run)
    yield from expense_caveats(run)
    if errors := sum(map(_count_errors_to_tell, run.suites)):
        yield say(f"{pluralize(errors, 'trial')} errored")
    if not any(metric.gate for suite in gating for metric in suite.metrics):
        yield say("no metric gates")
    elif run.controls:
        missed = [(suite, metric.key) for suite in run.suites for metric in suite.metrics if metric.under]
        for suite, key in missed[:_MAX_CAUSES]:
            yield say(f"{{}} {mistakes(suite, key) or 'errored'}", key)
    elif not run.baseline:
        if not run.selection.failed:
            yield say("there is no baseline, so thresholds alone decided")
    elif not excused and not any(suite.comparison and suite.comparison.compared for suite in run.suites):
        yield say("no case could be compared with the baseline")
    if not _tells_of_lost_comparison(excused):
        yield from _uncompared_cases(run)
    if run.edits and not excused:
        yield say("the evals changed")

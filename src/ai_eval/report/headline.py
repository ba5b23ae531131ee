"""The first line of a report, which gives the verdict and its cause."""

from collections.abc import Iterator

from ai_eval.core.results import Metric, SuiteResult
from ai_eval.core.run import Run
from ai_eval.gate.causes import Cause, causes
from ai_eval.report.controls import mistakes
from ai_eval.report.words import Sentence, bar, from_prose, joined, percent, points, say
from ai_eval.util.values import pluralize

_MAX_CAUSES = 2


def headline(run: Run) -> Sentence:
    """Returns why the run is red, or that it passed and what there is to know about that."""
    if run.verdict is None:
        number, total = run.selection.shard or (1, 1)
        return say(f"shard {number} of {total} is done; the joined run gives the verdict")
    found = causes(run)
    if run.verdict != "pass":
        return _describe_causes(run, [cause for cause in found if not cause.excused]) or say(run.verdict)
    caveats = list(_caveats(run, excused=found))
    return say("passed, but {}", joined(caveats, "; ")) if caveats else say("passed")


def _describe_causes(run: Run, found: list[Cause]) -> Sentence:
    # Errors count as zeros and drag means down, which is no second cause.
    if found and found[0].kind in ("unfinished", "errors"):
        return _describe_cause(run, found[0])
    # Each suite gets one cause: when cases broke, it adds little that the mean fell too.
    first_of_suite: dict[object, Cause] = {}
    for cause in found:
        first_of_suite.setdefault(cause.suite.identity if cause.suite else cause.name, cause)
    phrases = [_describe_cause(run, cause) for cause in list(first_of_suite.values())[:_MAX_CAUSES]]
    if (more := len(first_of_suite) - _MAX_CAUSES) > 0:
        phrases.append(say(f"and {pluralize(more, 'more suite')}"))
    return joined(phrases, "; ")


def _describe_cause(run: Run, cause: Cause) -> Sentence:
    if cause.kind == "unfinished":
        return _describe_unfinished(run)
    if cause.kind == "errors":
        with_errors = [
            suite for suite in run.suites if suite.gate and any(trial.error for trial in suite.trials)
        ]
        return say(f"{pluralize(run.errors, 'trial')} errored in {{}}", _name_or_count(with_errors))
    if not cause.suite:
        if any(suite.title == cause.name for suite in run.suites):
            return say("most cases of {} are gone", cause.name)
        return say("the suite {} is gone", cause.name) if cause.kind == "gone" else say("nothing was scored")
    if cause.metric:
        return _describe_metric(run, cause, cause.suite, cause.metric)
    if cause.kind == "gone":
        return say("the metric {} is gone from {}", cause.name, cause.suite.title)
    return _describe_broken_suite(run, cause.suite)


def _describe_unfinished(run: Run) -> Sentence:
    trials = pluralize(sum(len(suite.trials) for suite in run.suites), "trial")
    if run.stopped:
        return say(f"stopped after {trials}: {{}}", from_prose(run.stopped))
    return say(f"interrupted after {trials}")


def _describe_broken_suite(run: Run, suite: SuiteResult) -> Sentence:
    sentence = _count_broken_cases(run, [suite])
    # Confirming stops once the verdict is settled, so the confirmed cases may be a few of many.
    unconfirmed = {finding.case for finding in suite.findings if finding.status == "unconfirmed"}
    if others := unconfirmed.difference(suite.regressed):
        sentence.append(f", and {pluralize(len(others), 'more looks', 'more look')} worse")
    return sentence


def _describe_metric(run: Run, cause: Cause, suite: SuiteResult, metric: Metric) -> Sentence:
    change = metric.change
    if cause.kind == "under" and run.controls and (wrong := mistakes(suite, metric.key)):
        return say(f"{{}} {wrong} in {{}}", metric.key, suite.name)
    if cause.kind == "under":
        mean = percent(metric.mean or 0, unlike=metric.threshold)
        return say(f"{{}} in {{}} is {mean}, and needs {bar(metric.threshold)}", metric.key, suite.title)
    if cause.kind == "fell" and change:
        drop = points((change.before or 0) - (change.after or 0)).lstrip("+")
        return say(f"{{}} fell {drop} points in {{}}", metric.key, suite.title)
    if cause.kind == "lost" and change:
        share = f"{change.compared:,} of {pluralize(change.baseline_cases, 'case')}"
        template = f"the comparison is lost for {{}} in {{}} ({share} can be compared)"
        return say(template, metric.key, suite.title)
    return say("{} scored no case in {}", metric.key, suite.title)


def _name_or_count(suites: list[SuiteResult]) -> Sentence:
    """Returns the title of a single suite, or the number of several."""
    return say("{}", suites[0].title) if len(suites) == 1 else say(pluralize(len(suites), "suite"))


def _count_broken_cases(run: Run, suites: list[SuiteResult]) -> Sentence:
    cases = pluralize(sum(len(suite.regressed) for suite in suites), "case")
    if run.rechecked:
        return say(f"{cases} broke in {{}}", _name_or_count(suites))
    return say(f"{cases} regressed in {{}} (unconfirmed)", _name_or_count(suites))


def _caveats(run: Run, excused: list[Cause]) -> Iterator[Sentence]:
    """Yields what a reader should know about a run that passed."""
    gating = [suite for suite in run.suites if suite.gate]
    if excused:
        why = "which was accepted" if run.excuse == "accepted" else "which does not fail a baseline's own run"
        yield say(f"{{}}, {why}", _describe_causes(run, excused))
    elif with_broken_cases := [suite for suite in gating if suite.regressed]:
        yield say("{}, within the allowance", _count_broken_cases(run, with_broken_cases))
    if errors := sum(trial.error is not None for suite in run.suites for trial in suite.trials):
        yield say(f"{pluralize(errors, 'trial')} errored")
    if not any(metric.gate for suite in gating for metric in suite.metrics):
        yield say("no metric gates")
    elif run.controls:
        missed = [(suite, metric.key) for suite in run.suites for metric in suite.metrics if metric.under]
        for suite, key in missed[:_MAX_CAUSES]:
            yield say(f"{{}} {mistakes(suite, key) or 'errored'}", key)
    elif not run.baseline:
        yield say("there is no baseline, so thresholds alone decided")
    elif not excused and not any(suite.comparison and suite.comparison.compared for suite in run.suites):
        yield say("no case could be compared with the baseline")
    if skipped := sum(len(suite.comparison.skipped) for suite in gating if suite.comparison):
        yield say(f"{pluralize(skipped, 'case is', 'cases are')} no longer scored")
    if run.edits and not excused:
        yield say("the evals changed")

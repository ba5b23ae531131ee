"""The first line: the verdict and its cause."""

from ai_eval.core.run import Run
from ai_eval.gate.causes import Cause, causes
from ai_eval.report.controls import mistakes
from ai_eval.report.words import Sentence, bar, from_prose, joined, percent, points, say
from ai_eval.util.values import pluralize

_MOST_CAUSES = 2


def headline(run: Run) -> Sentence:
    if run.verdict is None:
        number, total = run.selection.shard or (1, 1)
        return say(f"shard {number} of {total} is done; the joined run gives the verdict")
    found = causes(run)
    if run.verdict != "pass":
        return _of_causes(run, [cause for cause in found if not cause.excused]) or say(run.verdict)
    caveats = _caveats(run, found)
    return say("passed, but {}", joined(caveats, "; ")) if caveats else say("passed")


def _of_causes(run: Run, found: list[Cause]) -> Sentence:
    if found and found[0].kind in ("unfinished", "errors"):
        return _of_cause(run, found[0])  # the zeros of errors drag means down, which is no second cause
    # One cause for each suite: when cases broke, that the mean fell too adds little.
    first_of_suite: dict[object, Cause] = {}
    for cause in found:
        first_of_suite.setdefault(cause.suite.identity if cause.suite else cause.name, cause)
    told = [_of_cause(run, cause) for cause in list(first_of_suite.values())[:_MOST_CAUSES]]
    if (more := len(first_of_suite) - _MOST_CAUSES) > 0:
        told.append(say(f"and {pluralize(more, 'more suite')}"))
    return joined(told, "; ")


def _of_cause(run: Run, cause: Cause) -> Sentence:
    suite, metric = cause.suite, cause.metric
    if cause.kind == "unfinished":
        after = f"after {pluralize(sum(len(each.trials) for each in run.suites), 'trial')}"
        return (
            say(f"stopped {after}: {{}}", from_prose(run.stopped))
            if run.stopped
            else say(f"interrupted {after}")
        )
    if cause.kind == "errors":
        erring = [each for each in run.suites if each.gate and any(trial.error for trial in each.trials)]
        place = say("{}", erring[0].title) if len(erring) == 1 else say(pluralize(len(erring), "suite"))
        return say(f"{pluralize(run.errors, 'trial')} errored in {{}}", place)
    if not suite and any(each.title == cause.name for each in run.suites):
        return say("most cases of {} are gone", cause.name)
    if not suite:
        return say("the suite {} is gone", cause.name) if cause.kind == "gone" else say("nothing was scored")
    if not metric:
        if cause.kind == "gone":
            return say("the metric {} is gone from {}", cause.name, suite.title)
        broke = _broke(run, len(suite.regressed), say("{}", suite.title))
        # Confirming stops once the verdict is settled, so the confirmed cases may be a few of many.
        worse = {each.case for each in suite.findings if each.status == "unconfirmed"} - {*suite.regressed}
        return (
            say(f"{{}}, and {pluralize(len(worse), 'more looks', 'more look')} worse", broke)
            if worse
            else broke
        )
    change = metric.change
    if cause.kind == "under" and run.controls and (wrong := mistakes(suite, metric.key)):
        return say(f"{{}} {wrong} in {{}}", metric.key, suite.name)
    if cause.kind == "under":
        mean = percent(metric.mean or 0, metric.threshold)
        return say(f"{{}} in {{}} is {mean}, and needs {bar(metric.threshold)}", metric.key, suite.title)
    if cause.kind == "fell" and change:
        drop = points((change.before or 0) - (change.after or 0)).lstrip("+")
        return say(f"{{}} fell {drop} points in {{}}", metric.key, suite.title)
    if cause.kind == "lost" and change:
        share = f"{change.compared:,} of {pluralize(change.baseline_cases, 'case')}"
        return say(
            f"the comparison is lost for {{}} in {{}} ({share} can be compared)", metric.key, suite.title
        )
    return say("{} scored no case in {}", metric.key, suite.title)


def _broke(run: Run, cases: int, place: Sentence) -> Sentence:
    if run.rechecked:
        return say(f"{pluralize(cases, 'case')} broke in {{}}", place)
    return say(f"{pluralize(cases, 'case')} regressed in {{}} (unconfirmed)", place)


def _caveats(run: Run, excused: list[Cause]) -> list[Sentence]:
    caveats = []
    tolerated = [suite for suite in run.suites if suite.gate and suite.regressed]
    if excused:
        why = "which was accepted" if run.excuse == "accepted" else "which does not fail a baseline's own run"
        caveats.append(say(f"{{}}, {why}", _of_causes(run, excused)))
    elif tolerated:
        place = (
            say("{}", tolerated[0].title) if len(tolerated) == 1 else say(pluralize(len(tolerated), "suite"))
        )
        cases = sum(len(suite.regressed) for suite in tolerated)
        caveats.append(say("{}, within the allowance", _broke(run, cases, place)))
    if errors := sum(trial.error is not None for suite in run.suites for trial in suite.trials):
        caveats.append(say(f"{pluralize(errors, 'trial')} errored"))
    if not any(suite.gate and metric.gate for suite in run.suites for metric in suite.metrics):
        caveats.append(say("no metric gates"))
    elif run.controls:
        wrong = [(each, metric.key) for each in run.suites for metric in each.metrics if metric.under]
        caveats += [
            say(f"{{}} {mistakes(each, key) or 'errored'}", key) for each, key in wrong[:_MOST_CAUSES]
        ]
    elif not run.baseline:
        caveats.append(say("there is no baseline, so thresholds alone decided"))
    elif not excused and not any(suite.comparison and suite.comparison.compared for suite in run.suites):
        caveats.append(say("no case could be compared with the baseline"))
    if skipped := sum(
        len(suite.comparison.skipped) for suite in run.suites if suite.gate and suite.comparison
    ):
        caveats.append(say(f"{pluralize(skipped, 'case is', 'cases are')} no longer scored"))
    if run.edits and not excused:
        caveats.append(say("the evals changed"))
    return caveats

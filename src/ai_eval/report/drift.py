"""What the report says about the base commit: what drifted, what did not, and why it could not be checked."""

from collections.abc import Iterator

from ai_eval.core.findings import Metric, SliceResult
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.gate.causes import suites_to_confirm
from ai_eval.report.expenses import amount_text, label
from ai_eval.report.slices import slice_label
from ai_eval.report.words import Name, Sentence, from_prose, from_to, joined, name, percent, say
from ai_eval.util.values import pluralize

_SCORED_LOWER = ("broke", "unconfirmed", "worse", "failing")


def drift_phrases(run: Run) -> list[Sentence]:
    """Returns the headline's phrase about drift, or none if nothing drifted."""
    drifted = [
        suite for suite in run.suites if suite.drifted or _drifted_metrics(suite) or _drifted_slices(suite)
    ]
    if not drifted:
        return []
    where = say("{}", drifted[0].title) if len(drifted) == 1 else say(pluralize(len(drifted), "suite"))
    if len(drifted) == 1 and (metrics := _drifted_metrics(drifted[0])) and metrics[0].change:
        return [say(f"{{}} in {{}} drifted {from_to(metrics[0].change)}", metrics[0].key, where)]
    if len(drifted) == 1 and (slices := _drifted_slices(drifted[0])):
        return [say("{} in {} drifted", slice_label(slices[0].name), where)]
    cases = sum(len(suite.drifted) for suite in drifted)
    return [say(f"{pluralize(cases, 'case') if cases else 'the means'} drifted in {{}}", where)]


def _drifted_metrics(suite: SuiteResult) -> list[Metric]:
    return [each for each in suite.metrics if each.drift and each.drift.excuses_something]


def _drifted_slices(suite: SuiteResult) -> list[SliceResult]:
    return [each for each in suite.slices if each.drift and each.drift.excuses_something]


def drift_remarks(run: Run, baseline: Name) -> Iterator[Sentence]:
    """Yields what came of running the base commit, or the setting that would have run it."""
    commit = say(" {}", run.base_commit[:7]) if run.base_commit else []
    base = say("{}'s code (the base commit{})", baseline, commit)
    yield from _grades_on_base(run, base)
    yield from _expenses_on_base(run, base)
    if _could_be_confirmed(run) and any(map(_may_have_drifted, suites_to_confirm(run))):
        template = "If the model has drifted since {} ran, {} under {} tells that from a regression."
        yield say(template, baseline, "confirm_on_base = true", "[gate]")


def _grades_on_base(run: Run, base: Sentence) -> Iterator[Sentence]:
    if not any(suite.on_base for suite in run.suites) or not run.rechecked or not run.finished:
        return
    this = "this PR" if run.origin.pull_request else "this change"
    red = {suite.identity for suite in suites_to_confirm(run)}
    unchecked: dict[tuple[str, str], list[Sentence]] = {}
    for suite in run.suites:
        on_base = suite.on_base
        problem = suite.comparison.base_problem if suite.comparison else ""
        is_red = suite.identity in red
        if drift := _what_drifted(suite, base, this):
            rest = " For what is still red, it shows no drift that explains it."
            yield say("{}" + rest, drift) if is_red and not problem else drift
        if not on_base or not is_red:
            continue
        if problem:
            unchecked.setdefault((problem, on_base.detail), []).append([name(suite.title)])
        elif on_base.trials and not drift:
            template = "What is red in {} was checked on {}, which shows no drift that explains it."
            yield say(template, suite.title, base)
        elif not on_base.trials and _has_edits(run, suite):
            reason = "the base lacks those cases, or grades them in another way"
            unchecked.setdefault((reason, ""), []).append([name(suite.title)])
    for (problem, detail), titles in unchecked.items():
        sentence = say(
            "{} could not be checked for drift on {}, so nothing is excused: {}",
            joined(titles[:5], ", "),
            base,
            from_prose(problem),
        )
        yield say("{} ({}).", sentence, name(detail, limit=300)) if detail else say("{}.", sentence)


def _what_drifted(suite: SuiteResult, base: Sentence, this: str) -> Sentence:
    """Returns one sentence on the cases and means that are worse on the base too. It is empty if none is."""
    facts = [
        say(f"{{}} is down to {percent(metric.drift.on_base)}", metric.key)
        for metric in suite.metrics
        if metric.drift
    ]
    if suite.drifted:
        facts.insert(0, say(pluralize(len(suite.drifted), "case does worse", "cases do worse")))
    if not facts:
        return []
    template = f"In {{}}, {{}} on {{}} too, which was run just now: that much is drift, not {this}."
    return say(template, suite.title, joined(facts, " and "), base)


def _has_edits(run: Run, suite: SuiteResult) -> bool:
    is_edited = any(edit.suite == suite.title for edit in run.edits)
    return is_edited or (suite.on_base is not None and len(suite.on_base.cases) < len(suite.cases))


def _expenses_on_base(run: Run, base: Sentence) -> Iterator[Sentence]:
    for suite in run.suites:
        for expense in suite.expenses:
            if expense.on_base is not None:
                amount = amount_text(expense.on_base, expense.unit)
                whose = "so the rise is drift" if expense.drifted else "which does not explain the rise"
                yield say(f"On {{}}, {label(expense)} in {{}} is now {amount}, {whose}.", base, suite.title)


def _could_be_confirmed(run: Run) -> bool:
    """Tells whether `confirm_on_base` is off, and would have had an older baseline's commit to run."""
    if run.gate.confirm_on_base or not run.rechecked or run.excuse == "baseline" or run.measuring_baseline:
        return False
    return bool(run.baseline and run.baseline.origin.commit)


def _may_have_drifted(suite: SuiteResult) -> bool:
    """Tells whether a case did worse on a live reply, with no change of request to explain that."""
    live = {trial.case for trial in suite.trials if trial.attempt == 1 and trial.usage and trial.spent.calls}
    if (requests := suite.request_comparison) and requests.changes:
        live &= {*requests.same, *requests.same_until_reply, *requests.unknown}
    return any(
        finding.case in live and finding.status in _SCORED_LOWER and finding.before and not finding.ungraded
        for finding in suite.findings
    )

"""Shows how the requests of the cases that got worse differ from the baseline's."""

from collections.abc import Iterator, Sized

from ai_eval.core.requests import RequestChange, RequestComparison
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.gate.request_changes import risen_cases, worse_cases
from ai_eval.report.dumps import case_name
from ai_eval.report.expenses import LABELS
from ai_eval.report.panels import Panel, Paragraphs, Priority, Section, Sections
from ai_eval.report.words import Name, Sentence, say, visible
from ai_eval.util.values import pluralize


def request_panels(run: Run, baseline: Name) -> list[Panel]:
    """Returns the changes of request, and what else is known of the requests of the worse cases."""
    if run.private:
        return []
    sections: list[Section] = []
    remarks: list[Sentence] = []
    for suite in run.suites:
        if compared := suite.request_comparison:
            sections += [_change(suite, compared, change) for change in compared.changes]
            remarks += _remarks(suite, compared, baseline)
    panels = [
        Panel(Sections(sections), priority=Priority.CASE_LISTS),
        Panel(Paragraphs([*remarks, *_what_is_missing(run, baseline)]), priority=Priority.CASE_LISTS),
    ]
    return [panel for panel in panels if not panel.is_empty]


def _change(suite: SuiteResult, compared: RequestComparison, change: RequestChange) -> Section:
    verb = "got worse" if change.fell else "broke"
    worse = change.broke + change.fell
    risen = [LABELS[expense.unit] for expense in suite.expenses if expense.largest_rises]
    outcome = f"{worse:,} of them {verb}" if worse else f"its {' and '.join(risen)} rose"
    example = next((case for case in suite.cases if case.id == change.example), None)
    if change.touched == 1 and example:
        scope = say("only for {}" + (f", which {verb}" if worse else f"; {outcome}"), case_name(example))
    elif change.touched == len(suite.cases):
        scope = [f"all {change.touched:,} cases; {outcome}"]
    else:
        scope = [f"{change.touched:,} of {compared.compared:,} cases; {outcome}"]
    return Section(say("What {} now asks the model ({})", suite.title, scope), visible(change.diff), "diff")


def _remarks(suite: SuiteResult, compared: RequestComparison, baseline: Name) -> Iterator[Sentence]:
    def about(cases: Sized, template: str, *parts: Name) -> Sentence:
        return say(
            f"For {pluralize(len(cases), 'case')} of {{}} that got worse, {template}", suite.title, *parts
        )

    if compared.other_changes:
        yield about(compared.other_changes, "the requests differ in further ways, shown with each case.")
    if compared.same:
        cause = "The cause is in the code after the call, or at the provider."
        yield about(compared.same, f"the requests are the same as on {{}}. {cause}", baseline)
    if compared.same_until_reply:
        template = "the requests match those on {} up to a reply, after which the trials go different ways."
        yield about(compared.same_until_reply, template, baseline)
    if compared.unknown:
        yield about(compared.unknown, "the requests may have changed: not all were seen in both runs.")


def _what_is_missing(run: Run, baseline: Name) -> Iterator[Sentence]:
    """Yields one line for the whole run, if requests would have helped and either side lacks them."""
    worse = [suite for suite in run.suites if worse_cases(suite) or risen_cases(suite)]
    if not run.report.requests:
        if any(trial.usage for suite in worse for trial in suite.trials):
            advice = "To see what changed in the requests, set {} under {}. Reports then quote prompts."
            yield say(advice, "requests = true", "[report]")
    elif any(suite.request_comparison and suite.request_comparison.baseline_lacks for suite in worse):
        reason = "The requests can't be compared, as {} has none stored: its run was private, or without {}."
        yield say(reason, baseline, "requests = true")

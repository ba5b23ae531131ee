"""The words for edits to the evals that could make a pass easier."""

from ai_eval.core.findings import Edit
from ai_eval.report.words import (
    Sentence,
    bar,
    first_names,
    say,
)
from ai_eval.util.values import pluralize


def describe_edit(edit: Edit) -> Sentence:
    """Returns the words for an edit to the evals that could make a pass easier."""
    cases = len(edit.cases)
    match edit.kind:
        case "threshold_lowered":
            went = f"went from {bar(edit.before or 0)} to {bar(edit.after or 0)}"
            return say(f"the threshold of {{}} in {{}} {went}", edit.name, edit.suite)
        case "gate_loosened" if edit.suite:
            after = "no limit" if edit.after is None else f"{edit.after:g}"
            went = f"went from {edit.before or 0:g} to {after}"
            return say(f"{{}} in {{}} {went}, which counts from the next baseline on", edit.name, edit.suite)
        case "gate_loosened":
            after = "no limit" if edit.after is None else str(edit.after)
            return say(f"{{}} went from {edit.before} to {after}".lower(), edit.name)
        case "suite_ungated":
            return say("{} no longer gates", edit.suite)
        case "suite_removed":
            return say("the suite {} was removed", edit.suite)
        case "metric_ungated":
            return say("{} in {} no longer gates", edit.name, edit.suite)
        case "metric_removed":
            return say("the metric {} was removed from {}", edit.name, edit.suite)
        case "evaluator_changed":
            return say("the evaluator of {} in {} changed", edit.name, edit.suite)
        case "slicing_removed":
            return say("{} is no longer sliced by {}", edit.suite, edit.name)
        case "slice_left":
            template = f"{pluralize(cases, 'case')} left a slice by {{}} in {{}} ({{}})"
            return say(template, edit.name, edit.suite, first_names(edit.cases))
        case "critical_removed":
            what = f"{pluralize(cases, 'critical case')} removed from"
        case "critical_untagged":
            what = f"{pluralize(cases, 'case')} no longer critical in"
        case "conversation_changed":
            return say("the user in the conversations of {} changed", edit.suite)
        case "cases_removed":
            what = f"{pluralize(cases, 'case')} removed from"
        case "input_changed":
            what = f"{pluralize(cases, 'input')} changed in"
        case "expected_changed":
            what = f"{pluralize(cases, 'expected value')} changed in"
        case "metadata_changed":
            what = f"the metadata of {pluralize(cases, 'case')} changed in"
        case "scoring_changed":
            what = f"the scoring of {pluralize(cases, 'case')} changed in"
    return say(f"{what} {{}} ({{}})", edit.suite, first_names(edit.cases))

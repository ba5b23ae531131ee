"""What the report says besides its table and dumps: facts, lists of cases, warnings and edits."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from ai_eval.core.findings import Edit, Finding
from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.rules import settings_with
from ai_eval.core.run import Run
from ai_eval.core.trial import Trial, Usage
from ai_eval.gate.causes import has_too_many_errors
from ai_eval.gate.freshness import remembered_trials
from ai_eval.report.caching import cache_warnings
from ai_eval.report.controls import control_remarks
from ai_eval.report.decay import decay_notes
from ai_eval.report.drift import base_remarks, confirming_advice
from ai_eval.report.dumps import case_name, places_carrying_fall, trial_counts, worst_findings
from ai_eval.report.expenses import expense_remarks
from ai_eval.report.paths import peak_remarks
from ai_eval.report.reuse import age_of_replies, reuse_warnings, reused_hosts
from ai_eval.report.rows import GOT_WORSE
from ai_eval.report.slices import slice_warnings
from ai_eval.report.unseen import escape_warnings, saw_every_call
from ai_eval.report.words import (
    Name,
    Sentence,
    bar,
    compact,
    dollars,
    duration,
    from_prose,
    joined,
    name,
    say,
)
from ai_eval.util.values import pluralize

MAX_LISTED = 500


@dataclass(frozen=True)
class CaseGroup:
    """The cases that the same thing happened to, such as all that broke."""

    title: Sentence
    items: list[Sentence]
    size: int
    """The number of cases, which may be more than are listed in `items`."""
    urgent: bool
    """Whether these cases got worse, so that each is named."""
    carries_fall: bool = False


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
        count = f"{pluralize(len(trials), 'trial')} on the base"
        price = ", ".join(_spending(sum((trial.spent for trial in trials), Usage())))
        yield f"{count} ({price})" if price else count


def _size_facts(run: Run) -> Iterator[str]:
    """Yields the number of cases, of trials if those are more, and of rechecks with their price."""
    rechecks = [trial for suite in run.suites for trial in _rechecks(suite)]
    cases = sum(len(suite.cases) for suite in run.suites)
    planned_trials = sum(len(suite.trials) for suite in run.suites) - len(rechecks)
    yield pluralize(cases, "case")
    if planned_trials > cases:
        yield pluralize(planned_trials, "trial")
    if rechecks:
        count = pluralize(len(rechecks), "recheck")
        price = ", ".join(_spending(sum((trial.spent for trial in rechecks), Usage())))
        yield f"{count} ({price})" if price else count


def _rechecks(suite: SuiteResult) -> list[Trial]:
    """Returns the trials that the gate asked for, beyond those that were planned from the start."""
    planned = replace(suite, rounds=suite.repeats).planned_attempts()
    return [trial for trial in suite.trials if trial.attempt > planned[trial.case]]


def _spending(usage: Usage) -> Iterator[str]:
    if usage.calls:
        yield pluralize(usage.calls, "model call")
    if usage.tokens:
        yield f"{compact(usage.tokens)} tokens"
    if usage.cost is not None:
        yield dollars(usage.cost)


def case_groups(run: Run, baseline: Name) -> list[CaseGroup]:
    """Returns the cases that are worth naming, grouped by what happened to them, worst first."""
    titles: dict[str, Sentence] = {
        "broke": say("broke"),
        "carrying_fall": say("fell, and brought the mean down"),
        "unconfirmed": say("worse but unconfirmed"),
        "worse": say("worse in some trials"),
        "failing": say("newly under the threshold" if run.baseline else "under the threshold"),
        "drifted": say("worse on the base too (drift)"),
        "fixed": say("fixed"),
        "noise": say("failed and passed again (noise)"),
        "flaky": say("flaky on both sides"),
        "flaky_alone": say("flaky"),
        "flaky_before": say("flaky on {}", baseline),
        "already_failing": say("already failing on {}", baseline),
        "new": say("new"),
        "changed": say("changed, so not compared"),
        "skipped": say("scored on {}, and skipped here", baseline),
        "errored": say("scored on {}, and errored here", baseline),
        "errored_before": say("errored on {}, so not compared", baseline),
        "graded_differently": say("graded in another way on {}, so not compared", baseline),
        "gone": say("gone"),
        "renamed": say("renamed"),
    }
    items: dict[str, list[Sentence]] = defaultdict(list)
    sizes: dict[str, int] = defaultdict(int)
    for suite in run.suites:
        cases = {case.id: case for case in suite.cases}
        for group, case_id, finding in _group_members(suite, has_too_many_errors(run)):
            sizes[group] += 1
            if sizes[group] > MAX_LISTED and group != "broke":
                continue
            item = _case_label(case_id, cases.get(case_id))
            if len(run.suites) > 1:
                item = say("{} · {}", suite.title, item)
            if finding:
                if len(suite.metrics) > 1:
                    item += say(" on {}", finding.metric)
                item += say(": {}", trial_counts(finding, baseline))
            if group == "renamed" and suite.comparison:
                item += say(", was {}", suite.comparison.renamed[case_id])
            items[group].append(item)
    return [
        CaseGroup(
            title=[pluralize(sizes[group], "case") + " ", *title],
            items=items[group],
            size=sizes[group],
            urgent=group in (*GOT_WORSE, "carrying_fall"),
            carries_fall=group == "carrying_fall",
        )
        for group, title in titles.items()
        if sizes[group]
    ]


def _group_members(suite: SuiteResult, errors_decide: bool) -> Iterator[tuple[str, str, Finding | None]]:
    """Yields a group's key, a case's id, and the finding that puts it there if there is one.

    With `errors_decide`, the cases that errored are left to the dump of their error.
    """
    comparison = suite.comparison
    findings = worst_findings(suite)
    carrying_fall = places_carrying_fall(suite)
    for case_id, finding in findings.items():
        if errors_decide and finding.ungraded == "errored":
            continue
        # Where confirming stopped because the suite was red, "unconfirmed" is the more telling word.
        is_pending = finding.status == "unconfirmed" and comparison and comparison.too_many_broke
        if (finding.metric, case_id) in carrying_fall and finding.status != "broke" and not is_pending:
            yield "carrying_fall", case_id, finding
        elif finding.status == "flaky" and not finding.before:
            yield "flaky_alone", case_id, finding
        else:
            yield finding.status, case_id, finding
    if not comparison:
        return
    old_errors = [case_id for case_id in comparison.old_errors if case_id not in findings]
    yield from (("already_failing", case_id, None) for case_id in old_errors)
    told = {*old_errors, *(case_id for case_id, finding in findings.items() if finding.ungraded)}
    if errors_decide:
        told.update(comparison.errored)
    for group in ("skipped", "errored", "errored_before", "graded_differently"):
        yield from ((group, case_id, None) for case_id in getattr(comparison, group) if case_id not in told)
    for group in ("new", "changed", "gone", "renamed"):
        yield from ((group, case_id, None) for case_id in getattr(comparison, group))


def _case_label(case_id: str, case: CaseRecord | None) -> Sentence:
    """Returns a case's name, with its id too if someone chose both. A case that is gone has only an id."""
    if case is None:
        return [name(case_id, quiet=True)]
    if case.label and case_id != case.input_digest:
        return say("{} ({})", case_name(case), case_id)
    return [case_name(case)]


def warnings(run: Run, baseline: Name) -> Iterator[Sentence]:
    """Yields what a reader must know to judge the verdict."""
    if run.baseline and not run.rechecked and any(suite.regressed for suite in run.suites):
        yield say("Nothing was rechecked, so the cases that regressed are unconfirmed: some may be noise.")
    yield from base_remarks(run)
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
    yield from confirming_advice(run, baseline)
    if run.private:
        yield say("Case text and model replies are left out.")


def _comparison_warnings(suite: SuiteResult, baseline: Name) -> Iterator[Sentence]:
    comparison = suite.comparison
    if comparison and comparison.regraded:
        template = "The outputs of {} were graded anew by today's {} in {}, to compare like with like."
        yield say(template, baseline, _first_names(comparison.regraded), suite.title)
    if comparison and comparison.not_regraded:
        template = "Some outputs of {} in {} could not be graded anew, and are not compared: {}."
        yield say(template, baseline, suite.title, from_prose(comparison.not_regraded))
    if comparison and comparison.served_before:
        models_now = _first_names(sorted({model for trial in suite.trials for model in trial.served}))
        models_before = _first_names(comparison.served_before)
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
        yield say(template, _first_names(unseen, limit=10), "ai_eval.replay.recorded")


def asides(run: Run) -> Iterator[Sentence]:
    """Yields remarks on what this comparison can and can't see."""
    yield from reused_hosts(run)
    yield from age_of_replies(run)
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


def _first_names(names: list[str], limit: int = 3) -> Sentence:
    """Returns the first few names, and a count of the rest."""
    shown: list[Sentence] = [[name(text)] for text in names[:limit]]
    if len(names) > limit:
        shown.append([f"{len(names) - limit:,} more"])
    return joined(shown, ", ")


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
            return say(template, edit.name, edit.suite, _first_names(edit.cases))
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
    return say(f"{what} {{}} ({{}})", edit.suite, _first_names(edit.cases))

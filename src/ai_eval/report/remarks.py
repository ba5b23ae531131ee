"""What the report says besides its table and dumps."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ai_eval.core.results import Edit, SuiteResult, Usage
from ai_eval.core.run import Run
from ai_eval.report.controls import control_remarks
from ai_eval.report.dumps import case_name, counts, worst_findings
from ai_eval.report.paths import peak_remarks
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
    """Cases that share a fate. `items` may be fewer than `size`."""

    title: Sentence
    items: list[Sentence]
    size: int
    urgent: bool


def facts(run: Run) -> list[str]:
    trials = [trial for suite in run.suites for trial in (*suite.trials, *suite.preferences)]
    rechecks = [
        trial
        for suite in run.suites
        for trial in suite.trials
        if trial.attempt > max(suite.repeats, suite.replayed.get(trial.case, 0))
    ]
    cases = sum(len(suite.cases) for suite in run.suites)
    told = [f"a regrade of {run.source}"] if run.source else []
    told.append(pluralize(cases, "case"))
    if (first_trials := sum(len(suite.trials) for suite in run.suites) - len(rechecks)) > cases:
        told.append(pluralize(first_trials, "trial"))
    if rechecks:
        price = ", ".join(_spending(sum((trial.spent for trial in rechecks), Usage())))
        told.append(pluralize(len(rechecks), "recheck") + (f" ({price})" if price else ""))
    told.append(duration(run.seconds))
    spent = sum((trial.spent for trial in trials if trial.usage or trial.judge_usage), Usage())
    told += _spending(spent)
    told += ["cost unknown"] if spent.calls and spent.cost is None else []
    if free := sum(trial.used.calls - trial.paid.calls for trial in trials if trial.paid):
        told += [] if spent.calls else ["no model call"]
        told.append(f"{pluralize(free, 'call')} {'replayed' if run.answers == 'replay' else 'reused'}")
    if run.regrading:
        told.append(f"the baseline regraded ({', '.join(_spending(run.regrading))})")
    if retries := sum(trial.retries for trial in trials):
        told.append(pluralize(retries, "retry", "retries"))
    return told


def _spending(usage: Usage) -> Iterator[str]:
    if usage.calls:
        yield pluralize(usage.calls, "model call")
    if usage.tokens:
        yield f"{compact(usage.tokens)} tokens"
    if usage.cost is not None:
        yield dollars(usage.cost)


def case_groups(run: Run, baseline: Name) -> list[CaseGroup]:
    titles: dict[str, Sentence] = {
        "broke": say("broke"),
        "unconfirmed": say("worse but unconfirmed"),
        "failing": say("under the threshold" if not run.baseline else "newly under the threshold"),
        "fixed": say("fixed"),
        "noise": say("failed and passed again (noise)"),
        "flaky": say("flaky on both sides"),
        "flaky_alone": say("flaky"),
        "flaky_before": say("flaky on {}", baseline),
        "already_failing": say("already failing on {}", baseline),
        "new": say("new"),
        "changed": say("changed, so not compared"),
        "skipped": say("scored on {}, and skipped here", baseline),
        "gone": say("gone"),
    }
    items: dict[str, list[Sentence]] = defaultdict(list)
    sizes: dict[str, int] = defaultdict(int)
    for suite in run.suites:
        cases = {case.id: case for case in suite.cases}
        fates = [
            (
                id,
                "flaky_alone" if finding.status == "flaky" and not finding.before else finding.status,
                finding,
            )
            for id, finding in worst_findings(suite).items()
        ]
        lined_up = [
            (id, fate, None)
            for fate in ("new", "changed", "skipped", "gone")
            for id in getattr(suite.comparison, fate, ())
        ]
        for id, fate, finding in (*fates, *lined_up):
            sizes[fate] += 1
            if sizes[fate] > MAX_LISTED and fate != "broke":
                continue
            item = say("{}", case_name(cases[id]) if id in cases else name(id, quiet=True))
            if id in cases and cases[id].label and id != cases[id].input_digest:
                item += say(" ({})", id)
            if len(run.suites) > 1:
                item = say("{} · {}", suite.title, item)
            if finding:
                on = say(" on {}", finding.metric) if len(suite.metrics) > 1 else []
                item += say("{}: {}", on, counts(finding, baseline))
            items[fate].append(item)
    return [
        CaseGroup(
            [pluralize(sizes[fate], "case") + " ", *title],
            items[fate],
            sizes[fate],
            fate in ("broke", "unconfirmed"),
        )
        for fate, title in titles.items()
        if sizes[fate]
    ]


def warnings(run: Run, baseline: Name) -> Iterator[Sentence]:
    """What bears on how to read the verdict."""
    if run.baseline and not run.rechecked and any(suite.regressed for suite in run.suites):
        yield say("Nothing was rechecked, so the cases that regressed are unconfirmed: some may be noise.")
    for suite in run.suites:
        yield from control_remarks(suite) if run.controls else peak_remarks(suite, case_name)
        if suite.comparison and suite.comparison.regraded:
            template = "The outputs of {} were graded anew by today's {} in {}, to compare like with like."
            yield say(template, baseline, _few(suite.comparison.regraded), suite.title)
        if suite.comparison and suite.comparison.not_regraded:
            template = "Some outputs of {} in {} could not be graded anew, and are not compared: {}."
            yield say(template, baseline, suite.title, from_prose(suite.comparison.not_regraded))
        if suite.comparison and suite.comparison.served_before:
            now = sorted({model for trial in suite.trials for model in trial.served})
            was = suite.comparison.served_before
            yield say("{} was answered by {}; on {} it was {}.", suite.title, _few(now), baseline, _few(was))
        for metric in suite.metrics:
            if suite.gate and metric.gate and metric.under and metric.change and metric.change.under_before:
                template = "{} in {} is under its threshold on {} too. Fix it, or lower the threshold."
                yield say(template, metric.key, suite.title, baseline)
    if run.answers in ("record", "replay"):
        yield from _unseen_calls(run)
    if run.private:
        yield say("Case text and model replies are left out.")


def _unseen_calls(run: Run) -> Iterator[Sentence]:
    def is_unseen(suite: SuiteResult) -> bool:
        answered = [trial for trial in suite.trials if trial.answered and trial.exit_status is None]
        seen = (trial.served or not all(each.judge for each in trial.replies) for trial in answered)
        return bool(answered) and not any(seen)

    if unseen := [suite.title for suite in run.suites if is_unseen(suite)]:
        done = {"record": "recorded", "replay": "replayed"}.get(run.answers, "reused")
        template = f"No model call of {{}} was seen, so none was {done}. Wrap a provider's SDK with {{}}."
        yield say(template, _few(unseen, 10), "ai_eval.replay.recorded")


def asides(run: Run) -> Iterator[Sentence]:
    """What this comparison can and can't see."""
    if run.answers == "reuse":
        yield from _unseen_calls(run)
    compared = [
        suite for suite in run.suites if suite.gate and suite.comparison and suite.comparison.compared
    ]
    thinnest = min((suite.comparison.baseline_rounds for suite in compared if suite.comparison), default=5)
    if thinnest < 5 and run.rechecked:
        yield say(
            f"The baseline has {pluralize(thinnest, 'trial')} a case, so a flaky case can look broken. "
            "Record it with {} for a firmer one.",
            "--repeats 5",
        )
    sights = [
        say(f"{{}} can see {'none' if visible >= 1 else f'about {visible * 100:.0f} points'}", suite.title)
        for suite in compared
        if (
            visible := max(
                (each.change.visible_drop or 0 for each in suite.metrics if each.gate and each.change),
                default=0,
            )
        )
    ]
    if sights:
        these = "This suite is" if len(sights) == 1 else "These suites are"
        drop = f"a drop of {run.gate.mean_drop * 100:.3g} points spread over all cases"
        template = f"{these} too small to see {drop}: {{}}. A case that breaks outright is seen at any size."
        yield say(template, joined(sights[:20], "; "))


def _few(names: list[str], most: int = 3) -> Sentence:
    more = [say(f"{len(names) - most:,} more")] if len(names) > most else []
    return joined([say("{}", each) for each in names[:most]] + more, ", ")


def describe_edit(edit: Edit) -> Sentence:
    cases = len(edit.cases)
    match edit.kind:
        case "threshold_lowered":
            went = f"went from {bar(edit.before or 0)} to {bar(edit.after or 0)}"
            return say(f"the threshold of {{}} in {{}} {went}", edit.name, edit.suite)
        case "gate_loosened":
            return say(f"{{}} went from {edit.before} to {edit.after}".lower(), edit.name)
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
    return say(f"{what} {{}} ({{}})", edit.suite, _few(edit.cases))

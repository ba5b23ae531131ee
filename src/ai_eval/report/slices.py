"""What the report says about slices and critical cases."""

from collections import defaultdict
from collections.abc import Iterator

from ai_eval.core.findings import SliceResult
from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.rules import SuiteRules, settings_with
from ai_eval.core.run import Run
from ai_eval.core.settings import GateSettings
from ai_eval.core.slices import SliceName
from ai_eval.gate.slices import MIN_BROKEN
from ai_eval.report.words import Name, Sentence, from_to, joined, name, plain, say
from ai_eval.util.values import pluralize, text_of

_FILLED = 0.8
"""The share of a tag or class that broken cases must make up, for a report to point it out."""
_MAX_POINTED_OUT = 3
_FEW_CRITICAL_TRIALS = 20


def slice_label(slice_name: SliceName) -> Sentence:
    """Returns a slice's name, as in "tag `de`". A private run has only a digest for any other value."""
    if slice_name.by == "tags":
        return say("tag {}", slice_name.key)
    kind = name(slice_name.by.removeprefix("metadata."), quiet=True, limit=40)
    return say("{} {}", kind, slice_name.value or f"#{slice_name.key[:6]}")


def slices_text(case: CaseRecord) -> str:
    """Returns how a list of cases marks this one, as in "critical, tag billing, language de"."""
    labels = [plain(slice_label(slice_name)) for slice_name in case.slices]
    return ", ".join(["critical", *labels] if case.critical else labels)


def stands_out(suite: SuiteResult) -> bool:
    """Tells whether the worst slice fell so much further than its suite that the headline names both."""
    worst = suite.slices[0]
    overall = next((metric.change for metric in suite.metrics if metric.key == worst.metric), None)
    return not worst.change or not overall or worst.change.drop >= 2 * overall.drop


def describe_worst_slice(run: Run, suite: SuiteResult) -> Sentence:
    """Returns the headline's words for a suite with a slice that is red."""
    result: SliceResult = suite.slices[0]
    sentence = say("{} in {}", slice_label(result.name), suite.title)
    examples = [*result.broken, *result.fall_carried_by]
    if examples and not result.name.value and result.name.by != "tags":
        sentence += say(" (the slice of {})", examples[0])
    change = result.change
    if change and result.regressed:
        sentence.append(f" fell {from_to(change)}")
        if len(suite.metrics) > 1:
            sentence += say(" on {}", result.metric)
    if result.too_many_broke:
        verb = "broke" if run.rechecked else "regressed (unconfirmed)"
        sentence.append(f": {len(result.broken):,} of its {pluralize(result.size, 'case')} {verb}")
    if others := len({each.name.identity for each in suite.slices if each.is_red}) - 1:
        sentence.append(f" (with {pluralize(others, 'more slice')})")
    return sentence


def slice_warnings(run: Run, baseline: Name) -> Iterator[Sentence]:
    """Yields what a reader should know about slices and critical cases that the gate could not guard."""
    for suite in run.suites:
        if not suite.gate or not suite.comparison:
            continue
        yield from _filled_groups(run, suite)
        trials = suite.comparison.critical_baseline_trials
        wanted = min(settings_with(run.gate, suite.rules).critical_repeats, _FEW_CRITICAL_TRIALS)
        if 0 < trials < wanted and run.rechecked:
            template = (
                f"A critical case of {{}} has only {pluralize(trials, 'trial')} on {{}}, "
                "so a fall to being right half the time may be missed."
            )
            yield say(template, suite.title, baseline)
    yield from _unused_settings(run)


def _unused_settings(run: Run) -> Iterator[Sentence]:
    """Yields a remark for each setting that guards no case. Only a run of everything can tell for [gate]."""
    if run.selection.some_cases or run.controls:
        return
    for suite in run.suites:
        if suite.rules:
            yield from _unused_in(suite.rules, suite.cases, say("of {}", suite.title))
    if run.selection.everything:
        yield from _unused_in(run.gate, [case for suite in run.suites for case in suite.cases], say("at all"))


def _unused_in(
    rules: GateSettings | SuiteRules, cases: list[CaseRecord], where: Sentence
) -> Iterator[Sentence]:
    in_use = {slice_name.by for case in cases for slice_name in case.slices}
    for by in rules.slice_by or ():
        if by not in in_use:
            yield say("No case {} is sliced by {}, so that guards nothing.", where, by)
    if rules.critical_tags and not any(case.critical for case in cases):
        yield say("No case {} has one of the {}, so they guard nothing.", where, "critical_tags")


def _filled_groups(run: Run, suite: SuiteResult) -> Iterator[Sentence]:
    """Points out the tags and classes that broke as a whole, where the suite is not sliced by them."""
    if len(suite.regressed) < MIN_BROKEN:
        return
    gating = {metric.key for metric in suite.metrics if metric.gate}
    findings = [finding for finding in suite.findings if finding.metric in gating]
    regressed = set(suite.regressed)
    worse = regressed | {finding.case for finding in findings if finding.status == "unconfirmed"}
    # A case that did not pass on the baseline could not break.
    was_failing = {
        each.case for each in findings if each.status in ("already_failing", "flaky", "flaky_before")
    }
    cases = [case for case in suite.cases if case.id in worse or case.id not in was_failing]
    if 2 * len(worse) > len(cases):
        return
    sliced_by = settings_with(run.gate, suite.rules).slice_by
    for by in ("tags", "expected"):
        filled = [
            (value, case_ids)
            for value, case_ids in ({} if by in sliced_by else _group(cases, by)).items()
            if len(case_ids & regressed) >= 1
            and len(case_ids & worse) >= max(MIN_BROKEN, _FILLED * len(case_ids))
        ]
        filled.sort(key=lambda group: -len(group[1]))
        labels = [slice_label(SliceName(by, value, value)) for value, _ in filled[:_MAX_POINTED_OUT]]
        if labels:
            template = "The cases that broke in {} fill {}. With {} under {}, that alone is red."
            yield say(template, suite.title, joined(labels, ", "), f'slice_by = ["{by}"]', "[gate]")


def _group(cases: list[CaseRecord], by: str) -> dict[str, set[str]]:
    members = defaultdict(set)
    for case in cases:
        if by == "tags":
            for tag in case.tags:
                members[tag].add(case.id)
        elif case.expected is not None:
            members[text_of(case.expected)].add(case.id)
    return members

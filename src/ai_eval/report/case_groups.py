"""Lists the cases of a run by what happened to them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ai_eval.core.findings import GOT_WORSE, Finding
from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.gate.causes import has_too_many_errors
from ai_eval.report.dumps import case_name, places_carrying_fall, trial_counts, worst_findings
from ai_eval.report.words import (
    Name,
    Sentence,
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


def case_groups(run: Run, baseline: Name) -> list[CaseGroup]:
    """Returns the cases that are worth naming, grouped by what happened to them, worst first."""
    titles: dict[str, Sentence] = {
        "broke": say("broke"),
        "carrying_fall": say("fell, and brought the mean down"),
        "unconfirmed": say("worse but unconfirmed"),
        "worse": say("worse in some trials"),
        "failing": say("newly under the threshold" if run.baseline else "under the threshold"),
        "drifted": say("worse on {}'s code too (drift)", baseline),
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

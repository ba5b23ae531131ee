"""Picks the cases that a report shows in full. Such a showing of a case is called its dump."""

import math
import shlex
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from ai_eval.core.findings import Finding, Status, is_below
from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Trial, group_by_case
from ai_eval.gate.causes import has_too_many_errors
from ai_eval.gate.statistics import is_binary, mean
from ai_eval.report.errors import ErrorGroup
from ai_eval.report.panels import Section
from ai_eval.report.rows import Result
from ai_eval.report.trial_sections import TrialSections
from ai_eval.report.turns import texts_in
from ai_eval.report.words import Name, Sentence, name, say, visible
from ai_eval.util.images import without_base64
from ai_eval.util.values import pluralize, text_of

_WORST_FIRST: tuple[Status, ...] = (
    "broke", "unconfirmed", "worse", "failing", "drifted",
    "noise", "flaky", "flaky_before", "already_failing", "fixed"
)  # fmt: skip
_NOTABLE: tuple[Status, ...] = ("broke", "unconfirmed", "failing")
_STATUS_SUFFIXES: dict[Status, str] = {
    "unconfirmed": " (unconfirmed)",
    "drifted": " (drift)",
    "noise": " (noise)",
    "flaky": " (flaky)",
    "flaky_before": " (flaky)",
    "already_failing": " (already failing)",
}
_ERROR_RANK = -1
_MAX_NAMED_FOR_ERROR = 5
_SECTION_CHARACTERS = 1500
_SECTION_CHARACTERS_FOR_CHOSEN_CASES = 20_000


@dataclass(frozen=True)
class Dump:
    """What a reviewer needs to see of one case, or of several that have the same error."""

    result: Result
    rank: int
    """Dumps with a lower rank are shown first."""
    suite: Name
    summary: Sentence
    sections: list[Section]
    command: str
    """The command that runs this case alone. It is empty if the suite has no eval module."""
    carries_fall: bool = False


def case_name(case: CaseRecord) -> Name:
    """Returns a case's label, else an id that someone chose, else the start of its input."""
    has_generated_id = case.id == case.input_digest and case.input is not None
    fallback = _start_of(case) if has_generated_id and not case.label else case.id
    return name(case.label or fallback, quiet=True, limit=60)


def _start_of(case: CaseRecord) -> str:
    if turns := texts_in(case.input):
        return " / ".join(turns)
    return text_of(without_base64(case.input))


def error_summary(trial: Trial) -> Name:
    """Returns the first line of a trial's error."""
    return name((trial.error or "").partition("\n")[0], quiet=True, limit=120)


def _rank(finding: Finding) -> int:
    return _WORST_FIRST.index(finding.status)


def drop_of(finding: Finding | None) -> float:
    """Returns how far a case's mean lies below its mean on the baseline, or 0 if it has none there."""
    if not finding or not finding.before or not finding.after:
        return 0.0
    return round(mean(finding.before) - mean(finding.after), 9)


def places_carrying_fall(suite: SuiteResult) -> set[tuple[str, str]]:
    """Returns the metric key and case id of each case that carries the fall of a mean."""
    carried_by = suite.comparison.fall_carried_by if suite.comparison else {}
    return {(key, case_id) for key, case_ids in carried_by.items() for case_id in case_ids}


def _worst_first(suite: SuiteResult) -> list[Finding]:
    """Sorts by status. Critical cases lead, then those that carry a fall, then the largest drops."""
    carrying = places_carrying_fall(suite)
    critical = set(suite.comparison.broken_critical if suite.comparison else ())

    def order(finding: Finding) -> tuple[int, bool, bool, float]:
        carries_fall = (finding.metric, finding.case) in carrying
        return _rank(finding), finding.case not in critical, not carries_fall, -drop_of(finding)

    return sorted(suite.findings, key=order)


def worst_findings(suite: SuiteResult) -> dict[str, Finding]:
    """Returns the worst finding of each case, by its id. A metric that gates wins over one that does not."""
    gating = {metric.key for metric in suite.metrics if metric.gate}
    worst: dict[str, Finding] = {}
    for finding in sorted(_worst_first(suite), key=lambda finding: finding.metric not in gating):
        worst.setdefault(finding.case, finding)
    return worst


def trial_counts(finding: Finding, baseline: Name) -> Sentence:
    """Returns how a case's trials went, as in "5 of 5 on main, 0 of 12 here"."""
    binary = is_binary([*finding.before, *finding.after])

    def tally(grades: list[float]) -> str:
        if binary or not grades:
            return f"{sum(grades):.0f} of {len(grades)}"
        return f"{mean(grades):.2f} over {len(grades)} trials" if len(grades) > 1 else f"{mean(grades):.2f}"

    if finding.before:
        why = f" ({finding.ungraded})" if finding.ungraded else ""
        counts = say(f"{tally(finding.before)} on {{}}, {tally(finding.after)} here{why}", baseline)
        if finding.on_base:
            counts += say(f", {tally(finding.on_base)} on {{}}'s code now", baseline)
        return counts
    return say(f"{tally(finding.after)} passed" if binary else tally(finding.after))


class SuiteDumps:
    """Picks the cases of one suite that most need a look, and makes their dumps."""

    def __init__(self, run: Run, suite: SuiteResult, baseline: Name, room: int | None = None) -> None:
        """`room` is the number of characters that each section may take."""
        self._run = run
        self._suite = suite
        self._baseline = baseline
        self._cases = {case.id: case for case in suite.cases}
        self._thresholds = {metric.key: metric.threshold for metric in suite.metrics}
        self._carrying_fall = places_carrying_fall(suite)
        default_room = _SECTION_CHARACTERS_FOR_CHOSEN_CASES if run.selection.cases else _SECTION_CHARACTERS
        self._sections = TrialSections(run, suite, baseline, room or default_room)

    @cached_property
    def _trials(self) -> dict[str, list[Trial]]:
        return group_by_case(self._suite.trials)

    def worst(self, errors: list[ErrorGroup]) -> tuple[list[Dump], int]:
        """Returns up to `max_dumps` dumps, worst first, and how many more there are.

        `errors` are the run's groups whose example is in this suite.
        """
        findings = self._findings_to_dump()
        max_dumps = self._run.report.max_dumps
        dumps = [self._error_dump(group) for group in sorted(errors, key=self._error_rank)[:max_dumps]]
        dumps += [self._finding_dump(finding) for finding in findings[:max_dumps]]
        shown = sorted(dumps, key=lambda dump: dump.rank)[:max_dumps]
        return shown, len(errors) + len(findings) - len(shown)

    def _findings_to_dump(self) -> list[Finding]:
        """Returns one finding for each case that fails or got worse, worst first."""
        by_case: dict[str, Finding] = {}
        for finding in _worst_first(self._suite):
            if finding.ungraded == "errored":
                continue  # the dump of its error shows it
            is_notable = finding.status in (*_NOTABLE, "already_failing") or self._carries_fall(finding)
            if is_notable or self._is_under_threshold(finding):
                by_case.setdefault(finding.case, finding)
        return [finding for finding in by_case.values() if self._trials[finding.case]]

    def _carries_fall(self, finding: Finding) -> bool:
        return (finding.metric, finding.case) in self._carrying_fall

    def _is_under_threshold(self, finding: Finding) -> bool:
        return bool(finding.after) and is_below(mean(finding.after), self._thresholds[finding.metric])

    def _is_nothing_new(self, group: ErrorGroup) -> bool:
        """Returns whether the error is old and did no harm. One that was rare before can break a case."""
        return group.is_old and not group.got_worse and not self._run.mostly_errors

    def _error_rank(self, group: ErrorGroup) -> int:
        """An error comes first, unless it is tolerated and so decides nothing."""
        if self._is_nothing_new(group):
            return _WORST_FIRST.index("already_failing")
        decides = self._run.verdict == "error" or has_too_many_errors(self._run) or group.got_worse
        return _ERROR_RANK if decides else _WORST_FIRST.index("failing")

    def _error_dump(self, group: ErrorGroup) -> Dump:
        """Returns one dump for the cases that have the same error, with the first as the example."""
        cases = list(group.cases.values())
        sections = self._rest_of_error(group.example)
        affected: Sentence = [case_name(cases[0])]
        if len(cases) > 1:
            in_suites = f" in {group.suite_count} suites" if group.suite_count > 1 else ""
            affected = [pluralize(len(cases), "case") + in_suites]
            sections.append(self._sections.text("Cases", _listed_cases(group)))
        summary = say("{}: {}", affected, error_summary(group.example))
        result: Result = "error" if self._suite.gate else "warn"
        if self._is_nothing_new(group):
            summary.append(_STATUS_SUFFIXES["already_failing"])
            result = "info"
        return self._dump(
            cases[0],
            result=result,
            rank=self._error_rank(group),
            summary=summary,
            sections=sections + self._sections.of_trial(cases[0], group.example, None),
        )

    def _rest_of_error(self, trial: Trial) -> list[Section]:
        """Returns the error's section, without a first line that the dump's summary shows in full."""
        first_line, _, other_lines = (trial.error or "").partition("\n")
        if error_summary(trial).text != first_line:
            return [self._sections.error(trial)]
        rest = f"{other_lines}\n{trial.traceback}"
        return [self._sections.text("Error", rest)] if rest.strip() else []

    def _finding_dump(self, finding: Finding) -> Dump:
        """Returns the dump of the case's worst trial on the finding's metric."""
        case = self._cases[finding.case]
        trial = min(self._trials[case.id], key=lambda trial: _grade_order(trial, finding.metric))
        summary = say("{}: {}", case_name(case), trial_counts(finding, self._baseline))
        dump = self._dump(
            case,
            result=self._finding_result(finding),
            rank=_rank(finding),
            summary=[*summary, _STATUS_SUFFIXES.get(finding.status, "")],
            sections=self._sections.of_trial(case, trial, finding),
        )
        return replace(dump, carries_fall=self._carries_fall(finding))

    def _finding_result(self, finding: Finding) -> Result:
        counts_against_run = finding.status == "failing" or finding.case in self._suite.regressed
        carries_fall = self._carries_fall(finding)
        if (counts_against_run or carries_fall) and self._suite.gate and self._run.verdict != "pass":
            return "fail"
        return "warn" if finding.status in _NOTABLE or carries_fall else "info"

    def _dump(
        self, case: CaseRecord, *, result: Result, rank: int, summary: Sentence, sections: list[Section]
    ) -> Dump:
        return Dump(result, rank, name(self._suite.title), summary, sections, self._command(case))

    def _command(self, case: CaseRecord) -> str:
        module = self._suite.module
        if not module or ".eval." not in module or len(module + case.id) >= 1000:
            return ""
        # A path or an id that starts with a dash must not be read as a flag.
        arguments = ["ai-eval", f"./{module}" if module.startswith("-") else module]
        arguments += [f"--case={case.id}"] if case.id.startswith("-") else ["--case", case.id]
        if self._run.controls:
            arguments.append("--controls")
        if self._run.answers == "replay":
            arguments.append("--replay")
        return visible(shlex.join(arguments))


def _listed_cases(group: ErrorGroup) -> str:
    """Returns the names of the group's first cases. If they are of several suites, each suite has a line."""
    names_by_suite = defaultdict(list)
    for (title, _), case in islice(group.cases.items(), _MAX_NAMED_FOR_ERROR):
        names_by_suite[title].append(case_name(case).text)
    text = "\n".join(
        (f"{name(title).text}: " if group.suite_count > 1 else "") + ", ".join(names)
        for title, names in names_by_suite.items()
    )
    more = len(group.cases) - _MAX_NAMED_FOR_ERROR
    return f"{text}, and {more:,} more" if more > 0 else text


def _grade_order(trial: Trial, metric: str) -> float:
    """Returns a key that sorts flagged grades first, then low ones, and trials without a grade last."""
    grade = trial.grade(metric)
    if not grade or grade.grade is None or grade.error:
        return math.inf
    return grade.grade - grade.flagged

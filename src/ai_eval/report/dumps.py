"""The dumps: for each case that needs a look, what a reviewer needs to see."""

import difflib
import re
import shlex
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ai_eval.core.results import CaseRecord, Finding, Status, SuiteResult, Trial, Work, is_below
from ai_eval.core.run import Run
from ai_eval.gate.statistics import is_binary, mean
from ai_eval.report import paths
from ai_eval.report.panels import Section
from ai_eval.report.rows import Result
from ai_eval.report.words import Name, Sentence, grade_text, name, say, value_text, visible
from ai_eval.trial.steps import peak_of
from ai_eval.util.values import pluralize, text_of

_WORST_FIRST: tuple[Status, ...] = (
    "broke", "unconfirmed", "failing", "noise", "flaky", "flaky_before", "already_failing", "fixed"
)  # fmt: skip
_REMARKS: dict[Status, str] = {
    "unconfirmed": " (unconfirmed)",
    "noise": " (noise)",
    "flaky": " (flaky)",
    "flaky_before": " (flaky)",
    "already_failing": " (already failing)",
}
_ROOM, _ROOM_FOR_CHOSEN_CASES = 1500, 20_000


@dataclass(frozen=True)
class Dump:
    result: Result
    rank: int
    suite: Name
    summary: Sentence
    sections: list[Section]
    command: str


def case_name(case: CaseRecord) -> Name:
    """Its label, else an id that someone chose, else the start of its input."""
    unnamed = case.id == case.input_digest and case.input is not None
    return name(case.label or (text_of(case.input) if unnamed else case.id), quiet=True, limit=60)


def worst_findings(suite: SuiteResult) -> dict[str, Finding]:
    """One for each case. A metric that gates speaks before one that does not."""
    gating = {metric.key for metric in suite.metrics if metric.gate}
    worst: dict[str, Finding] = {}
    for finding in sorted(
        suite.findings, key=lambda each: (each.metric not in gating, _WORST_FIRST.index(each.status))
    ):
        worst.setdefault(finding.case, finding)
    return worst


def counts(finding: Finding, baseline: Name) -> Sentence:
    """Such as "5 of 5 on main, 0 of 12 here"."""
    binary = is_binary([*finding.before, *finding.after])

    def side(grades: list[float]) -> str:
        if binary or not grades:
            return f"{sum(grades):.0f} of {len(grades)}"
        return f"{mean(grades):.2f}" + (f" over {len(grades)} trials" if len(grades) > 1 else "")

    if finding.before:
        return say(f"{side(finding.before)} on {{}}, {side(finding.after)} here", baseline)
    return say(f"{side(finding.after)} passed" if binary else side(finding.after))


class SuiteDumps:
    def __init__(self, run: Run, suite: SuiteResult, baseline: Name) -> None:
        self._run = run
        self._suite = suite
        self._baseline = baseline
        self._cases = {case.id: case for case in suite.cases}
        self._thresholds = {metric.key: metric.threshold for metric in suite.metrics}
        self._room = _ROOM_FOR_CHOSEN_CASES if run.selection.cases else _ROOM
        self._trials: dict[str, list[Trial]] = defaultdict(list)
        for trial in suite.trials:
            self._trials[trial.case].append(trial)
        self._uses_files = any(trial.work and trial.work.changed for trial in suite.trials)

    def worst(self) -> tuple[list[Dump], int]:
        """Up to `max_dumps`, and how many more there are."""
        errors = self._errors_by_cause()
        findings = sorted(self._findings(), key=lambda each: _WORST_FIRST.index(each.status))
        most = self._run.report.max_dumps
        shown = [self._of_errors(trials) for trials in errors[:most]]
        shown += [self._of_finding(finding) for finding in findings[: most - len(shown)]]
        return shown, len(errors) + len(findings) - len(shown)

    def _errors_by_cause(self) -> list[list[Trial]]:
        by_cause: dict[str, list[Trial]] = defaultdict(list)
        for trial in self._suite.trials:
            if trial.error:
                # Numbers such as a request's id tell errors of one cause apart; an HTTP status does matter.
                by_cause[re.sub(r"(?<!HTTP )\b[\w-]*\d[\w-]*", "#", trial.error[:300])].append(trial)
        return sorted(by_cause.values(), key=len, reverse=True)

    def _findings(self) -> Iterator[Finding]:
        due: dict[str, Finding] = {}
        for finding in sorted(self._suite.findings, key=lambda each: _WORST_FIRST.index(each.status)):
            below = finding.after and is_below(mean(finding.after), self._thresholds[finding.metric])
            if below or finding.status in ("broke", "unconfirmed", "failing", "already_failing"):
                due.setdefault(finding.case, finding)
        return (finding for finding in due.values() if self._trials[finding.case])

    def _of_errors(self, trials: list[Trial]) -> Dump:
        trial = trials[0]
        cases = [self._cases[id] for id in dict.fromkeys(each.case for each in trials)]
        cause = name((trial.error or "").partition("\n")[0], quiet=True, limit=120)
        who = say("{}", case_name(cases[0])) if len(cases) == 1 else say(pluralize(len(cases), "case"))
        sections = [self._section("Error", f"{trial.error}\n{trial.traceback}")]
        if len(cases) > 1:
            sections.append(self._section("Cases", ", ".join(case_name(case).text for case in cases[:200])))
        sections += self._about(cases[0], trial, None)
        return self._dump(
            "error" if self._suite.gate else "warn", -1, say("{}: {}", who, cause), sections, cases[0]
        )

    def _of_finding(self, finding: Finding) -> Dump:
        def grade(trial: Trial) -> tuple[bool, float]:
            found = trial.grade(finding.metric)
            return (
                (False, found.grade - found.flagged)
                if found and found.grade is not None and not found.error
                else (True, 0)
            )

        case = self._cases[finding.case]
        trial = min(self._trials[case.id], key=grade)
        summary = say(
            f"{{}}: {{}}{_REMARKS.get(finding.status, '')}", case_name(case), counts(finding, self._baseline)
        )
        decides = self._run.verdict != "pass" and (
            finding.status == "failing" or case.id in self._suite.regressed
        )
        result: Result = (
            "fail"
            if decides and self._suite.gate
            else "warn"
            if finding.status in _WORST_FIRST[:3]
            else "info"
        )
        return self._dump(
            result, _WORST_FIRST.index(finding.status), summary, self._about(case, trial, finding), case
        )

    def _dump(
        self, result: Result, rank: int, summary: Sentence, sections: list[Section], case: CaseRecord
    ) -> Dump:
        command = ""
        if (module := self._suite.module) and ".eval." in module and len(module + case.id) < 1000:
            flag = [f"--case={case.id}"] if case.id.startswith("-") else ["--case", case.id]
            flag += ["--controls"] if self._run.controls else []
            command = visible(
                shlex.join(["ai-eval", f"./{module}" if module.startswith("-") else module, *flag])
            )
        return Dump(result, rank, name(self._suite.title), summary, sections, command)

    def _about(self, case: CaseRecord, trial: Trial, finding: Finding | None) -> list[Section]:
        if self._run.private:
            return []
        sections = [self._section("Input", value_text(case.input))]
        if case.expected is not None:
            sections.append(self._section("Expected", value_text(case.expected)))
        if trial.answered:
            sections.append(self._output(trial, finding))
        sections += self._path(trial)
        for grade in trial.scores:
            is_low = grade.grade is not None and is_below(grade.grade, self._thresholds.get(grade.key, 1))
            if not grade.error and (is_low or grade.flagged or (finding and grade.key == finding.metric)):
                told = [
                    grade.label,
                    grade.comment,
                    None if grade.details is None else value_text(grade.details),
                ]
                title = say(
                    f"{{}} gave {grade_text(grade.grade or 0, self._thresholds.get(grade.key, 0))}", grade.key
                )
                sections.append(Section(title, self._cut("\n".join(filter(None, told)))))
        for heading, log in (("Standard error", trial.stderr), ("Logs", trial.logs)):
            if log and self._run.report.logs:
                sections.append(self._section(heading, log))
        return sections[:16]

    def _path(self, trial: Trial) -> Iterator[Section]:
        if trial.work and (trial.work.changed or trial.exit_status is not None or self._uses_files):
            yield self._section("Changed files", _changed_files(trial.work))
            if trial.work.diff:
                yield Section(["Diff"], self._cut(trial.work.diff, 2), "diff")
        if trial.steps:
            yield self._section("Steps", paths.listing(trial.steps))
        for grade in trial.scores:
            if peak := peak_of(grade):
                title = say("{} by step" + ": it ended below its own peak" * peak.was_lost, grade.key)
                best = f"\n{value_text(peak.output_of(trial))}" if peak.was_lost else ""
                yield Section(title, self._cut(paths.summary(grade, peak) + best))

    def _output(self, trial: Trial, finding: Finding | None) -> Section:
        now = value_text(trial.output)
        if not finding or finding.output_before is None:
            return self._section("Output", now)
        if (before := value_text(finding.output_before)) == now:
            return Section(say("Output (the same on {})", self._baseline), self._cut(now))
        return Section(say("Output (− {}, + here)", self._baseline), self._diff(before, now), "diff")

    def _diff(self, before: str, now: str) -> str:
        def lines(text: str) -> list[str]:
            parts = visible(text[:50_000]).split("\n")[:500]
            return [
                each for part in parts for each in (textwrap.wrap(part, 100) if len(part) > 200 else [part])
            ]

        diff = list(difflib.unified_diff(lines(before), lines(now), n=2, lineterm=""))[3:]
        if not diff:  # they differ only past what we compare
            return self._cut(textwrap.indent(now, "  "))
        return self._cut(
            "\n".join("…" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in diff)
        )

    def _section(self, title: str, body: str) -> Section:
        return Section([title], self._cut(body) or "(empty)")

    def _cut(self, text: str, rooms: int = 1) -> str:
        """Keeps both ends: the cause of an error is often on its last line."""
        text = text.strip("\n")
        half = rooms * self._room // 2
        head = "\n".join(text[:half].split("\n")[: half // 40])
        tail = "\n".join(text[-half:].split("\n")[-(half // 40) :])
        if (left_out := len(text) - len(head) - len(tail)) > 40:
            text = f"{head}\n… {left_out:,} characters left out …\n{tail}"
        return visible(text)


def _changed_files(work: Work) -> str:
    lines = [
        f"{each.path}: {each.change}, +{each.lines_added:,} −{each.lines_removed:,}"
        for each in work.files
        if each.kind != "folder"
    ]
    more = [f"and {work.changed - len(lines):,} more"] if work.changed > len(lines) else []
    return "\n".join(lines + more) or "(none)"

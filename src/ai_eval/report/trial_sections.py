"""The sections of a dump: what is shown of one trial, such as its input, output, steps and grades."""

import sys
from collections.abc import Iterator

from msgspec.structs import replace

from ai_eval.core.classes import EXPECTED_CLASS
from ai_eval.core.findings import Finding, is_below
from ai_eval.core.requests import RequestComparison
from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Trial, Work
from ai_eval.report import paths
from ai_eval.report.output_diff import output_diff
from ai_eval.report.panels import Section
from ai_eval.report.retrieved import retrieved_section
from ai_eval.report.turns import conversation_section, numbered_turns, texts_in
from ai_eval.report.words import Name, grade_text, say, value_text, visible
from ai_eval.trial.steps import peak_of
from ai_eval.util.images import with_image_named

UNCUT = sys.maxsize // 4
"""The room in which nothing is cut."""
_MAX_SECTIONS = 16
_CHARACTERS_PER_LINE = 40
"""When a text is cut, each line counts as at least this long, so that short lines can't fill a screen."""


class TrialSections:
    """Makes the sections for the trials of one suite. Each is cut to about `room` characters."""

    def __init__(self, run: Run, suite: SuiteResult, baseline: Name, room: int) -> None:
        self._run = run
        self._baseline = baseline
        self._room = room
        self._has_conversations = bool(suite.conversation_digest)
        self._requests = suite.request_comparison or RequestComparison()
        self._thresholds = {metric.key: metric.threshold for metric in suite.metrics}
        self._suite_changes_files = any(trial.work and trial.work.changed for trial in suite.trials)

    def of_trial(self, case: CaseRecord, trial: Trial, finding: Finding | None) -> list[Section]:
        """Returns the sections of a trial, in the order that they are read. A private run has none."""
        if self._run.private:
            return []
        sections = list(self._input(case, trial, finding))
        if case.expected is not None:
            sections.append(self.text("Expected", value_text(case.expected)))
        if trial.retrievals:
            sections.append(self._retrieved(trial, finding))
        if trial.answered:
            sections.append(self._output(trial, finding))
        if trial.thinking:
            sections.append(self.text("Thinking", trial.thinking))
        sections += self.files(trial)
        sections += self._steps(trial)
        sections += self._grades(trial, finding)
        sections += self._against_baseline(trial)
        sections += self._logs(trial)
        return sections if self._room == UNCUT else sections[:_MAX_SECTIONS]

    def error(self, trial: Trial) -> Section:
        """Returns the section with a trial's error and its traceback."""
        return self.text("Error", f"{trial.error}\n{trial.traceback}")

    def text(self, title: str, body: str) -> Section:
        """Returns a section with our own title over untrusted text."""
        return Section([title], self.cut(body) or "(empty)")

    def cut(self, text: str, room: int | None = None) -> str:
        """Cuts a long text in the middle, since the cause of an error is often on its last line."""
        text = text.strip("\n")
        half = (room or self._room) // 2
        max_lines = half // _CHARACTERS_PER_LINE
        head = "\n".join(text[:half].split("\n")[:max_lines])
        tail = "\n".join(text[-half:].split("\n")[-max_lines:])
        left_out = len(text) - len(head) - len(tail)
        if left_out > _CHARACTERS_PER_LINE:
            text = f"{head}\n… {left_out:,} characters left out …\n{tail}"
        return visible(text)

    def _input(self, case: CaseRecord, trial: Trial, finding: Finding | None) -> Iterator[Section]:
        """Yields the input, and any conversation. That takes the place of a list of turns, if it has all."""
        turns = trial.conversation
        script = texts_in(case.input) if self._has_conversations else None
        if script is None:
            if not turns or not isinstance(case.input, list):
                yield self.text("Input", value_text(case.input))
        elif len(turns) < len(script):
            yield self.text("Input", numbered_turns(script))
        if turns:
            before = finding.conversation_before if finding else ()
            section = conversation_section(turns, before, self._baseline, 2 * self._room)
            yield replace(section, body=self.cut(section.body, room=3 * self._room))

    def _retrieved(self, trial: Trial, finding: Finding | None) -> Section:
        before = finding.retrievals_before if finding else ()
        section = retrieved_section(trial.retrievals, before, self._baseline, self._run.report.requests)
        return replace(section, body=self.cut(section.body))

    def _output(self, trial: Trial, finding: Finding | None) -> Section:
        """Returns the output, as a diff against the baseline's where that is known and differs."""
        now = value_text(with_image_named(trial.output, trial.image_at()))
        if not finding or finding.output_before is None:
            return self.text("Output", now)
        image_before = next(iter(finding.image_before.values()), b"")
        before = value_text(with_image_named(finding.output_before, image_before))
        if before == now:
            return Section(say("Output (the same on {})", self._baseline), self.cut(now))
        return Section(
            say("Output (− {}, + here)", self._baseline), self.cut(output_diff(before, now)), "diff"
        )

    def files(self, trial: Trial) -> Iterator[Section]:
        """Yields what the trial changed in its workdir. No change is worth saying where one was likely."""
        work = trial.work
        if work and (work.changed or trial.exit_status is not None or self._suite_changes_files):
            yield self.text("Changed files", _changed_files(work))
            if work.diff:
                yield Section(["Diff"], self.cut(work.diff, room=2 * self._room), "diff")

    def _steps(self, trial: Trial) -> Iterator[Section]:
        """Yields the list of steps, and a chart for each metric that graded every step."""
        if trial.steps:
            yield self.text("Steps", paths.numbered_steps(trial))
        for grade in trial.scores:
            if peak := peak_of(grade):
                title = say("{} by step", grade.key)
                body = paths.peak_summary(grade, peak)
                if peak.was_lost:
                    title.append(": it ended below its own peak")
                    if (best := peak.output_of(trial)) is not None:
                        body += f"\n{value_text(best)}"
                yield Section(title, self.cut(body))

    def _grades(self, trial: Trial, finding: Finding | None) -> Iterator[Section]:
        """Yields what the evaluator said of each grade that is low, flagged or the finding's own."""
        for grade in trial.scores:
            is_low = grade.grade is not None and is_below(grade.grade, self._thresholds.get(grade.key, 1))
            is_of_finding = finding is not None and grade.key == finding.metric
            if grade.error or not (is_low or grade.flagged or is_of_finding):
                continue
            shown_grade = grade_text(grade.grade or 0, self._thresholds.get(grade.key, 0))
            action = "skipped it" if grade.grade is None else f"gave {shown_grade}"
            details = None if grade.details is None else value_text(grade.details)
            body = "\n".join(filter(None, [grade.label, grade.comment, details]))
            if isinstance(grade.details, dict) and list(grade.details) == [EXPECTED_CLASS]:
                body = grade.comment or body  # The comment of `classify` names both classes.
            yield Section(say(f"{{}} {action}", grade.key), self.cut(body))

    def _against_baseline(self, trial: Trial) -> Iterator[Section]:
        """Yields where the trial left the baseline's path, and changes of request that no panel shows."""
        if parting := self._requests.partings.get(trial.case):
            is_shown = parting.attempt == trial.attempt
            which = "The trials part" if is_shown else f"Trial {parting.attempt} parts"
            title = say(f"{which} at step {parting.step} (− {{}}, + here)", self._baseline)
            yield Section(title, self.cut(parting.diff), "diff")
        if diff := self._requests.other_changes.get(trial.case):
            yield Section(say("Request (− {}, + here)", self._baseline), self.cut(diff), "diff")

    def _logs(self, trial: Trial) -> Iterator[Section]:
        for title, log in (("Standard error", trial.stderr), ("Logs", trial.logs)):
            if log and self._run.report.logs:
                yield self.text(title, log)


def _changed_files(work: Work) -> str:
    lines = [
        f"{file.path}: {file.change}, +{file.lines_added:,} −{file.lines_removed:,}"
        for file in work.files
        if file.kind != "folder"
    ]
    if work.changed > len(lines):
        lines.append(f"and {work.changed - len(lines):,} more")
    return "\n".join(lines) or "(none)"

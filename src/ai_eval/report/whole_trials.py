"""Shows all that is stored of a trial, with nothing cut: its requests, steps, outcome and logs."""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from ai_eval.core.blobs import FINAL
from ai_eval.core.results import SuiteResult
from ai_eval.core.retrieval import ranking_of
from ai_eval.core.run import Run
from ai_eval.core.trial import Grade, Step, Trial, group_by_case
from ai_eval.report.panels import Figure, Section
from ai_eval.report.trial_sections import UNCUT, TrialSections
from ai_eval.report.turns import conversation_section
from ai_eval.report.words import grade_text, name, plain, ranges_text, say, value_text, visible
from ai_eval.trial.transcript import ShownRequest, read_transcript, shared_messages
from ai_eval.trial.transcript_store import TranscriptReader
from ai_eval.util.images import image_stand_in, image_type
from ai_eval.util.values import pluralize

_BASELINE = name("the baseline")


class TrialGroup(NamedTuple):
    """Trials of one case that went just the same way, as a page shows them under one heading."""

    title: str
    grades: str
    requests: list[Section]
    sections: list[Section]


class WholeTrials:
    """Makes the sections of one suite's trials, of those on the base commit, and of its pairwise judge."""

    def __init__(self, run: Run, suite: SuiteResult, with_logs: bool) -> None:
        self._run = run
        self._with_logs = with_logs
        self._sections = TrialSections(run, suite, _BASELINE, room=UNCUT)
        on_base = suite.on_base.trials if suite.on_base else []
        self._reader = TranscriptReader([*suite.trials, *on_base])
        self._trials = {"": group_by_case(suite.trials), " on the base": group_by_case(on_base)}
        self._judgements = group_by_case(suite.preferences)

    def of_case(self, case_id: str) -> Iterator[tuple[str, Trial]]:
        """Yields each trial of a case, after the words that say where it ran if that was not here."""
        for place, by_case in self._trials.items():
            yield from ((place, trial) for trial in by_case.get(case_id, ()))

    def alike(self, case_id: str) -> list[TrialGroup]:
        """Returns all of a case's trials, with those that went just the same way in one group."""
        alike: dict[Hashable, tuple[str, list[Section], list[Trial]]] = {}
        for place, trial in self.of_case(case_id):
            sections = list(self.sections(trial))
            key = (place, trial.requests, *((plain(section.title), section.body) for section in sections))
            alike.setdefault(key, (place, sections, []))[-1].append(trial)
        return [self._group(*each) for each in alike.values()]

    def groups(self, case_id: str, shown: Iterable[Section]) -> list[TrialGroup]:
        """Returns a case's trials for a page. There are none if they would add no text to what is `shown`."""
        if self._run.private:
            return []
        groups = self.alike(case_id)
        if judgement := self.judgement(case_id):
            groups.append(TrialGroup("The pairwise judge", "against the first variant", [], judgement))
        known = {"", *(section.body for section in shown)}
        adds_text = any(
            part.body not in known for group in groups for part in group.requests + group.sections
        )
        return groups if adds_text or len(groups) > 1 else []

    def _group(self, place: str, sections: list[Section], trials: list[Trial]) -> TrialGroup:
        first = trials[0]
        attempts = ranges_text(trial.attempt for trial in trials)
        grades = "errored" if first.error else " · ".join(plain(_grade(each).title) for each in first.scores)
        title = f"{'Trials' if len(trials) > 1 else 'Trial'} {attempts}{place}"
        return TrialGroup(title, grades, list(self.requests(first)), sections)

    def requests(self, trial: Trial) -> Iterator[Section]:
        """Yields each request. What it repeats of the one before is named, and not shown again."""
        transcript = read_transcript(self._reader.read(trial.requests)) if trial.requests else None
        previous = ShownRequest()
        for number, request in enumerate(transcript.requests if transcript else [], 1):
            if number > 1 and request.options == previous.options:
                lines = [f"(the model, settings and tools of request {number - 1})"]
            else:
                lines = [_passage(*option) for option in request.options]
            if repeated := shared_messages(request, previous):
                lines.append(f"({pluralize(repeated, 'message')} as in request {number - 1})")
            lines += [_passage(*message) for message in request.messages[repeated:]]
            yield whole_text(f"Request {number}", "\n".join(lines))
            previous = request

    def sections(self, trial: Trial) -> Iterator[Section]:
        """Yields what the trial did and gave, every grade that it got, and what it logged."""
        if trial.conversation:
            turns = conversation_section(trial.conversation, (), _BASELINE, UNCUT)
            yield whole_text("Conversation", turns.body)
        yield from self._retrieved_texts(trial)
        checkpoints = {checkpoint.step for checkpoint in trial.checkpoints}
        for number, step in enumerate(trial.steps, 1):
            if text := _step_text(step, number in checkpoints):
                yield whole_text(f"Step {number}", text)
        yield from _images(trial)
        if trial.thinking:
            yield whole_text("Thinking", trial.thinking)
        if trial.answered and not self._run.private:
            yield whole_text("Output", value_text(trial.output))
        if trial.error:
            yield self._sections.error(trial)
        yield from self._sections.files(trial)
        yield from map(_grade, trial.scores)
        if trial.fields:
            yield whole_text("Fields", value_text(trial.fields))
        for title, log in (("Standard error", trial.stderr), ("Logs", trial.logs)):
            if log and self._with_logs:
                yield whole_text(title, log.rstrip("\n"))

    def judgement(self, case_id: str) -> list[Section]:
        """Returns what the pairwise judge said of a case."""
        sections: list[Section] = []
        for trial in self._judgements.get(case_id, ()):
            sections += [self._sections.error(trial)] if trial.error else map(_grade, trial.scores)
        return sections

    def _retrieved_texts(self, trial: Trial) -> Iterator[Section]:
        """Texts that were seen without being reported are shown only where requests, which hold them, are."""
        with_text = self._run.report.requests or all(retrieval.reported for retrieval in trial.retrievals)
        lines = []
        for rank, document in enumerate(ranking_of(trial.retrievals), 1):
            label = f"{rank}. {', '.join(document.ids) or '(no id)'}"
            lines.append(_passage(label, document.text) if with_text and document.text else label)
        if lines:
            yield whole_text("Retrieved", "\n".join(lines))


def whole_text(title: str, text: str) -> Section:
    """Returns a section with our own title over untrusted text."""
    return Section([title], visible(text) or "(empty)")


def _passage(label: str, text: str) -> str:
    """Returns a text after its label: on the same line, or indented below it if it has several."""
    return f"{label}:\n  " + text.replace("\n", "\n  ") if "\n" in text else f"{label}: {text}"


def _step_text(step: Step, kept_files: bool) -> str:
    parts = (("tool", step.tool), ("arguments", step.args), ("result", step.result), ("output", step.output))
    lines = [_passage(label, value_text(value)) for label, value in parts if value is not None]
    return "\n".join([*lines, "(checkpoint)"] if kept_files else lines)


def _images(trial: Trial) -> Iterator[Section]:
    figures = []
    for step in sorted((image.step for image in trial.images), key=lambda step: (step == FINAL, step)):
        if image_type(content := trial.image_at(step)):
            figures.append(Figure("Output" if step == FINAL else f"Step {step}", content))
    if figures:
        body = "\n".join(f"{figure.caption}: {image_stand_in(figure.image)}" for figure in figures)
        yield Section(["Images" if len(figures) > 1 else "Image"], body, figures=tuple(figures))


def _grade(grade: Grade) -> Section:
    action = "skipped it" if grade.grade is None else f"gave {grade_text(grade.grade)}"
    details = None if grade.details is None else value_text(grade.details)
    steps = enumerate(grade.steps, 1)
    by_step = ", ".join(
        f"{grade_text(score)} at step {number}" for number, score in steps if score is not None
    )
    body = "\n".join(filter(None, [grade.label, grade.comment, details, by_step]))
    return Section(say(f"{{}} {action}", grade.key), visible(body))

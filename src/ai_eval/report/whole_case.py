"""Shows one case with nothing cut: each of its trials, with the requests and the steps."""

from collections.abc import Iterator

from ai_eval.core.request_store import TranscriptReader
from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Trial
from ai_eval.report.dumps import case_name
from ai_eval.report.panels import Panel, Paragraphs, Section, Sections
from ai_eval.report.trial_sections import UNCUT, TrialSections
from ai_eval.report.uncut import passage, step_text
from ai_eval.report.words import grade_text, name, say, value_text, visible
from ai_eval.trial.transcript import ShownRequest, read_transcript, shared_messages
from ai_eval.util.values import pluralize


def case_panels(run: Run, suite: SuiteResult, case: CaseRecord) -> Iterator[Panel]:
    """Yields a panel for the case, and one for each of its trials."""
    title = say("{} · {}", suite.title, case_name(case))
    trials = [trial for trial in suite.trials if trial.case == case.id]
    if run.private:
        yield Panel(Paragraphs([["The run is private, so it holds only the grades."]]), title)
    else:
        given = [_section("Input", value_text(case.input))]
        if case.expected is not None:
            given.append(_section("Expected", value_text(case.expected)))
        yield Panel(Sections(given), title)
    sections = TrialSections(run, suite, name("the baseline"), room=UNCUT)
    reader = TranscriptReader(suite.trials)
    first_attempts: dict[str, int] = {}
    for trial in trials:
        first = first_attempts.setdefault(trial.requests, trial.attempt)
        if trial.requests and first != trial.attempt:
            shown = [Section([f"Requests: the same as in trial {first}"], "")]
        else:
            transcript = read_transcript(reader.read(trial.requests))
            shown = list(_requests(transcript.requests if transcript else []))
        shown += [_section(f"Step {number}", step_text(step)) for number, step in enumerate(trial.steps, 1)]
        shown += _outcome(run, trial, sections)
        yield Panel(Sections(shown), [f"Trial {trial.attempt}"])
    if not run.private and not run.report.requests and any(trial.usage for trial in trials):
        advice = say("To keep the requests too, set {} under {}.", "requests = true", "[report]")
        yield Panel(Paragraphs([advice]))


def _section(title: str, text: str) -> Section:
    return Section([title], visible(text) or "(empty)")


def _requests(requests: list[ShownRequest]) -> Iterator[Section]:
    """Yields each request. What it repeats of the one before is named, and not shown again."""
    previous = ShownRequest()
    for number, request in enumerate(requests, 1):
        if number > 1 and request.options == previous.options:
            lines = [f"(the model, settings and tools of request {number - 1})"]
        else:
            lines = [passage(*option) for option in request.options]
        if repeated := shared_messages(request, previous):
            lines.append(f"({pluralize(repeated, 'message')} as in request {number - 1})")
        lines += [passage(*message) for message in request.messages[repeated:]]
        yield _section(f"Request {number}", "\n".join(lines))
        previous = request


def _outcome(run: Run, trial: Trial, sections: TrialSections) -> Iterator[Section]:
    """Yields what the trial gave, every grade that it got, and what it logged."""
    if trial.thinking:
        yield _section("Thinking", trial.thinking)
    if trial.answered and not run.private:
        yield _section("Output", value_text(trial.output))
    if trial.error:
        yield sections.error(trial)
    yield from sections.files(trial)
    for grade in trial.scores:
        action = "skipped it" if grade.grade is None else f"gave {grade_text(grade.grade)}"
        details = None if grade.details is None else value_text(grade.details)
        body = "\n".join(filter(None, [grade.label, grade.comment, details]))
        yield Section(say(f"{{}} {action}", grade.key), visible(body))
    fields = value_text(trial.fields) if trial.fields else ""
    for title, text in (("Fields", fields), ("Standard error", trial.stderr), ("Logs", trial.logs)):
        if text:
            yield _section(title, text.rstrip("\n"))

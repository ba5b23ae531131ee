"""The sections that show in full what a dump gives only as a diff, a line or an excerpt."""

from collections.abc import Iterator

from ai_eval.core.findings import Finding
from ai_eval.core.retrieval import ranking_of
from ai_eval.core.run import Run
from ai_eval.core.trial import Step, Trial
from ai_eval.report.panels import Section
from ai_eval.report.words import Name, Sentence, say, value_text, visible


def uncut_sections(
    run: Run, shown: Trial, trials: list[Trial], finding: Finding | None, baseline: Name
) -> Iterator[Section]:
    """Yields them for the trial that a dump shows, and then the errors of its case's other trials."""
    if run.private:
        return
    if finding and finding.output_before is not None and shown.answered:
        before, now = value_text(finding.output_before), value_text(shown.output)
        if before != now:
            yield _section(say("Whole output on {}", baseline), before)
            yield _section(["Whole output here"], now)
    if shown.steps:
        steps = [f"Step {number}\n{step_text(step)}" for number, step in enumerate(shown.steps, 1)]
        yield _section(["Whole steps"], "\n\n".join(steps))
    # Texts that were seen without being reported are shown only where requests, which hold them too, are.
    if run.report.requests or all(retrieval.reported for retrieval in shown.retrievals):
        ranked = enumerate(ranking_of(shown.retrievals), 1)
        if texts := [f"{rank}. {document.text}" for rank, document in ranked if document.text]:
            yield _section(["Whole retrieved texts"], "\n\n".join(texts))
    errors = {shown.error}
    for trial in trials:
        if trial.error and trial.error not in errors:
            errors.add(trial.error)
            yield _section([f"Error of trial {trial.attempt}"], f"{trial.error}\n{trial.traceback}".rstrip())


def passage(label: str, text: str) -> str:
    """Returns a text after its label: on the same line, or indented below it if it has several."""
    return f"{label}:\n  " + text.replace("\n", "\n  ") if "\n" in text else f"{label}: {text}"


def step_text(step: Step) -> str:
    parts = (("tool", step.tool), ("arguments", step.args), ("result", step.result), ("output", step.output))
    return "\n".join(passage(label, value_text(value)) for label, value in parts if value is not None)


def _section(title: Sentence, text: str) -> Section:
    return Section(title, visible(text) or "(empty)")

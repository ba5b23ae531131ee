"""Shows one case with nothing cut: each of its trials, with the requests and the steps."""

from collections.abc import Iterator

from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.report.dumps import case_name
from ai_eval.report.panels import Panel, Paragraphs, Section, Sections
from ai_eval.report.turns import numbered_turns, texts_in
from ai_eval.report.whole_trials import WholeTrials, whole_text
from ai_eval.report.words import say, value_text


def case_panels(run: Run, suite: SuiteResult, case: CaseRecord) -> Iterator[Panel]:
    """Yields a panel for the case, and one for each way that its trials went."""
    title = say("{} · {}", suite.title, case_name(case))
    trials = [trial for trial in suite.trials if trial.case == case.id]
    if run.private:
        yield Panel(Paragraphs([["The run is private, so it holds only the grades."]]), title)
    else:
        given = [whole_text("Input", _input_text(suite, case))]
        if case.expected is not None:
            given.append(whole_text("Expected", value_text(case.expected)))
        yield Panel(Sections(given), title)
    whole = WholeTrials(run, suite, with_logs=True)
    first_with: dict[tuple[str, ...], str] = {}
    for group in whole.alike(case.id):
        requests = group.requests
        first = first_with.setdefault(tuple(request.body for request in requests), group.title)
        if requests and first != group.title:
            requests = [Section([f"Requests: the same as in {first.lower()}"], "")]
        yield Panel(Sections([*requests, *group.sections]), [group.title])
    if judgement := whole.judgement(case.id):
        yield Panel(Sections(judgement), ["The pairwise judge"])
    if not run.private and not run.report.requests and any(trial.usage for trial in trials):
        advice = say("To keep the requests too, set {} under {}.", "requests = true", "[report]")
        yield Panel(Paragraphs([advice]))


def _input_text(suite: SuiteResult, case: CaseRecord) -> str:
    script = texts_in(case.input) if suite.conversation_digest else None
    return numbered_turns(script) if script else value_text(case.input)

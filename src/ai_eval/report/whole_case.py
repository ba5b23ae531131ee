"""Shows one case with nothing cut: each of its trials, with the requests and the steps."""

from collections.abc import Iterator

from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.report.dumps import case_name
from ai_eval.report.panels import Panel, Paragraphs, Section, Sections
from ai_eval.report.whole_trials import WholeTrials, whole_text
from ai_eval.report.words import say, value_text


def case_panels(run: Run, suite: SuiteResult, case: CaseRecord) -> Iterator[Panel]:
    """Yields a panel for the case, and one for each of its trials."""
    title = say("{} · {}", suite.title, case_name(case))
    trials = [trial for trial in suite.trials if trial.case == case.id]
    if run.private:
        yield Panel(Paragraphs([["The run is private, so it holds only the grades."]]), title)
    else:
        given = [whole_text("Input", value_text(case.input))]
        if case.expected is not None:
            given.append(whole_text("Expected", value_text(case.expected)))
        yield Panel(Sections(given), title)
    whole = WholeTrials(run, suite, with_logs=True)
    first_with: dict[str, str] = {}
    for place, trial in whole.of_case(case.id):
        which = f"{trial.attempt}{place}"
        first = first_with.setdefault(trial.requests, which)
        if trial.requests and first != which:
            requests = [Section([f"Requests: the same as in trial {first}"], "")]
        else:
            requests = list(whole.requests(trial))
        yield Panel(Sections([*requests, *whole.sections(trial)]), [f"Trial {which}"])
    if judgement := whole.judgement(case.id):
        yield Panel(Sections(judgement), ["The pairwise judge"])
    if not run.private and not run.report.requests and any(trial.usage for trial in trials):
        advice = say("To keep the requests too, set {} under {}.", "requests = true", "[report]")
        yield Panel(Paragraphs([advice]))

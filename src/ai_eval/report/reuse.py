"""Remarks on recorded replies: where they came from, and why some could not answer."""

from collections.abc import Iterator

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.report.words import Sentence, age, joined, name, say
from ai_eval.trial.volatile import volatile_setting

_MOST_HOSTS = 10


def reuse_warnings(run: Run) -> Iterator[Sentence]:
    """Yields the reasons why calls went live that a recording should have answered."""
    if any(trial.missed_format_1 for suite in run.suites for trial in suite.trials):
        went_live = "Some model calls went live: an earlier ai-eval, which did not see them, recorded "
        if run.answers == "replay":
            yield say(went_live + "the cassette. Record it again with {}.", "--record")
        else:
            yield say(went_live + "the baseline. The next run on main will record it again.")
    for suite in run.suites:
        yield from _volatile_advice(suite)


def _volatile_advice(suite: SuiteResult) -> Iterator[Sentence]:
    """Yields a remark if most cases missed because of text that varies. One case may have been edited."""
    missed = [trial.volatile for trial in suite.trials if trial.volatile]
    if len(missed) * 2 <= len(suite.cases):
        return
    texts = list({found.pattern: found for trial_texts in missed for found in trial_texts}.values())
    texts = [found for found in texts if found.pattern]
    if not texts:
        yield _advice_on_other_text(suite)
        return
    examples: list[Sentence] = [[name(found.text)] for found in texts if found.text]
    yield say(
        "The requests of {} were not reused, though they differ from the baseline's only in {}. "
        "If that changes on every run, add {} under {}; it takes effect once the baseline has it too.",
        suite.title,
        joined(examples, ", ") if examples else say("a date, a time or an id"),
        name(volatile_setting(texts), limit=500),
        "[recording]",
    )


def _advice_on_other_text(suite: SuiteResult) -> Sentence:
    """Returns the remark for text that is no date or id. Only a run that keeps requests can quote it."""
    cause = "The requests of {} were not reused, and they differ even between the baseline's own trials"
    setting = say("{} under {}", "volatile", "[recording]")
    if suite.request_comparison and (lines := suite.request_comparison.varying):
        examples = joined([[name(line, limit=250)] for line in lines], " and ")
        return say(cause + ", as in {}. Set that text aside with {}.", suite.title, examples, setting)
    advice = ". Run {} and then {} to see the text that varies, and set it aside with {}."
    return say(cause + advice, suite.title, "--record", "--replay", setting)


def age_of_replies(run: Run) -> Iterator[Sentence]:
    """Yields a remark if some reused replies are older than the baseline, which took them over itself."""
    trials = (trial for suite in run.suites for trial in suite.trials)
    oldest = min((reply.made for trial in trials for reply in trial.replies if reply.made), default=None)
    if oldest and run.baseline and oldest < run.baseline.started:
        yield say(f"The oldest reused reply is {age((run.started - oldest).total_seconds())}.")


def reused_hosts(run: Run) -> Iterator[Sentence]:
    """Yields a remark that names the hosts whose replies were reused, as one of them may be under test."""
    hosts = sorted({host for suite in run.suites for trial in suite.trials for host in trial.reused_from})
    if hosts and run.answers == "reuse":
        shown: list[Sentence] = [[name(host)] for host in hosts[:_MOST_HOSTS]]
        if len(hosts) > _MOST_HOSTS:
            shown.append(say("more"))
        yield say(
            "Replies were reused from {}. List a service that is itself under test in {} under {}.",
            joined(shown, ", "),
            "live",
            "[recording]",
        )

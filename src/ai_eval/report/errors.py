"""Groups a run's errored trials by their cause, so that one cause is told once."""

from dataclasses import dataclass, field

from ai_eval.core.findings import GOT_WORSE
from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Trial
from ai_eval.trial.error_causes import cause_digest


@dataclass
class ErrorGroup:
    """The cases, of any suite, that errored in the same way."""

    suite: SuiteResult
    """The suite of `example`."""
    example: Trial
    is_old: bool
    """Whether the baseline has this error for these cases too."""
    cases: dict[tuple[str, str], CaseRecord] = field(default_factory=dict)
    """The cases by their suite's title and their id. The example's is the first."""
    got_worse: bool = False
    """Whether the error made some case count as worse than on the baseline."""

    @property
    def suite_count(self) -> int:
        return len({title for title, _ in self.cases})


def error_groups(run: Run) -> list[ErrorGroup]:
    """Returns a group for each cause, the largest first."""
    groups: dict[object, ErrorGroup] = {}
    for suite in run.suites:
        errored = [trial for trial in suite.trials if trial.error]
        if not errored:
            continue
        cases = {case.id: case for case in suite.cases}
        old = set(suite.comparison.old_errors if suite.comparison else ())
        worse = {
            finding.case
            for finding in suite.findings
            if finding.ungraded == "errored" and finding.status in GOT_WORSE
        }
        for trial in errored:
            is_old = trial.case in old
            key = trial.error_kind, cause_digest(trial), is_old, suite.gate
            group = groups.setdefault(key, ErrorGroup(suite, trial, is_old))
            group.cases[suite.title, trial.case] = cases[trial.case]
            group.got_worse |= trial.case in worse
    return sorted(groups.values(), key=lambda group: -len(group.cases))

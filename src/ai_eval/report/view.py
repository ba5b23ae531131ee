"""What a report says, whichever format draws it. The view is worked out from the run alone."""

from dataclasses import dataclass

from ai_eval.core.run import Run
from ai_eval.report import remarks
from ai_eval.report.case_groups import CaseGroup, case_groups
from ai_eval.report.classes import class_panels
from ai_eval.report.drift import drift_remarks
from ai_eval.report.dumps import Dump, SuiteDumps
from ai_eval.report.edits import describe_edit
from ai_eval.report.errors import error_groups
from ai_eval.report.expense_cases import expense_panels
from ai_eval.report.facts import facts
from ai_eval.report.headline import headline
from ai_eval.report.panels import Panel
from ai_eval.report.requests import request_panels
from ai_eval.report.rows import Result, Row, rows
from ai_eval.report.variants import variant_panels
from ai_eval.report.words import Name, Sentence, age, from_prose, name


@dataclass(frozen=True)
class BaselineLabel:
    """How the report names the baseline: by its branch and commit where it has them, else by its id."""

    name: Name
    commit: str | None
    age: str


@dataclass(frozen=True)
class View:
    """Everything that the report of one run says."""

    result: Result
    headline: Sentence
    against: BaselineLabel | None
    facts: list[str]
    """The size, time and cost of the run, in our own words."""
    warnings: list[Sentence]
    baseline_name: Name
    """What a sentence calls the baseline, as in "5 of 5 on main"."""
    baseline_heading: Name
    run_heading: str
    rows: list[Row]
    panels: list[Panel]
    """The further sections, which every format draws after the score table."""
    dumps: list[Dump]
    dumps_left_out: int
    drift_remarks: list[Sentence]
    groups: list[CaseGroup]
    edits_title: str
    edits: list[Sentence]
    asides: list[Sentence]
    """Remarks on what the comparison can and can't see."""


def view_of(run: Run) -> View:
    """Returns the view of a run."""
    branch = _baseline_branch(run)
    baseline_name = name(branch or "the baseline", quiet=True, limit=40)
    dumps, dumps_left_out = _worst_dumps(run, baseline_name)
    this_run = "This PR" if run.origin.pull_request else "This run"
    return View(
        result=run.verdict or "info",
        headline=headline(run),
        against=_baseline_label(run),
        facts=facts(run),
        warnings=[*map(from_prose, run.notes), *remarks.warnings(run, baseline_name)],
        baseline_name=baseline_name,
        baseline_heading=baseline_name if branch else name("Baseline", quiet=True),
        run_heading=this_run if run.baseline else "Mean",
        rows=rows(run),
        panels=[
            *request_panels(run, baseline_name),
            *class_panels(run, baseline_name),
            *expense_panels(run),
            *variant_panels(run),
        ],
        dumps=dumps,
        dumps_left_out=dumps_left_out,
        drift_remarks=list(drift_remarks(run, baseline_name)),
        groups=case_groups(run, baseline_name),
        edits_title="This PR changes the evals" if run.origin.pull_request else "The evals changed",
        edits=[describe_edit(edit) for edit in run.edits],
        asides=list(remarks.asides(run)),
    )


def _baseline_branch(run: Run) -> str | None:
    """Returns the baseline's branch, if its name tells the baseline apart from this run."""
    if not run.baseline:
        return None
    branch = run.baseline.origin.branch
    return branch if branch != run.origin.branch or run.origin.pull_request else None


def _baseline_label(run: Run) -> BaselineLabel | None:
    if not run.baseline:
        return None
    origin = run.baseline.origin
    seconds_old = (run.started - run.baseline.started).total_seconds()
    return BaselineLabel(name(origin.branch or run.baseline.id), origin.commit, age(seconds_old))


def _worst_dumps(run: Run, baseline_name: Name) -> tuple[list[Dump], int]:
    """Returns the dumps to show, worst first, and how many more there are."""
    if not run.report.dumps:
        return [], 0
    dumps: list[Dump] = []
    left_out = 0
    errors = error_groups(run)
    for suite in run.suites:
        own_errors = [group for group in errors if group.suite is suite]
        shown, more = SuiteDumps(run, suite, baseline_name).worst(own_errors)
        dumps += shown
        left_out += more
    return sorted(dumps, key=lambda dump: dump.rank), left_out

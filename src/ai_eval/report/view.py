"""What a report says, in order, whatever format draws it. It comes from the run alone."""

from dataclasses import dataclass

from ai_eval.core.run import Run
from ai_eval.report import remarks
from ai_eval.report.dumps import Dump, SuiteDumps
from ai_eval.report.headline import headline
from ai_eval.report.rows import Result, Row, rows
from ai_eval.report.variants import SideBySide, side_by_side
from ai_eval.report.words import Name, Sentence, age, from_prose, name


@dataclass(frozen=True)
class Against:
    """The baseline: by its branch and commit where it has them, else by its id."""

    name: Name
    commit: str | None
    age: str


@dataclass(frozen=True)
class View:
    result: Result
    headline: Sentence
    against: Against | None
    facts: list[str]
    warnings: list[Sentence]
    sides: tuple[Name, str]
    """The headings of the baseline's column and of ours."""
    rows: list[Row]
    side_by_side: list[SideBySide]
    dumps: list[Dump]
    dumps_left_out: int
    groups: list[remarks.Group]
    edits_title: str
    edits: list[Sentence]
    asides: list[Sentence]


def view_of(run: Run) -> View:
    theirs = run.baseline.origin if run.baseline else None
    branch = (
        theirs.branch if theirs and (theirs.branch != run.origin.branch or run.origin.pull_request) else None
    )
    baseline = name(branch or "the baseline", quiet=True, limit=40)
    against = None
    if run.baseline and theirs:
        known_as = name(theirs.branch or run.baseline.id)
        against = Against(known_as, theirs.commit, age((run.started - run.baseline.started).total_seconds()))
    dumps: list[Dump] = []
    left_out = 0
    for suite in run.suites if run.report.dumps else ():
        shown, more = SuiteDumps(run, suite, baseline).worst()
        dumps += shown
        left_out += more
    ours = "This PR" if run.origin.pull_request else "This run"
    return View(
        result=run.verdict or "info",
        headline=headline(run),
        against=against,
        facts=remarks.facts(run),
        warnings=[*map(from_prose, run.notes), *remarks.warnings(run, baseline)],
        sides=(baseline if branch else name("Baseline", quiet=True), ours if run.baseline else "Mean"),
        rows=rows(run),
        side_by_side=side_by_side(run),
        dumps=sorted(dumps, key=lambda dump: dump.rank),
        dumps_left_out=left_out,
        groups=remarks.groups(run, baseline),
        edits_title="This PR changes the evals" if run.origin.pull_request else "The evals changed",
        edits=[remarks.describe_edit(edit) for edit in run.edits],
        asides=list(remarks.asides(run)),
    )

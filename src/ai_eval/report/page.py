"""Draws the view as one HTML file that needs nothing else. The dashboard shows the same banner and report."""

import base64
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup
from msgspec.structs import replace

from ai_eval.core.blobs import MAX_BLOB_BYTES, Blobs, blob_digest
from ai_eval.core.findings import is_below
from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Grade
from ai_eval.report.cases import FATES, CaseOutcome, SuiteCases
from ai_eval.report.chart import chart
from ai_eval.report.dumps import case_name, drop_of
from ai_eval.report.hypertext import asset, macros, templates
from ai_eval.report.images import GIVEN_IMAGES, given_images
from ai_eval.report.layout import panels_above_dumps, panels_below_dumps
from ai_eval.report.panels import Section
from ai_eval.report.rows import Result
from ai_eval.report.slices import slices_text
from ai_eval.report.trial_sections import UNCUT
from ai_eval.report.view import View, view_of
from ai_eval.report.whole_trials import TrialGroup, WholeTrials
from ai_eval.report.words import grade_text, name, plain, visible
from ai_eval.util.images import image_as_data_url

_CASE_ORDER = ("error", "fail", "warn", "info", "pass")

_ShownGrade = tuple[str, Result]
"""The text of a grade, and the result that gives its colour."""


@dataclass
class _Shared:
    """What many cases may have in common, which the page holds once."""

    images: Blobs = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    """The number of each line of any request. Most of them are a prompt's."""
    room_for_given_images: int = MAX_BLOB_BYTES
    """The bytes left for the images in cases, since a whole dataset of photos would stall a browser."""


def html_pieces(run: Run) -> Iterator[str]:
    """Yields the page: the banner, the report, a chart and every case.

    It holds every output whole, so each case is made only when its turn comes.
    """
    view = _view_without_dumps(run)
    style = asset("page.css")
    script = asset("cases.js")
    shared = _Shared()
    return templates.get_template("page.html").generate(
        headline=plain(view.headline),
        style=Markup(style),
        style_hash=_policy_hash(style),
        script=Markup(script),
        script_hash=_policy_hash(script),
        banner=banner(run, view),
        report=_report(view),
        chart=chart(run, view),
        has_baseline=bool(view.against),
        suites=[name(suite.title).text for suite in run.suites],
        cases=_cases(run, view, shared),
        images=shared.images,
        lines=shared.lines,
        data_url=image_as_data_url,
    )


def banner(run: Run, view: View) -> Markup:
    """Returns the head of the page, with the verdict and where the run came from."""
    return Markup(macros("report.html").banner(run, view))


def report_html(run: Run, most_listed: int | None = None) -> Markup:
    """Returns what stands between the banner and the chart, with each list cut to `most_listed` items."""
    return _report(_view_without_dumps(run), most_listed)


def _view_without_dumps(run: Run) -> View:
    """Returns a view that picks no dumps, since a page's list of cases has one for every case."""
    return view_of(replace(run, report=replace(run.report, dumps=False)))


def _report(view: View, most_listed: int | None = None) -> Markup:
    panels = panels_above_dumps(view) + panels_below_dumps(view)
    return Markup(macros("report.html").report(view, panels, most_listed))


def _policy_hash(source: str) -> str:
    """Returns the hash by which a Content Security Policy allows this style sheet or script."""
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def _cases(run: Run, view: View, shared: _Shared) -> Iterator[dict[str, Any]]:
    """Yields every case, worst first, as the data that `cases.js` draws a screenful at a time."""
    fate_ranks = {fate: rank for rank, fate in enumerate(FATES)}
    suites = [_PageSuite(run, suite, view) for suite in run.suites]
    outcomes = [(index, outcome) for index, suite in enumerate(suites) for outcome in suite.cases.outcomes()]

    def order(entry: tuple[int, CaseOutcome]) -> tuple[float, ...]:
        index, outcome = entry
        return _CASE_ORDER.index(outcome.result), fate_ranks[outcome.fate], index, -drop_of(outcome.finding)

    for index, outcome in sorted(outcomes, key=order):
        yield {"suite": index, **suites[index].case_data(outcome, shared)}


class _PageSuite:
    """Makes the data of one suite's cases."""

    def __init__(self, run: Run, suite: SuiteResult, view: View) -> None:
        self.cases = SuiteCases(run, suite, view, UNCUT)
        self._whole = WholeTrials(run, suite, with_logs=run.report.logs)
        self._thresholds = {metric.key: metric.threshold for metric in suite.metrics}
        tags = ("new", "changed", "renamed")
        self._tags = {id: tag for tag in tags for id in getattr(suite.comparison, tag, ())}

    def case_data(self, outcome: CaseOutcome, shared: _Shared) -> dict[str, Any]:
        dump = self.cases.dump(outcome)
        sections = [
            section for section in (_given_images(outcome.case, shared), *dump.sections) if section.body
        ]
        places = {section.body: index for index, section in enumerate(sections)}
        return {
            "id": visible(outcome.case.id),
            "name": case_name(outcome.case).text,
            "result": outcome.result,
            "fate": FATES[outcome.fate],
            "tag": self._tags.get(outcome.case.id, ""),
            "summary": " · ".join(filter(None, [slices_text(outcome.case), plain(outcome.summary)])),
            "means": [
                [name(key).text, *_shown_score(mean, self._thresholds.get(key, 0))]
                for key, mean in outcome.means.items()
            ],
            "trials": list(_grades_by_trial(outcome, self._thresholds)),
            "sections": [_section_data(section, shared.images) for section in sections],
            "whole": [
                _group_data(group, places, shared) for group in self._whole.groups(outcome.case.id, sections)
            ],
            "command": dump.command,
        }


def _given_images(case: CaseRecord, shared: _Shared) -> Section:
    """Returns the images in a case while the page has room for them. The worst cases ask first."""
    section = given_images(case)
    new_images = {each.image for each in section.figures if blob_digest(each.image) not in shared.images}
    size = sum(map(len, new_images))
    if size > shared.room_for_given_images:
        return Section([GIVEN_IMAGES], "Left out, to keep this file small. `ai-eval serve` shows them.")
    shared.room_for_given_images -= size
    return section


def _section_data(section: Section, images: Blobs) -> list[Any]:
    """Returns the arguments of `block` in cases.js, and adds the section's images to `images`, each once."""
    figures = []
    for figure in section.figures:
        digest = blob_digest(figure.image)
        images[digest] = figure.image
        figures.append([figure.caption, digest])
    text = [plain(section.title), section.body, section.language]
    return [*text, figures] if figures else text


def _group_data(group: TrialGroup, places: dict[str, int], shared: _Shared) -> list[Any]:
    """Returns the arguments of `trialGroup` in cases.js. `places` has the index of each text in the dump."""
    blocks: list[list[Any]] = []
    for request in group.requests:
        numbers = [shared.lines.setdefault(line, len(shared.lines)) for line in request.body.split("\n")]
        blocks.append([plain(request.title), numbers, request.language])
    for section in group.sections:
        if section.body:
            title, body, *rest = _section_data(section, shared.images)
            blocks.append([title, places.get(body, body), *rest])
    return [group.title, group.grades, blocks]


def _grades_by_trial(
    outcome: CaseOutcome, thresholds: dict[str, float]
) -> Iterator[tuple[str, list[_ShownGrade]]]:
    """Yields each metric with the grade of each trial, unless the case had only one trial."""
    if len(outcome.trials) <= 1:
        return
    for key in outcome.means:
        grades = [_shown_grade(trial.grade(key), thresholds.get(key, 0)) for trial in outcome.trials]
        yield name(key).text, grades


def _shown_grade(grade: Grade | None, threshold: float) -> _ShownGrade:
    if not grade or grade.grade is None:
        return "skip", "info"
    if grade.error:
        return "error", "error"
    return _shown_score(grade.grade, threshold)


def _shown_score(score: float, threshold: float) -> _ShownGrade:
    return grade_text(score, threshold), "fail" if is_below(score, threshold) else "pass"

"""One HTML file that needs nothing else: the Markdown report, a chart, and every case."""

import sys
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ai_eval.core.results import SuiteResult, Trial, is_below
from ai_eval.core.run import Run
from ai_eval.report.cases import FATES, CaseOutcome, SuiteCases
from ai_eval.report.chart import chart
from ai_eval.report.dumps import case_name
from ai_eval.report.hypertext import asset, data_block, document, from_markdown, mark, sentence, text
from ai_eval.report.markdown import render_markdown
from ai_eval.report.view import View, view_of
from ai_eval.report.words import grade_text, name, plain, visible

_ROOM = 20_000
_RESULTS = ("error", "fail", "warn", "info", "pass")


def render_html(run: Run) -> str:
    run = replace(run, report=replace(run.report, dumps=False))  # the list of cases has them all
    view = view_of(run)
    report = render_markdown(run, limit=sys.maxsize).partition("\n")[2]  # the banner has its first line
    drawing = chart(run, view)
    body = f"""<a class="skip" href="#cases">Skip to the cases</a>
{banner(run, view)}
<main>
<section class="report" aria-label="Report">{from_markdown(report)}</section>
{drawing and f"<section><h2>{'Changes' if view.against else 'Scores'}</h2>{drawing}</section>"}
{case_list(run, view)}
</main>"""
    return document(f"AI eval: {plain(view.headline)}", body, asset("cases.js"))


def banner(run: Run, view: View) -> str:
    origin = run.origin
    about = [
        f"PR #{origin.pull_request}" if origin.pull_request else "",
        f"<code>{text(origin.branch)}</code>" if origin.branch else "",
        f"<code>{origin.commit[:7]}</code>" if origin.commit else "",
        f'<time datetime="{run.started.isoformat()}">{run.started:%Y-%m-%d %H:%M %Z}</time>',
        f"run <code>{run.id}</code>",
    ]
    return f"""<header class="banner {view.result}"><div>
<p class="verdict">{mark(view.result)} AI eval · {run.verdict or "shard"}</p>
<h1>{sentence(view.headline)}</h1>
<p class="about">{" · ".join(filter(None, about))}</p>
</div></header>"""


def case_list(run: Run, view: View) -> str:
    """The cases are data, which `cases.js` draws a screenful at a time."""
    ranks = {fate: rank for rank, fate in enumerate(FATES.values())}
    cases = [case for index, suite in enumerate(run.suites) for case in _cases(run, suite, index, view)]
    cases.sort(key=lambda case: (_RESULTS.index(case["result"]), ranks[case["fate"]]))
    suites = [name(suite.title).text for suite in run.suites]
    return f"""<section id="cases" class="cases" tabindex="-1"><h2>Cases</h2>
<p class="no-script">The list of cases needs JavaScript, which is off here. Save this file and open it.</p>
<div class="filters" role="search" hidden>
<input type="search" aria-label="Search the cases" aria-keyshortcuts="/"
 placeholder="Search ids, inputs and outputs">
<select aria-label="Suite"><option value="">All suites</option></select>
<div class="chips" role="group" aria-label="CaseOutcome"></div>
</div>
<p class="count" role="status"></p>
<div class="list"></div>
<button class="more" type="button" hidden></button>
{data_block("case-data", {"suites": suites, "cases": cases})}
</section>"""


def _cases(run: Run, suite: SuiteResult, index: int, view: View) -> Iterator[dict[str, Any]]:
    cases = SuiteCases(run, suite, view, _ROOM)
    thresholds = {metric.key: metric.threshold for metric in suite.metrics}
    lined_up = {id: fate for fate in ("new", "changed") for id in getattr(suite.comparison, fate, ())}
    for outcome in cases.outcomes():
        dump = cases.dump(outcome)
        yield {
            "suite": index,
            "id": visible(outcome.case.id),
            "name": case_name(outcome.case).text,
            "result": outcome.result,
            "fate": FATES[outcome.fate],
            "tag": lined_up.get(outcome.case.id, ""),
            "summary": plain(outcome.summary),
            "means": [
                [name(key).text, *_grade(mean, thresholds.get(key, 0))] for key, mean in outcome.means.items()
            ],
            "trials": list(_trials(outcome, thresholds)),
            "sections": [
                [plain(each.title), each.body, each.language] for each in dump.sections if each.body
            ],
            "command": dump.command,
        }


def _grade(grade: float, threshold: float) -> tuple[str, str]:
    return grade_text(grade, threshold), "fail" if is_below(grade, threshold) else "pass"


def _trials(
    outcome: CaseOutcome, thresholds: dict[str, float]
) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """For each metric, the grade of each trial."""

    def graded(trial: Trial, key: str) -> tuple[str, str]:
        grade = trial.grade(key)
        if not grade or grade.grade is None:
            return "skip", "info"
        return ("error", "error") if grade.error else _grade(grade.grade, thresholds.get(key, 0))

    for key in outcome.means if len(outcome.trials) > 1 else ():
        yield name(key).text, [graded(trial, key) for trial in outcome.trials]

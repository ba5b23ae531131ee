"""JUnit XML: a test for the verdict, for each metric and for each case. It is red exactly when the run is."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.report.cases import FATES, SuiteCases
from ai_eval.report.dumps import Dump
from ai_eval.report.rows import Result, Row
from ai_eval.report.view import View, view_of
from ai_eval.report.words import plain, visible

# What falls short without deciding is skipped, as an expected failure is in pytest: neither red nor green.
_TAGS: dict[Result, str] = {"fail": "failure", "error": "error", "warn": "skipped", "info": "skipped"}
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(run: Run) -> bytes:
    view = view_of(run)
    story = [" · ".join(view.facts), *map(plain, view.warnings), *map(plain, view.edits)]
    verdict = _test("ai-eval", "verdict", view.result, plain(view.headline), "\n".join(story))
    suites = [_suite("ai-eval", [verdict])]
    suites += [_suite(suite.title, list(_tests(run, suite, view))) for suite in run.suites]
    root = Element("testsuites", name="ai-eval", time=f"{run.seconds:.3f}")
    for count in ("tests", "failures", "errors"):
        root.set(count, str(sum(int(suite.attrib[count]) for suite in suites)))
    for suite in suites:
        suite.set("timestamp", f"{run.started:%Y-%m-%dT%H:%M:%S}")
    root.extend(suites)
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _tests(run: Run, suite: SuiteResult, view: View) -> Iterator[Element]:
    cases = SuiteCases(run, suite, view)
    for row in cases.rows:
        result = "pass" if row.result == "warn" else row.result  # as the terminal has it
        yield _test(f"{suite.title}.metrics", row.metric.text, result, _figures(row, view))
    for outcome in cases.outcomes():
        case = outcome.case
        # By its id and not its label, since CI systems keep a test's history by its name.
        message = ": ".join(filter(None, [FATES[outcome.fate], plain(outcome.summary)]))
        is_dumped = run.report.dumps and outcome.result != "pass"
        story = _story(cases.dump(outcome), case.label) if is_dumped else ""
        test = _test(f"{suite.title}.cases", case.id, outcome.result, message, story)
        test.set("time", f"{sum(trial.seconds for trial in outcome.trials):.3f}")
        if file := case.file or suite.module:
            test.set("file", visible(file))
        yield test


def _figures(row: Row, view: View) -> str:
    against = f", {view.baseline_heading.text} {row.before}, change {row.change}" if view.against else ""
    return f"{row.now} ({row.needs}){against}, scored {row.scored}"


def _story(dump: Dump, label: str | None) -> str:
    blocks = [label or "", *(f"{plain(each.title)}\n{each.body}".strip() for each in dump.sections)]
    return "\n\n".join(filter(None, [*blocks, dump.command and f"Run it\n{dump.command}"]))


def _test(group: str, name: str, result: Result, message: str, story: str = "") -> Element:
    test = Element("testcase", classname=_text(group), name=_text(name), time="0.000")
    if tag := _TAGS.get(result):
        SubElement(test, tag, message=_text(message)).text = _text(story or message)
    elif message != FATES["passed"]:
        SubElement(test, "system-out").text = _text(f"{message}\n{story}".strip())
    return test


def _text(text: str) -> str:
    """Valid in XML 1.0, and without the marker by which Jenkins and GitLab attach a file of the machine."""
    return re.sub(r"\[\[(?=ATTACHMENT\|)", "[ [", visible(text))


def _suite(name: str, tests: list[Element]) -> Element:
    seconds = sum(float(test.attrib["time"]) for test in tests)
    suite = Element("testsuite", name=_text(name), tests=str(len(tests)), time=f"{seconds:.3f}")
    for count, tag in _COUNTS.items():
        suite.set(count, str(sum(test.find(tag) is not None for test in tests)))
    suite.extend(tests)
    return suite

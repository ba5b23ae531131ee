"""Writes a run as JUnit XML, with a test for the verdict, for each metric and for each case."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.report.cases import FATES, SuiteCases
from ai_eval.report.dumps import Dump
from ai_eval.report.rows import Result, Row, with_parts
from ai_eval.report.view import View, view_of
from ai_eval.report.words import plain, visible

# What falls short without deciding is skipped, as an expected failure is in pytest: neither red nor green.
_TAGS: dict[Result, str] = {"fail": "failure", "error": "error", "warn": "skipped", "info": "skipped"}
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(run: Run) -> bytes:
    """Returns the XML file, which has a failure or an error exactly when the run is red."""
    view = view_of(run)
    details = [" · ".join(view.facts), *map(plain, (*view.warnings, *view.drift_remarks, *view.edits))]
    verdict = _test_element("ai-eval", "verdict", view.result, plain(view.headline), "\n".join(details))
    suites = [_suite_element("ai-eval", [verdict])]
    suites += [_suite_element(suite.title, list(_tests(run, suite, view))) for suite in run.suites]
    root = Element("testsuites", name="ai-eval", time=f"{run.seconds:.3f}")
    for count in ("tests", "failures", "errors"):
        root.set(count, str(sum(int(suite.attrib[count]) for suite in suites)))
    for suite in suites:
        suite.set("timestamp", f"{run.started:%Y-%m-%dT%H:%M:%S}")
    root.extend(suites)
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _tests(run: Run, suite: SuiteResult, view: View) -> Iterator[Element]:
    """Yields the tests of one suite: its metrics, and then its cases."""
    cases = SuiteCases(run, suite, view)
    for row in with_parts(cases.rows):
        result = "pass" if row.result == "warn" else row.result  # the terminal calls it a pass too
        yield _test_element(f"{suite.title}.metrics", row.metric.text, result, _figures(row, view))
    for outcome in cases.outcomes():
        case = outcome.case
        message = ": ".join(filter(None, [FATES[outcome.fate], plain(outcome.summary)]))
        is_dumped = run.report.dumps and outcome.result != "pass"
        details = _dump_text(cases.dump(outcome), case.label) if is_dumped else ""
        # A test is named by the case's id and not its label, since CI systems keep history by name.
        test = _test_element(f"{suite.title}.cases", case.id, outcome.result, message, details)
        test.set("time", f"{sum(trial.seconds for trial in outcome.trials):.3f}")
        if file := case.file or suite.module:
            test.set("file", visible(file))
        yield test


def _figures(row: Row, view: View) -> str:
    against = f", {view.baseline_heading.text} {row.before}, change {row.change}" if view.against else ""
    return f"{row.now} ({row.needs}){against}, scored {row.scored}"


def _dump_text(dump: Dump, label: str | None) -> str:
    blocks = [label or ""]
    blocks += [f"{plain(section.title)}\n{section.body}".strip() for section in dump.sections]
    if dump.command:
        blocks.append(f"Run it\n{dump.command}")
    return "\n\n".join(filter(None, blocks))


def _test_element(group: str, name: str, result: Result, message: str, details: str = "") -> Element:
    test = Element("testcase", classname=_xml_text(group), name=_xml_text(name), time="0.000")
    if tag := _TAGS.get(result):
        SubElement(test, tag, message=_xml_text(message)).text = _xml_text(details or message)
    elif message != FATES["passed"]:
        SubElement(test, "system-out").text = _xml_text(f"{message}\n{details}".strip())
    return test


def _xml_text(text: str) -> str:
    """Returns valid XML 1.0 text, without the marker by which Jenkins and GitLab attach files."""
    return re.sub(r"\[\[(?=ATTACHMENT\|)", "[ [", visible(text))


def _suite_element(name: str, tests: list[Element]) -> Element:
    seconds = sum(float(test.attrib["time"]) for test in tests)
    suite = Element("testsuite", name=_xml_text(name), tests=str(len(tests)), time=f"{seconds:.3f}")
    for count, tag in _COUNTS.items():
        suite.set(count, str(sum(test.find(tag) is not None for test in tests)))
    suite.extend(tests)
    return suite

"""The comment, as GitHub's own renderer draws it."""

import functools
import re
from html.parser import HTMLParser

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import as_github_renders

from ai_eval import Case, Score, Suite, run
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")
PIECES = [
    *("```", "`", "~~~", "</details>", "</summary>", "<script>", "<!--", "<img src=x>", "@team", "#12", "|", "\\"),
    *("\n", "\r", "\n\n", "\n::error::x", "##[error]", "\x1b[31m", "[a](http://b.example)", "www.a.example", "a@b.example"),
    *("**", "_", "# ", "- ", "    ", "&amp;", "=1+1", "\u2028", "\ud800", "\0", "a", " ", ":tada:", "$x$", "{}", "1. "),
]  # fmt: skip
TEXT_TAGS = ("code", "pre")  # how a text is set depends on its length and its characters
HOSTILE = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join)


class Outline(HTMLParser):
    """The tags of a page, and its text outside code."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.prose, self._in_code = [], "", 0
        self.feed(as_github_renders(markdown))

    def handle_starttag(self, tag, attributes):
        self._in_code += tag == "code"
        self.tags += [tag] * (tag not in TEXT_TAGS)

    def handle_endtag(self, tag):
        self._in_code -= tag == "code"
        self.tags += [f"/{tag}"] * (tag not in TEXT_TAGS)

    def handle_data(self, text):
        self.prose += "" if self._in_code else text


def report_with(text):
    def suite(broken):
        def task(number):
            print(text, "logged")
            if number == 2 and broken:
                raise ValueError(text)
            return f"{text} {broken}"

        def judge(index):
            return Score(text + "k", index > 0 or not broken, text + "c")

        cases = [Case(n, text + "e", id=f"{text}{n}", label=text + "l") for n in range(4 - broken)]
        return Suite(
            text + "s", cases, task=task, evaluators=[judge], matrix={"v": {text + "1": 1, text + "2": 2}}
        )

    return render_markdown(run(suite(True), baseline=run(suite(False))))


@functools.cache
def plain_tags():
    return Outline(report_with("plain")).tags


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)
@given(HOSTILE)
@pytest.mark.slow
def test_no_text_changes_the_structure_or_can_act(text):
    report = report_with(text)
    outline = Outline(report)
    assert outline.tags == plain_tags()
    assert not re.search(r"@\w|#\d|:tada:", outline.prose)
    assert not re.search("[\x00\x1b\r\u2028]", report)


@pytest.mark.slow
def test_two_thousand_long_failures_fit_and_keep_the_verdict_and_rows(project):
    project.write("ai-eval.toml", "[report]\nmax_dumps = 2000")
    cases = [Case("é" * 500 + str(n), "never", id=n) for n in range(1000)]
    result = run([Suite(name, cases, task=lambda text: "```\n" * 50 + text * 20) for name in ("one", "two")])
    for limit in (65_000, 1024**2, 1500):
        report = render_markdown(result, limit=limit)
        tags = Outline(report).tags
        assert len(report.encode()) <= limit
        assert (tags.count("details"), tags.count("tr")) == (tags.count("/details"), 3)
        assert (report.startswith("### ❌"), "did not fit" in report) == (True, True)


def test_rounding_never_shows_a_failing_mean_as_its_threshold():
    report = render_markdown(
        run(Suite("s", [Case("a")], task=str, evaluators=[lambda: 0.79999], threshold=0.8))
    )
    assert "is 79.999%, and needs 80%" in report


def test_errors_of_one_cause_are_one_entry_and_come_first():
    def task(number):
        if number:
            raise OSError(f"request req_{number} failed")

    report = render_markdown(run(Suite("s", [Case(n, "x") for n in range(30)], task=task)))
    summaries = re.findall("<summary>(.*)</summary>", report)
    assert "29 cases" in summaries[0]
    assert sum("OSError" in each for each in summaries) == 1


def test_the_log_holds_no_command_and_no_escape_code(project):
    project.module(
        f"TEXT = {''.join(PIECES)!r}\nsuite = Suite(TEXT, [Case(TEXT, 'never', label=TEXT)], task=lambda text: print(text) or text)"
    )
    out = project.run().out
    assert "error::x" in out
    assert not re.search(r"(?m)^\s*::|##\[|\x1b", out)

"""A section is written once, as a panel of the view, and every format draws it."""

import io
from dataclasses import replace
from html.parser import HTMLParser

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from support.exports import render_html, router

import ai_eval
from ai_eval.report import markdown, page, terminal
from ai_eval.report.panels import (
    Bullets,
    Mark,
    Movement,
    Panel,
    PanelColumn,
    Paragraphs,
    Section,
    Sections,
    Table,
    TitledBullets,
)
from ai_eval.report.view import view_of
from ai_eval.report.words import name, say

FOREIGN = '<details ontoggle="x()"><script>x()</script> <img src=x> [c](d) ![e](f) &amp;'
CONTENTS = [
    Table(
        [PanelColumn(""), PanelColumn("Slice"), PanelColumn("Change", numeric=True)],
        [[Mark("fail"), name(FOREIGN, quiet=True), Movement("−7.0", -1)]],
    ),
    Paragraphs([say("about {}", FOREIGN)]),
    Paragraphs([say("about {}", FOREIGN)], highlighted=True),
    Bullets([say("about {}", FOREIGN)]),
    TitledBullets([(say("first"), Bullets([say("about {}", FOREIGN)]))]),
    Sections([Section(say("Prompt"), f"- old\n+ {FOREIGN}", "diff")]),
    Sections([Section(say("Prompt"), FOREIGN)]),
]


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text = ""
        self.tags_and_attributes = set()
        self.feed(str(html))

    def handle_starttag(self, tag, attributes):
        self.tags_and_attributes |= {tag, *dict(attributes)}

    def handle_data(self, data):
        self.text += data


def text_of(html):
    parsed = Parsed(html)
    assert parsed.tags_and_attributes.isdisjoint({"script", "img", "a", "ontoggle"})
    return parsed.text


@pytest.fixture
def draw(library, monkeypatch):
    """Adds a panel to a run's view, and returns the text that a reader of each format sees."""
    run = ai_eval.run(router(cases=1))

    def draw(panel):
        for format in (markdown, page, terminal):
            monkeypatch.setattr(format, "view_of", lambda run: replace(view_of(run), panels=[panel]))
        log = io.StringIO()
        terminal.print_report(run, terminal.console_on(log))
        comment = markdown.render_markdown(run)
        assert page.report_html(run) in render_html(run)
        return [
            log.getvalue(),
            text_of(cmarkgfm.markdown_to_html_with_extensions(comment, Options.CMARK_OPT_UNSAFE, ["table"])),
            text_of(page.report_html(run)),
        ]

    return draw


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize("content", CONTENTS, ids=lambda content: type(content).__name__)
def test_every_format_draws_a_panel_and_its_text_stays_text(draw, content, folded):
    for text in draw(Panel(content, say("Moved in {}", "<b>x</b>"), footnote="A footnote.", folded=folded)):
        assert "Moved in <b>x</b>" in text
        assert FOREIGN in text
        assert "A footnote." in text


def test_an_empty_panel_is_drawn_nowhere(draw):
    for text in draw(Panel(Bullets([]), say("Nothing moved"))):
        assert "Nothing moved" not in text


def test_a_long_list_is_cut_with_a_count(library):
    run = ai_eval.run(router(wrong=range(5)))
    listed = text_of(page.report_html(run, most_listed=2))
    assert listed.count("0 of 1 passed") == 2
    assert "and 3 more" in listed
    assert text_of(page.report_html(run)).count("0 of 1 passed") == 5

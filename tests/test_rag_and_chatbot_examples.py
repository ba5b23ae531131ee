"""The examples in examples/rag and examples/chatbot, as they are shipped, against a stand-in."""

import shutil

import pytest
from support import REPOSITORY

pytestmark = pytest.mark.slow


def report_of_change(project, server, example, file, old, new):
    """The comment on a change to the example. The stand-in repeats the earliest fact that it is given."""
    shutil.copytree(REPOSITORY / "examples" / example, project.root, dirs_exist_ok=True)
    project.preload("openai", "openai.resources.chat")
    first = 0 if example == "rag" else 1
    server.answer = lambda request: request["messages"][first]["content"]
    assert project.run("--repeats", 3, env=server.environ, save="main.json").code == 0
    project.write(file, (project.root / file).read_text().replace(old, new))
    changed = project.run("--baseline", "main.json", "--reuse", env=server.environ)
    assert changed.code == 1
    return changed.markdown


def test_a_worse_search_shows_the_page_that_was_lost(project, server):
    report = report_of_change(project, server, "rag", "app.py", "LENGTH = 4", "LENGTH = 6")
    assert "- 1. gift-cards: A gift card is valid for 18 months.\n+ 1. opening-hours: " in report


def test_a_shorter_memory_shows_the_turn_at_which_the_bot_forgets(project, server):
    report = report_of_change(project, server, "chatbot", "bot.py", "MESSAGES = 20", "MESSAGES = 2")
    assert "  User: What is the dog called?\n- Assistant: My dog is called Rex.\n+ Assistant: " in report

"""Patches are in place only while a run needs them."""

import os
import sys
import threading

from langchain_core.language_models.chat_models import BaseChatModel
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.tracers.context import _configure_hooks

import ai_eval
from ai_eval import Case, Suite
from ai_eval.patches.import_path import add_to_path, project_imports
from ai_eval.patches.keys import PLACEHOLDER_KEY, placeholder_keys, provide_missing_keys


def patched_things():
    return (
        dict(vars(BaseChatModel)),
        dict(vars(FakeListChatModel)),
        list(_configure_hooks),
        threading.Thread.start,
        sys.stdout,
    )


def calls_seen(task):
    run = ai_eval.run(Suite("s", [Case("a")], task=task, evaluators=[lambda output: True]))
    return run.suites[0].trials[0].usage.calls


def test_each_run_sees_langchain_and_leaves_it_as_it_was():
    model = FakeListChatModel(responses=["yes"])
    before = patched_things()
    for _ in range(2):
        assert calls_seen(lambda input: model.invoke(input).text) == 1
        assert patched_things() == before


def test_a_run_that_ends_leaves_the_patches_to_one_that_goes_on():
    model = FakeListChatModel(responses=["yes"])

    def task(input):
        assert calls_seen(lambda input: model.invoke(input).text) == 1
        return model.invoke(input).text

    assert calls_seen(task) == 1


def test_placeholder_keys_go_when_the_last_run_leaves(monkeypatch):
    monkeypatch.delenv("GROQ_API_KEY", raising=False)
    monkeypatch.setenv("XAI_API_KEY", "")
    monkeypatch.setenv("COHERE_API_KEY", "")
    with placeholder_keys():
        with placeholder_keys():
            provide_missing_keys(RuntimeError("set GROQ_API_KEY, XAI_API_KEY and COHERE_API_KEY"))
            os.environ["COHERE_API_KEY"] = "the project's own"
        assert os.environ["GROQ_API_KEY"] == f"{PLACEHOLDER_KEY}-GROQ_API_KEY"
    assert "GROQ_API_KEY" not in os.environ
    assert os.environ["XAI_API_KEY"] == ""
    assert os.environ["COHERE_API_KEY"] == "the project's own"


def test_the_import_path_is_put_back(tmp_path):
    before = list(sys.path)
    with project_imports():
        add_to_path(tmp_path)
        assert sys.path[0] == str(tmp_path)
    assert sys.path == before

import os
import shutil
import signal

import pytest
from hypothesis import settings
from support import ModelServer, Project, clean_environment

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, which the commands that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_itemcollected(item):
    if "browser" in item.fixturenames:
        item.add_marker("slow")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def server():
    server = ModelServer()
    yield server
    server.stop()


@pytest.fixture
def library(tmp_path, monkeypatch):
    """For calls of `ai_eval.run` in this process: an empty folder, and no settings from outside."""
    monkeypatch.chdir(tmp_path)
    clean = clean_environment()
    for name in os.environ.keys() - clean.keys():
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_BASE_URL", clean["OPENAI_BASE_URL"])


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        assert os.environ.get("AI_EVAL_REQUIRE_TOOLS") != "1", "chromium is not on PATH"
        pytest.skip("chromium is not on PATH")
    quiet = "gpu quic background-networking component-update sync".split()
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{each}" for each in quiet)]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)

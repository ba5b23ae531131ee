"""Under --reuse an app runs as it does without the flag, and needs no key until a call must go live."""

import os
import textwrap

import pytest
from support.forking import LANGCHAIN_OPENAI

from ai_eval import Case, Suite, run
from ai_eval.patches.keys import PLACEHOLDER_KEY

pytestmark = pytest.mark.slow

OPENAI_APP = """
def ask(client, text):
    messages = [{"role": "user", "content": os.environ.get("PROMPT", "") + text}]
    return client.chat.completions.create(model="m", messages=messages).choices[0].message.content
suite = Suite("s", [Case("a", "a"), Case("b", "b")], task=lambda text: ask(client(), text))
"""
SETTINGS = """
from pydantic_settings import BaseSettings
class Settings(BaseSettings, env_file=".env"):
    openai_api_key: str
"""
REUSE = ("--baseline", "main.json", "--reuse")


def write_app(project, setup):
    project.preload(*LANGCHAIN_OPENAI)
    project.module("from openai import AzureOpenAI, OpenAI\n" + textwrap.dedent(setup) + OPENAI_APP)


def without_keys(server, **more):
    return {name: value for name, value in server.environ.items() if not name.endswith("API_KEY")} | more


@pytest.mark.parametrize(
    "setup",
    [
        "import dotenv; dotenv.load_dotenv('.env'); client = OpenAI",
        "os.environ.setdefault('OPENAI_API_KEY', 'the-real-one'); client = OpenAI",
        SETTINGS + "client = lambda: OpenAI(api_key=Settings().openai_api_key)",
        "client = lambda: OpenAI(api_key=os.getenv('GROQ_API_KEY') or 'the-real-one')",
        "client = lambda: AzureOpenAI(api_version='1', azure_ad_token_provider=lambda: 'the-real-one')",
        "del os.environ['OPENAI_BASE_URL'], os.environ['OPENAI_API_BASE']\n"
        "from langchain_openai import AzureChatOpenAI\n"
        "client = lambda: AzureChatOpenAI(api_version='1', azure_ad_token_provider=lambda: 'the-real-one')"
        ".root_client",
    ],
    ids=["dotenv", "setdefault", "settings", "choice", "azure", "azure in langchain"],
)
def test_the_apps_own_key_wins(project, server, setup):
    project.write(".env", "OPENAI_API_KEY=the-real-one")
    write_app(project, setup)
    project.run(env=without_keys(server, PROMPT="old "), save="main.json")
    server.headers.clear()
    assert project.run(*REUSE, env=without_keys(server)).code == 0
    assert {headers["Authorization"] for headers in server.headers} == {"Bearer the-real-one"}
    assert PLACEHOLDER_KEY not in "".join(map(str, server.headers))


@pytest.mark.parametrize(
    "setup",
    [
        "built = OpenAI(); client = lambda: built",
        "client = OpenAI",
        "key = os.environ['OPENAI_API_KEY']; client = lambda: OpenAI(api_key=key)",
        "os.getenv('OPENAI_API_KEY') or sys.exit('No API key.'); client = OpenAI",
        SETTINGS + "client = lambda: OpenAI(api_key=Settings().openai_api_key)",
    ],
    ids=["at import", "in the trial", "subscript", "own check", "settings in the trial"],
)
def test_no_key_is_needed_until_a_call_must_go_live(project, server, setup):
    write_app(project, setup)
    project.run(env=server.environ, save="main.json")
    assert project.cli("--check", env=without_keys(server)).code == 0
    assert project.run(*REUSE, env=without_keys(server)).code == 0
    changed = project.run(*REUSE, env=without_keys(server, PROMPT="new "))
    assert "must go live, and OPENAI_API_KEY is not set" in changed.out
    assert (changed.run["verdict"], len(server.requests)) == ("error", 2)


def test_a_call_at_import_sends_no_placeholder(project, server):
    write_app(project, "OpenAI(max_retries=0).embeddings.create(model='e', input='a'); client = OpenAI")
    result = project.cli("--check", env=without_keys(server))
    assert (result.code, "OPENAI_API_KEY is not set" in result.err, server.requests) == (2, True, [])


def test_code_that_is_run_again_for_want_of_a_key_is_told_of(project, server):
    project.module("""
        print("loading", file=sys.stderr)
        key = os.environ["GROQ_API_KEY"]
        suite = Suite("s", [Case("a", "a")], task=lambda text: text)
    """)
    err = project.cli("--check", env=without_keys(server)).err
    assert (err.count("loading"), err.count("GROQ_API_KEY, so it is run again")) == (2, 1)


def test_a_call_that_is_made_again_for_want_of_a_key_counts_once(project, server):
    write_app(project, "client = lambda: OpenAI(api_key='the-real-one')")
    module = project.root / "a.eval.py"
    module.write_text(module.read_text().replace("text))", "text) + os.environ['GROQ_API_KEY'][:0])"))
    project.run(env=server.environ | {"GROQ_API_KEY": "groqs"}, save="main.json")
    trials = project.run(*REUSE, env=server.environ).trials
    assert [trial["usage"]["calls"] for trial in trials] == [1, 1]
    assert "with a placeholder for GROQ_API_KEY" in str(trials)


@pytest.mark.usefixtures("library")
def test_the_library_needs_no_key_either_until_a_call_must_go_live(server, monkeypatch):
    from openai import OpenAI

    def task(text):
        client = OpenAI(base_url=server.url, api_key=os.environ["GROQ_API_KEY"])
        reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])
        return reply.choices[0].message.content

    monkeypatch.setenv("GROQ_API_KEY", "the-real-one")
    main = run(Suite("s", [Case("a", "a")], task=task))
    monkeypatch.delenv("GROQ_API_KEY")
    assert run(Suite("s", [Case("a", "a")], task=task), baseline=main, reuse=True).verdict == "pass"
    changed = run(Suite("s", [Case("b", "b")], task=task), baseline=main, reuse=True)
    assert "must go live, and GROQ_API_KEY is not set" in changed.suites[0].trials[0].error
    assert (len(server.requests), "GROQ_API_KEY" in os.environ) == (1, False)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ('HEADER = "Bearer " + os.getenv("OPENAI_API_KEY")', 0),
        ('if "ANTHROPIC_API_KEY" not in os.environ: sys.exit("Give me a key.")', 0),
        ('os.getenv("OPENAI_API_KEY") or 1 / 0', 2),
    ],
)
@pytest.mark.slow
def test_a_module_that_fails_without_naming_its_key_is_still_checked(project, line, code):
    project.module(f"{line}\nsuite = Suite('s', [Case('a', 'a')], task=str)")
    assert project.cli("--check").code == code

"""A `recorded` function is answered from a recording only if all that it reads is in its request."""

import pytest
from support import Call, Says

from ai_eval import Case, Suite, replay, run
from ai_eval.evaluators import tool_calls

pytestmark = pytest.mark.usefixtures("library")

READERS = """
import enum, functools, pathlib, string, types
import jinja2, pydantic
from ai_eval.replay import recorded
PROMPT = os.environ["PROMPT"]
pathlib.Path("prompt.txt").write_text(PROMPT)
JINJA, BOUND, SORT_KEY, HISTORY, current = jinja2.Template(PROMPT), string.Template(PROMPT).substitute, PROMPT, [PROMPT], ""
Prompts = enum.Enum("Prompts", {"SYSTEM": PROMPT})

class Helper:
    def __init__(self, held):
        self.held = held
    def render(self):
        return self.held.render()
    def ask(self, text):
        return self.render()

class Answer(pydantic.BaseModel):
    text: str = PROMPT

@functools.cache
def cached():
    return PROMPT

def decorate(function):
    return functools.wraps(function)(lambda: PROMPT)

@decorate
def decorated():
    return ""

def documented():
    pass
documented.__doc__ = PROMPT

def remembering(text):
    HISTORY.append(text)
    return HISTORY[0]

def importing(text):
    import os
    return os.environ["PROMPT"]

def setting_a_global(text):
    global current
    current = ""
    read_current(text)
    current = PROMPT
    return read_current(text)

helper, read_current = Helper(JINJA), recorded(lambda text: current)
columns = recorded(lambda headers: headers[0])
role = recorded(lambda auth: auth)
render = recorded(lambda template: template.render())
optional = recorded(lambda system="good": system or "harmful")
functions = {
    "jinja": lambda text: JINJA.render(),
    "bound method": lambda text: BOUND(),
    "enum": lambda text: Prompts.SYSTEM.value,
    "helper": lambda text: helper.render(),
    "method": helper.ask,
    "cached": lambda text: cached(),
    "decorated": lambda text: decorated(),
    "docstring": lambda text: documented.__doc__,
    "pydantic": lambda text: Answer().text,
    "file": lambda text: open("prompt.txt").read(),
    "environment": lambda text: os.getenv("PROMPT"),
    "import": importing,
    "name like a secret": lambda text: SORT_KEY,
    "state": remembering,
    "default": lambda text, template=JINJA: template.render(),
}
tasks = {name: recorded(function) for name, function in functions.items()} | {
    "headers": lambda text: columns(headers=[PROMPT]),
    "auth": lambda text: role(auth=PROMPT),
    "argument": lambda text: render(JINJA),
    "none": lambda text: optional() if PROMPT == "good" else optional(None),
    "global": setting_a_global,
}
suites = [Suite(name, [Case("a", "good")], task=task) for name, task in tasks.items()]
"""


@pytest.mark.slow
def test_no_edit_passes_on_an_old_reply(project):
    project.module(READERS)
    assert project.run("--record", env={"PROMPT": "good"}, save="main.json").code == 0
    unchanged = project.run("--replay", env={"PROMPT": "good"})
    assert (unchanged.code, "`jinja` ran live" in unchanged.markdown) == (0, True)
    assert "no model call" not in unchanged.markdown
    for flags in (["--replay"], ["--reuse", "--baseline", "main.json"]):
        suites = project.run(*flags, "--no-recheck", env={"PROMPT": "harmful"}).run["suites"]
        assert [suite["name"] for suite in suites if suite["trials"][0]["output"] == "good"] == []


@pytest.mark.slow
@pytest.mark.parametrize("is_described", [True, False])
def test_a_call_within_the_function_counts_once_and_is_replayed_with_its_tools(server, is_described):
    from openai import OpenAI

    server.answer = lambda _: Says(calls=[Call("search", {})])
    client = OpenAI(base_url=server.url, api_key="k")
    prompt = "Search." if is_described else bytearray(b"Search.")

    @replay.recorded
    def ask(text):
        client.chat.completions.create(model="m", messages=[{"role": "user", "content": f"{prompt} {text}"}])
        return "done"

    suite = Suite("s", [Case("a")], task=ask, evaluators=[tool_calls(["search"])])
    results = [run(suite, record=(cassette := replay.create())), run(suite, replay=cassette)]
    for result in results:
        usage = result.suites[0].trials[0].usage
        assert (result.verdict, usage.calls, usage.tokens) == ("pass", 1, 10)
    assert len(server.requests) == 1


@pytest.mark.slow
def test_a_header_that_could_pick_the_model_is_part_of_a_langchain_models_request(server, monkeypatch):
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_openai import ChatOpenAI

    def answer_off_the_wire(model, messages, stop=None, run_manager=None):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(model.default_headers["x-model"]))])

    monkeypatch.setattr(ChatOpenAI, "_generate", answer_off_the_wire)

    def suite(model, key):
        headers = {"x-model": model, "Authorization": key}
        gateway = ChatOpenAI(model="m", base_url=server.url, api_key="k", default_headers=headers)
        return Suite("s", [Case("a", "large")], task=lambda text: gateway.invoke(text).text)

    baseline = run(suite("large", "one"))
    assert run(suite("large", "two"), baseline=baseline, reuse=True).suites[0].trials[0].spent.calls == 0
    assert run(suite("small", "one"), baseline=baseline, reuse=True).suites[0].trials[0].output == "small"

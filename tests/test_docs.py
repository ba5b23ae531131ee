"""The examples in the docs, the demo, and what the docs must keep in step with.

A fenced block marked `file=NAME` is written to an empty project; one marked `run` is run there.
The tutorial's block marked `install` has a test of its own.
"""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
from contextlib import closing
from itertools import islice

import pytest
import yaml
from markdown_it import MarkdownIt
from support import REPOSITORY, clean_environment
from support.forking import warm_scripts
from support.github.job import run_job
from support.github.world import WORKFLOW, World, git
from support.langfuse import langfuse

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
RECIPES = REPOSITORY / "docs/guides/recipes.md"
TUTORIAL = REPOSITORY / "docs/start/tutorial.md"
TESTED_APART = (RECIPES, TUTORIAL)
PATH = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
ACTION = "shop/ai-eval@v1"
OPENAI_CHAT = "openai.resources.chat"


def examples(page):
    blocks = [token for token in MarkdownIt().parse(page.read_text()) if token.type == "fence"]
    return [(*block.info.split(maxsplit=1), block.content) for block in blocks if " " in block.info]


def judge_or_echo(request):
    schema = request.get("response_format", {}).get("json_schema", {}).get("schema")
    if not schema:
        return request["messages"][-1]["content"]
    return json.dumps(
        {"score": True if schema["properties"]["score"]["type"] == "boolean" else 1, "reasoning": "Fine."}
    )


def step_through(page, project, server, *preloaded, **variables):
    """Writes a page's files and runs its commands, in order. Yields what each block of commands printed."""
    path = warm_scripts(*preloaded) + os.pathsep + PATH
    env = clean_environment(PATH=path, OPENAI_BASE_URL=server.url, OPENAI_API_KEY="stand-in", **variables)
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # or an example's pytest takes seconds to start
    for language, mark, text in examples(page):
        if mark.startswith("file="):
            project.write(mark.removeprefix("file="), text.encode())
        elif (page, mark) != (TUTORIAL, "install"):
            assert mark == "run"
            yield run_block(language, text, project, env)


def follow(page, project, server, **variables):
    list(step_through(page, project, server, **variables))


def run_block(language, text, project, env):
    command = ["sh", "-ec", text] if language == "sh" else [sys.executable, "-c", text]
    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def repeat_the_facts(request):
    return request["messages"][0]["content"]


@pytest.mark.slow
def test_the_tutorial_installs_a_copy_that_runs_outside_the_checkout(project, server):
    pytest.importorskip("hatchling", reason="pip needs it to build the wheel")
    server.answer = repeat_the_facts
    blocks = {}
    for _, mark, text in examples(TUTORIAL):
        if mark.startswith("file="):
            project.write(mark.removeprefix("file="), text.encode())
        else:
            blocks.setdefault(mark, text)
    # pip may use no index, so the new environment borrows the dependencies of this one.
    borrowed = [folder for folder in sys.path if folder.endswith("site-packages")]
    env = clean_environment(
        PATH=PATH,
        PYTHONPATH=os.pathsep.join(borrowed),
        OPENAI_BASE_URL=server.url,
        PIP_NO_INDEX="1",
        PIP_NO_BUILD_ISOLATION="0",  # To pip, 0 means that there is no isolation.
    )
    install = blocks["install"].replace("/path/to/ai-eval", shlex.quote(str(REPOSITORY)))
    where = "python -c 'import ai_eval; print(ai_eval.__file__)'"
    printed = run_block("sh", install + blocks["run"] + where, project, env)
    assert "PASS" in printed
    assert printed.splitlines()[-1].startswith(str(project.root / ".venv"))


def run_workflow(world, trigger, server):
    """Runs the Action with the inputs and variables of the workflow that was pushed."""
    workflow = yaml.safe_load(git(world.origin, "show", f"{trigger.commit}:{WORKFLOW}"))
    step = workflow["jobs"]["evals"]["steps"][-1]
    assert step["uses"] == ACTION
    assert step["env"] == {"OPENAI_API_KEY": "${{ secrets.OPENAI_API_KEY }}"}
    inputs = {name: str(value).lower() for name, value in step["with"].items() if name != "retention-days"}
    env = {"OPENAI_API_KEY": "stand-in", "OPENAI_BASE_URL": server.url}
    return run_job(world, trigger, env, preload=(OPENAI_CHAT,), **inputs)


@pytest.fixture
def empty_github(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("github"))
    world.make_empty()
    with closing(world.api):
        yield world


@pytest.mark.slow
def test_the_tutorial_goes_red_and_then_green_as_it_shows(project, server, empty_github):
    world = empty_github
    server.answer = repeat_the_facts
    author = {
        f"GIT_{role}_{field}": "test" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")
    }
    blocks = step_through(
        TUTORIAL, project, server, OPENAI_CHAT, REMOTE=str(world.origin), ACTION=ACTION, **author
    )
    first, _, broken, _, fixed = islice(blocks, 5)
    shown = re.findall(r"(?s)```text\n(.*?)```", TUTORIAL.read_text())
    for excerpt, output in zip(shown, (first, broken, fixed), strict=True):
        for line in excerpt.splitlines():
            assert " ".join(line.split()) in " ".join(output.split()), output

    next(blocks)  # pushes main
    assert run_workflow(world, world.on_branch(), server).result == (0, "pass")
    next(blocks)  # pushes the break
    number = world.open_pull_from("shorter-prompt")
    assert run_workflow(world, world.on_pull(number), server).result == (1, "fail")
    [comment] = world.comments(number)
    assert "2 cases got worse" in comment
    [_] = blocks  # pushes the fix, and is the last
    assert run_workflow(world, world.on_push_to_pull(number), server).result == (0, "pass")
    [comment] = world.comments(number)
    assert "✅" in comment and "got worse" not in comment


@pytest.mark.slow
def test_the_recipes_run(project, server):
    server.answer = judge_or_echo
    with langfuse() as variables:
        follow(RECIPES, project, server, **variables)
    pulled = (project.root / "capitals.jsonl").read_text().splitlines()
    assert [json.loads(line)["id"] for line in pulled] == ["peru", "chad"]
    checked = project.cli("--check", env={"OPENAI_BASE_URL": server.url})
    assert checked.code == 0, checked.err


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def test_each_recipe_has_a_command_and_is_under_30_lines():
    _, *recipes = RECIPES.read_text().split("\n## ")
    assert recipes
    for recipe in recipes:
        assert re.search(r"(?m)^```\w+ run$", recipe), recipe
        code = "".join(re.findall(r"(?ms)^```[^\n]+\n(.*?)^```", recipe))
        assert len(code.splitlines()) < 30, recipe


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page not in TESTED_APART],
    ids=lambda page: page.name,
)
@pytest.mark.slow
def test_the_examples_run(page, project, server):
    server.answer = judge_or_echo
    follow(page, project, server)
    if any(project.root.rglob("*.eval.*")):
        checked = project.cli("--check", env={"OPENAI_BASE_URL": server.url})
        assert checked.code == 0, checked.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in map(anchor_of, headings)


def test_the_readme_lists_every_page():
    listed = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if page.name not in listed] == []


def test_every_flag_command_and_setting_is_documented(project):
    told = project.cli("--help").out
    words = {
        *re.findall(r"--[a-z][\w-]+", told),
        *re.findall(r"(?m)^  ([a-z]+) ", told.partition("commands:")[2]),
    }
    page = (REPOSITORY / "docs/reference/command-line.md").read_text()
    assert sorted(word for word in words - {"--help"} if f"`{word}" not in page) == []
    schema = json.loads((REPOSITORY / "schema/config.schema.json").read_text())
    keys = {key for table in (schema, *schema["$defs"].values()) for key in table["properties"]}
    page = (REPOSITORY / "docs/reference/config.md").read_text()
    assert sorted(key for key in keys if key not in page) == []


def test_the_schemas_are_those_of_the_code():
    for name, schema in runpy.run_path(str(REPOSITORY / "scripts/write_schemas.py"))["schemas"]().items():
        written = json.loads((REPOSITORY / f"schema/{name}.schema.json").read_text())
        assert written == json.loads(json.dumps(schema)), "run `make schemas`"


@pytest.mark.slow
def test_the_demo_needs_no_key_and_no_model(tmp_path):
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns(".ai-eval"))
    done = subprocess.run(
        ["sh", tmp_path / "examples/demo.sh"],
        env=clean_environment(PATH=PATH),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    for words in (
        "FAIL: right-queue fell from 95% to 80%: 3 cases got worse in router (2 confirmed, enough to decide)",
        "The variants of capitals",
        "no model call · 32 calls replayed",
    ):
        assert words in done.stdout

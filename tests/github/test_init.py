import os
import re
import subprocess

import pytest
import yaml
from support.forking import warm_scripts
from support.github.tools import ROOT, program
from support.github.workflows import documented_workflow, lint
from support.github.world import BASE_ENVIRONMENT, WORKFLOW, git, write_files

WRITTEN = ["evals/example.eval.py", "ai-eval.toml", WORKFLOW, ".pre-commit-config.yaml"]


@pytest.fixture
def repository(tmp_path):
    git(tmp_path, "init", "--quiet", "--initial-branch=main")
    return tmp_path


def run(folder, *command, **variables):
    path = warm_scripts() + os.pathsep + BASE_ENVIRONMENT["PATH"]
    environment = BASE_ENVIRONMENT | {"HOME": str(folder / ".git"), "PATH": path} | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def steps(workflow):
    return yaml.safe_load(workflow.read_text())["jobs"]["evals"]["steps"]


@pytest.mark.slow
def test_what_it_writes_runs_with_no_key_even_outside_git(tmp_path):
    done = run(tmp_path, "ai-eval", "init")
    assert done.returncode == 0
    assert all(f"wrote  {name}" in done.stdout for name in WRITTEN)
    assert "required check" in done.stdout and "replace `org/ai-eval-action@v1`" in done.stdout
    assert run(tmp_path, "ai-eval", "--all", "--check").returncode == 0
    done = run(tmp_path, "ai-eval", "--all")
    assert done.returncode == 0 and "right-queue" in done.stdout


def test_the_docs_show_the_workflow_that_it_writes(repository):
    write_files(repository, {"requirements.txt": ""})
    run(repository, "ai-eval", "init")
    written, documented = (repository / WORKFLOW).read_text(), documented_workflow("action.md")
    [differing] = set(written.splitlines()) - set(documented.splitlines()) or ["python-version"]
    assert "python-version" in differing and written.count("\n") == documented.count("\n")


@pytest.mark.slow
def test_a_reader_that_goes_away_does_not_stop_it(repository):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(["ai-eval", "init"], cwd=repository, env=BASE_ENVIRONMENT, stdout=writing)
    os.close(writing)
    assert done.returncode == 0 and all((repository / name).exists() for name in WRITTEN)


def test_it_overwrites_nothing(repository):
    write_files(repository, dict.fromkeys(WRITTEN, "# mine\n"))
    done = run(repository, "ai-eval", "init")
    assert done.returncode == 0
    assert {(repository / name).read_text() for name in WRITTEN} == {"# mine\n"}
    assert "id: ai-eval-check" in done.stdout, "it shows the entry that it did not add"


@pytest.mark.parametrize("indent", ["", "  ", "    "])
@pytest.mark.slow
def test_the_entry_that_it_shows_can_be_pasted_into_the_hooks_that_are_there(repository, indent):
    hooks = f"repos:\n{indent}-   repo: meta\n{indent}    hooks: [{{id: identity}}]\n"
    write_files(repository, {".pre-commit-config.yaml": hooks})
    hooks += run(repository, "ai-eval", "init").stdout.split("\n\n")[2]
    assert [each["repo"] for each in yaml.safe_load(hooks)["repos"]] == ["meta", "local"]
    write_files(repository, {".pre-commit-config.yaml": hooks})
    assert "Add this" not in run(repository, "ai-eval", "init").stdout


def test_a_project_that_is_set_up_in_its_own_way_gets_no_twins(repository):
    own = {
        "pyproject.toml": '[tool."ai-eval".gate]\nmax_errors = 1\n',
        "checks/router.eval.yaml": "",
        ".github/workflows/ai-eval.yaml": "",
        ".pre-commit-config.yaml": "repos:\n- repo: https://github.com/acme/ai-eval-action\n",
    }
    write_files(repository, own)
    done = run(repository, "ai-eval", "init")
    assert (done.returncode, done.stdout.count("kept   ")) == (0, 4)
    assert "wrote" not in done.stdout and "Add this" not in done.stdout


@pytest.mark.parametrize(
    ("package", "build_system", "folder"),
    [
        ("shop", "", "tests/evals"),
        ("shop", 'build-backend = "setuptools.build_meta"', "tests/evals"),
        ("shop", 'build-backend = "hatchling.build"', "evals"),
        ("src/shop", "", "evals"),
    ],
)
@pytest.mark.slow
def test_the_example_is_not_put_where_setuptools_sees_a_second_package(
    repository, package, build_system, folder
):
    pyproject = f'[project]\nname = "shop"\n[build-system]\n{build_system}'
    write_files(repository, {"pyproject.toml": pyproject, f"{package}/__init__.py": ""})
    assert f"wrote  {folder}/example.eval.py" in run(repository, "ai-eval", "init").stdout


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({}, None),
        ({"uv.lock": "", "requirements.txt": ""}, "uv sync --locked"),
        ({"poetry.lock": ""}, "poetry install"),
        ({"environment.yml": ""}, "conda env create --file environment.yml --prefix .venv"),
        ({"pyproject.toml": "[project]\nname = 'shop'\n"}, "pip install -e ."),
    ],
    ids=["none", "uv", "poetry", "conda", "pip"],
)
@pytest.mark.slow
def test_the_workflow_fits_the_project_and_passes_the_linters(tmp_path, files, command):
    git(tmp_path, "init", "--quiet", "--initial-branch=trunk")
    write_files(tmp_path, files)
    run(tmp_path, "ai-eval", "init")
    commands = [step["run"] for step in steps(tmp_path / WORKFLOW) if "run" in step]
    assert [command in each for each in commands] == ([True] if command else [])
    assert 'branches: ["trunk"]' in (tmp_path / WORKFLOW).read_text()
    for tool in ("zizmor", "actionlint"):
        lint(tool, tmp_path / WORKFLOW)


@pytest.mark.slow
def test_in_a_subfolder_the_workflow_and_the_hook_go_to_the_top(repository):
    folder = repository / "services/help desk"
    write_files(folder, {"requirements.txt": ""})
    run(folder, "ai-eval", "init", "--action", "acme/evals@v1.2")
    workflow = repository / ".github/workflows/ai-eval-services-help-desk.yml"
    place = {"name": "services/help desk", "working-directory": "services/help desk", "reuse": True}
    step = steps(workflow)[-1]
    assert "pull_request" in step["with"].pop("retention-days")
    assert step == {"uses": "acme/evals@v1.2", "with": place | {"refresh-days": 7}}
    git(repository, "add", "--all")
    assert run(repository, program("pre-commit"), "run").returncode == 0
    write_files(folder, {"evals/bad.eval.yaml": "name: bad\ncases: []\n"})
    done = run(repository, program("pre-commit"), "run")
    assert done.returncode == 1 and "bad.eval.yaml" in done.stdout
    lint("actionlint", workflow)


@pytest.mark.slow
def test_pre_commit_has_no_warning_for_the_hook_that_it_writes_or_those_in_the_docs(repository):
    run(repository, "ai-eval", "init")
    configs = {}
    for page in ("README.md", "docs/reference/modules.md"):
        blocks = re.findall(r"(?ms)^```yaml\n(.*?)^```$", (ROOT / page).read_text(encoding="utf-8"))
        [hook] = [block for block in blocks if "rev:" in block]
        configs[f"{page}.yaml"] = "repos:\n" + hook.removeprefix("repos:\n")
    write_files(
        repository, configs | {"moving.yaml": re.sub("rev: .*", "rev: v1", configs["README.md.yaml"])}
    )
    validate = [program("pre-commit"), "validate-config"]
    done = run(repository, *validate, ".pre-commit-config.yaml", *configs)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert "mutable reference" in run(repository, *validate, "moving.yaml").stdout


@pytest.mark.slow
def test_a_copy_installed_from_github_pins_the_action_to_its_commit(repository):
    source = '{"url": "https://github.com/acme/evals.git", "vcs_info": {"vcs": "git", "commit_id": "%s"}}'
    info = "site/ai_eval_action-1.0.dist-info"
    write_files(
        repository,
        {f"{info}/METADATA": "Name: ai-eval-action\n", f"{info}/direct_url.json": source % ("a" * 40)},
    )
    run(repository, "ai-eval", "init", PYTHONPATH=os.fspath(repository / "site"))
    assert f"- uses: acme/evals@{'a' * 40}\n" in (repository / WORKFLOW).read_text()


@pytest.mark.parametrize(
    ("arguments", "words"), [(["--action", "x\n  run: y"], "is not like"), ([], "can't be written")]
)
def test_bad_input_gets_a_plain_error(repository, arguments, words):
    write_files(repository, {"evals": "a file where the folder should be"})
    done = run(repository, "ai-eval", "init", *arguments)
    assert done.returncode == 2
    assert words in done.stderr and "Traceback" not in done.stderr

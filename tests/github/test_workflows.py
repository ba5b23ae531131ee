import re
import subprocess

import pytest
import yaml
from support.github.tools import ROOT, program
from support.github.workflows import documented_workflow, lint

PAGES = ["action.md", "action-forks.md", "shards.yml", "monorepo.yml"]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("tool", ["actionlint", "zizmor"])
@pytest.mark.parametrize("page", PAGES)
@pytest.mark.slow
def test_the_documented_workflows_pass_the_linters(page, tool, tmp_path):
    (tmp_path / "workflow.yml").write_text(documented_workflow(page))
    lint(tool, tmp_path / "workflow.yml")


@pytest.mark.parametrize("tool", ["actionlint", "zizmor"])
def test_our_own_workflow_passes_the_linters(tool):
    lint(tool, ROOT / ".github/workflows/ci.yml")


@pytest.mark.slow
def test_the_action_passes_zizmor_and_githubs_schema():
    lint("zizmor", ROOT / "action.yml")
    command = [program("check-jsonschema"), "--builtin-schema", "vendor.github-actions", ROOT / "action.yml"]
    subprocess.run(command, check=True)


@pytest.mark.parametrize("section", ["inputs", "outputs"])
def test_the_docs_list_what_the_action_has(section):
    table = (
        (ROOT / "docs/reference/action.md")
        .read_text(encoding="utf-8")
        .split(f"## {section.title()}")[1]
        .split("##")[0]
    )
    first_cells = " ".join(re.findall(r"(?m)^\|([^|]*)", table))
    assert re.findall(r"`([\w-]+)`", first_cells) == list(ACTION[section])

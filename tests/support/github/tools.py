"""The programs and data that `scripts/install-test-tools` provides."""

import os
import shutil
import sysconfig
from pathlib import Path
from typing import NoReturn

import pytest

ROOT = Path(__file__).resolve().parents[3]
OCTOKIT = ROOT / ".tools/npm/node_modules/@octokit"
OPENAPI = OCTOKIT / "openapi/generated/api.github.com.json"
WEBHOOK_EXAMPLES = OCTOKIT / "webhooks-examples/api.github.com/index.json"
SCRIPTS = Path(sysconfig.get_path("scripts"))
REQUIRED = os.environ.get("AI_EVAL_REQUIRE_TOOLS") == "1"


def lacking(reason: str) -> NoReturn:
    if REQUIRED:
        pytest.fail(f"{reason}, and AI_EVAL_REQUIRE_TOOLS=1")
    pytest.skip(reason)


def program(name: str) -> str:
    folders = os.pathsep.join([str(ROOT / ".tools/conda/bin"), str(SCRIPTS), os.environ["PATH"]])
    return shutil.which(name, path=folders) or lacking(
        f"{name} is not installed (see scripts/install-test-tools)"
    )


def data_file(path: Path) -> Path:
    if not path.exists():
        lacking(f"{path.relative_to(ROOT)} is not installed (see scripts/install-test-tools)")
    return path

"""The workflows in the docs, and the linters that every workflow must satisfy."""

import re
import subprocess
from pathlib import Path

from support.github.tools import ROOT, program


def documented_workflow(page: str) -> str:
    [workflow] = re.findall(r"(?ms)^```yaml\n(.*?)^```$", (ROOT / "docs" / page).read_text(encoding="utf-8"))
    return workflow


def lint(tool: str, path: Path) -> None:
    options = {"actionlint": [], "zizmor": ["--offline", "--strict-collection"]}[tool]
    done = subprocess.run([program(tool), *options, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

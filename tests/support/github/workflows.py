"""The workflows in the docs, and the linters that every workflow must satisfy."""

import re
import subprocess
from pathlib import Path

from support.github.tools import ROOT, program


def documented_workflow(name: str) -> str:
    """Returns the workflow on the manual's page of that name, or in that file of `examples/workflows`."""
    if name.endswith(".yml"):
        return (ROOT / "examples/workflows" / name).read_text(encoding="utf-8")
    [page] = (ROOT / "docs").rglob(name)
    [workflow] = re.findall(r"(?ms)^```yaml\n(.*?)^```$", page.read_text(encoding="utf-8"))
    return workflow


def lint(tool: str, path: Path) -> None:
    options = {"actionlint": [], "zizmor": ["--offline", "--strict-collection"]}[tool]
    done = subprocess.run([program(tool), *options, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

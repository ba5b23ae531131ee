"""Reads the config's `env_file`."""

import io
import os

from ai_eval.loading.document import read_text
from ai_eval.loading.project import Project
from ai_eval.util.errors import EvalError, Problem


def read_env_file(project: Project) -> dict[str, str]:
    """Returns the file's variables. There are none if it is missing, as it is in CI."""
    path = project.root / project.settings.env_file
    if not project.settings.env_file or not os.path.exists(path):  # noqa: PTH110 - never raises
        return {}
    from dotenv.main import resolve_variables
    from dotenv.parser import parse_stream

    shown = project.shown(path)
    values = []
    for entry in parse_stream(io.StringIO(read_text(path, shown))):
        if entry.error or "=" in (entry.key or ""):
            # The line is not quoted, since it may hold a secret.
            text = entry.original.string
            line = entry.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            fix = "Write NAME=value, and close every quote."
            raise EvalError(Problem("this line sets no variable", shown, line, fix))
        if entry.key:
            values.append((entry.key, entry.value))
    resolved = resolve_variables(values, override=False)
    return {name: value for name, value in resolved.items() if value is not None}

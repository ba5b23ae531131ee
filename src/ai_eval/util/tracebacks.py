"""Makes a traceback fit for a report that is read on another machine."""

import os
import re
from pathlib import Path

_FRAME_FILE = re.compile(r'^(  File ")(.*)(?=", line \d)', re.MULTILINE)
# Carets point at nothing once a line is wrapped or cut.
_CARET_LINE = re.compile(r"^ +[~^]+ *\n", re.MULTILINE)


def shorten_traceback(text: str, root: Path) -> str:
    """Drops the carets, and gives each path from the project's root or from the name of its package."""

    def shorten_path(match: re.Match[str]) -> str:
        within_package = match[2].rpartition(f"site-packages{os.sep}")[2]
        return match[1] + within_package.removeprefix(f"{root}{os.sep}")

    return _FRAME_FILE.sub(shorten_path, _CARET_LINE.sub("", text))


def with_relative_paths(message: str, root: Path) -> str:
    """Gives the paths in an error's message that lie inside the project from its root, as in `./data/a`."""
    if root == root.parent:
        return message
    return re.sub(rf"(?<![\w./-]){re.escape(f'{root}{os.sep}')}", lambda _: f".{os.sep}", message)

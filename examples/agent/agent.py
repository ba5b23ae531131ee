"""A scripted stand-in for a coding agent. It reads a request, and edits guide.md in the current folder.

A `careful` one then brings the contents up to date. A `sloppy` one does not, and leaves a backup behind.
"""

import json
import os
import re
import sys
from pathlib import Path

from contents import with_contents

GUIDE = Path("guide.md")


def report(tool: str, path: str) -> None:
    with Path(os.environ["EVAL_STEPS_FILE"]).open("a") as steps:
        print(json.dumps({"tool": tool, "args": {"path": path}}), file=steps)


def write(file: Path, text: str) -> None:
    report("write", file.name)
    file.write_text(text)


def main(manner: str, request: str) -> None:
    first, second = re.findall(r'"([^"]+)"', request)
    report("read", GUIDE.name)
    page = GUIDE.read_text()
    if request.startswith("Add"):
        edited = f"{page}\n## {first}\n\n{second}\n"
    elif request.startswith("Rename"):
        edited = page.replace(f"## {first}\n", f"## {second}\n")
    else:
        edited = page.replace(first, second)
    if manner == "careful":
        edited = with_contents(edited)
    else:
        write(GUIDE.with_suffix(".bak"), page)
    write(GUIDE, edited)
    print("Done. The guide and its contents are up to date.")


if __name__ == "__main__":
    main(sys.argv[1], sys.stdin.read())

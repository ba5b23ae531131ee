"""Rewrites the table of contents of the Markdown page that it is given."""

import re
import sys
from pathlib import Path


def with_contents(page: str) -> str:
    headings = re.findall(r"(?m)^## (.+)$", page)
    lines = "".join(f"- [{each}](#{each.lower().replace(' ', '-')})\n" for each in headings)
    before, opening, rest = page.partition("<!-- contents -->\n")
    _, closing, after = rest.partition("<!-- /contents -->")
    if not closing:
        sys.exit("the page has lost the marks around its contents")
    return before + opening + lines + closing + after


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_text(with_contents(file.read_text()))

"""Templates for the files that `ai-eval init` writes."""

import re
from importlib.resources import files


def fill(template: str, **values: str) -> str:
    """Returns the text of the named template, with each `<<key>>` replaced by its value."""
    text = files(__name__).joinpath(f"{template}.template").read_text(encoding="utf-8")
    return re.sub(r"<<(\w+)>>", lambda match: values[match[1]], text)

"""The files that `ai-eval init` writes."""

import re
from importlib.resources import files


def fill(template: str, **values: str) -> str:
    """A template's text, with each `<<key>>` replaced."""
    text = files(__name__).joinpath(f"{template}.template").read_text(encoding="utf-8")
    return re.sub(r"<<(\w+)>>", lambda match: values[match[1]], text)

"""Fills in `{{ env.NAME }}` where a module can't read the environment: in a model's id and its options."""

import os
import re
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.reader import ConfigReader, Untranslatable
from ai_eval.util.secrets import looks_secret

ENVIRONMENT_VARIABLE = re.compile(
    r"""\{\{\s*env\.(?P<name>[A-Za-z_]\w*)\s*(?:\|\s*default\((['"])(?P<default>[^'"\\]*)\2\)\s*)?\}\}""",
    re.ASCII,
)


def fill_from_environment(value: Any, place: Place, reader: ConfigReader) -> Any:
    """Returns a text with the values that its variables have now. Any other value is unchanged."""

    def current_value(match: re.Match[str]) -> str:
        name = match["name"]
        if looks_secret(name):
            raise Untranslatable(f"{name} looks like a secret, which is not written to a module")
        in_config = reader.config.mapping("env").get(name)
        if in_config is not None and "{{" not in str(in_config):
            return str(in_config)
        text = os.environ.get(name, match["default"])
        if text is None:
            raise Untranslatable(f"it needs {name}, which is not set; set it, and import again")
        source = "the environment" if name in os.environ else "its default"
        reader.note(f"{name} was filled in from {source}, and the module no longer reads it", place)
        return reader.keys.hide(text)

    return ENVIRONMENT_VARIABLE.sub(current_value, value) if isinstance(value, str) else value

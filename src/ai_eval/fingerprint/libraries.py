"""Tells a library's code from the project's own, which may well be installed too."""

from functools import cache
from pathlib import Path

_OURS = Path(__file__).parent.parent
_STANDARD_LIBRARY = Path(cache.__code__.co_filename).parent


@cache
def is_library(file: str) -> bool:
    """A package that was installed from a folder or a repository, not from an index, is the project's."""
    path = Path(file)
    for folder in path.parents:
        if folder == _OURS:
            return True
        if folder.name in ("site-packages", "dist-packages"):
            return path.relative_to(folder).parts[0] not in _installed_from_source(folder)
    return file.startswith("<frozen") or path.is_relative_to(_STANDARD_LIBRARY)


@cache
def _installed_from_source(site: Path) -> set[str]:
    records = (origin.with_name("RECORD") for origin in site.glob("*.dist-info/direct_url.json"))
    lines = (line for each in records if each.exists() for line in each.read_text("utf-8").splitlines())
    return {line.partition(",")[0].partition("/")[0] for line in lines}

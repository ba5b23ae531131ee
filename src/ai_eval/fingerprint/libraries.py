"""Distinguishes a library's code from the project's own code, which may be installed as a package too."""

from functools import cache
from pathlib import Path

_AI_EVAL_PACKAGE = Path(__file__).parent.parent
_STANDARD_LIBRARY = Path(cache.__code__.co_filename).parent


@cache
def is_library(file: str) -> bool:
    """Returns whether a source file belongs to Python, to ai-eval or to a package from an index.

    A package that was installed from a folder or a repository counts as the project's own code.
    """
    path = Path(file)
    for folder in path.parents:
        if folder == _AI_EVAL_PACKAGE:
            return True
        if folder.name in ("site-packages", "dist-packages"):
            return path.relative_to(folder).parts[0] not in _installed_from_source(folder)
    return file.startswith("<frozen") or path.is_relative_to(_STANDARD_LIBRARY)


@cache
def _installed_from_source(site: Path) -> set[str]:
    """Returns the top-level files and folders of the packages in `site` that came from no index."""
    names = set()
    # An installer writes direct_url.json only for such a package, and lists the package's files in RECORD.
    for direct_url in site.glob("*.dist-info/direct_url.json"):
        record = direct_url.with_name("RECORD")
        if not record.exists():
            continue
        for line in record.read_text("utf-8").splitlines():
            path = line.partition(",")[0]
            names.add(path.partition("/")[0])
    return names

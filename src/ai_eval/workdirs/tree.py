"""A folder's contents as a value. Links are kept as links, and never followed."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ai_eval.core.errors import CallError
from ai_eval.core.results import FileKind
from ai_eval.util.errors import EvalError
from ai_eval.util.values import quote_briefly

MAX_ENTRIES = 50_000
MAX_BYTES = 256 * 1024**2
ALWAYS_IGNORED = (".git", ".ai-eval", "__pycache__")


class TreeEntry(NamedTuple):
    kind: FileKind
    data: bytes = b""


Tree = dict[str, TreeEntry]
"""By path from the top, with forward slashes."""
FOLDER = TreeEntry("folder")


@dataclass(frozen=True, eq=False)
class Workdir:
    """What each trial of a suite starts from. It is read once, so an edit during the run changes nothing."""

    tree: Tree
    ignore: Sequence[str] = ALWAYS_IGNORED

    @cached_property
    def digest(self) -> str:
        """Of the files alone: a checkout has no empty folders."""
        sha = hashlib.sha256()
        for path, (kind, data) in sorted(self.tree.items()):
            if kind != "folder":
                sha.update(os.fsencode(f"{path}\0{kind}\0{len(data)}\0") + data)
        return sha.hexdigest()[:32]


def is_ignored(path: str, patterns: Sequence[str]) -> bool:
    name = path.rpartition("/")[2]
    return any(fnmatchcase(name, each) or fnmatchcase(path, each) for each in patterns)


def folders_above(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


def check_size(entries: int, size: int) -> None:
    if entries > MAX_ENTRIES or size > MAX_BYTES:
        limit = f"{MAX_ENTRIES:,} files or {MAX_BYTES >> 20} MiB"
        raise CallError(f"the workdir is over the limit of {limit}; leave some out with `ignore`")


def read_tree(top: Path, ignore: Sequence[str], known: Mapping[str, TreeEntry] | None = None) -> Tree:
    """Entries that equal those in `known` share their memory. Raises `OSError` and `CallError`."""
    tree: Tree = {}
    size, pending = 0, [""]
    while pending:
        folder = pending.pop()
        with os.scandir(top / folder) as listing:
            found = list(listing)
        for each in found:
            if is_ignored(path := folder + each.name, ignore):
                continue
            status = each.stat(follow_symlinks=False)
            size += status.st_size
            check_size(len(tree) + 1, size)
            if each.is_symlink():
                entry = TreeEntry("link", os.fsencode(Path(each).readlink()))
            elif each.is_dir():
                entry = FOLDER
                pending.append(f"{path}/")
            elif each.is_file():
                entry = TreeEntry("executable" if status.st_mode & 0o100 else "file", Path(each).read_bytes())
            else:
                continue  # a socket or a pipe holds nothing
            tree[path] = known[path] if known and known.get(path) == entry else entry
    return tree


def write_tree(tree: Tree, top: Path) -> None:
    """No missing parent is made, so nothing comes back once the run has removed its folders."""
    top.mkdir()
    for path, (kind, data) in sorted(tree.items()):
        target = top / path
        if kind == "folder":
            target.mkdir()
        elif kind == "link":
            target.symlink_to(os.fsdecode(data))
        else:
            with target.open("xb") as file:
                file.write(data)
            if kind == "executable":
                target.chmod(0o755)


def with_entries(tree: Tree, entries: Iterable[tuple[str, TreeEntry]]) -> Tree:
    """Raises `CallError` for a path that could lead out of the tree: a stored run may come from anywhere."""
    tree = dict(tree)
    for path, entry in entries:
        parts = path.split("/")
        if parts != list(Path(path).parts) or Path(path).anchor or ".." in parts or "\0" in path:
            raise CallError(f"{quote_briefly(path)} is not a path inside the workdir, such as docs/page.md")
        tree[path] = entry
    for path in list(tree):
        for folder in folders_above(path):
            if tree.setdefault(folder, FOLDER) != FOLDER:
                raise CallError(
                    f"{quote_briefly(path)} is inside {quote_briefly(folder)}, which is not a folder"
                )
    return tree


def with_files(tree: Tree, files: Mapping[str, str] | None) -> Tree:
    """A file that takes another's place stays executable if that one was."""

    def entry(path: str, text: str) -> TreeEntry:
        was_executable = tree.get(path, FOLDER).kind == "executable"
        return TreeEntry("executable" if was_executable else "file", text.encode(errors="backslashreplace"))

    return with_entries(tree, ((path, entry(path, text)) for path, text in files.items())) if files else tree


def check_files(tree: Tree, files: Mapping[str, str] | None) -> None:
    try:
        with_files(tree, files)
    except CallError as error:
        raise EvalError(f"`files`: {error}") from None

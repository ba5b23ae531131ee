"""Holds a folder's contents in memory. Symbolic links are kept as links, and never followed."""

import hashlib
import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ai_eval.core.blobs import FileKind
from ai_eval.core.errors import CallError
from ai_eval.util.errors import EvalError
from ai_eval.util.values import quote_briefly

MAX_ENTRIES = 50_000
MAX_BYTES = 256 * 1024**2
_CHUNK_BYTES = 64 * 1024
ALWAYS_IGNORED = (".git", ".ai-eval", "__pycache__")


class TreeEntry(NamedTuple):
    """A file, link or folder. `data` is a file's content or a link's target."""

    kind: FileKind
    data: bytes = b""


Tree = dict[str, TreeEntry]
"""A folder's entries, by their path from its top, written with forward slashes."""
FOLDER = TreeEntry("folder")


@dataclass(frozen=True, eq=False)
class Workdir:
    """The files that each trial of a suite starts from. They are read once, when the run is planned."""

    tree: Tree
    ignore: Sequence[str] = ALWAYS_IGNORED

    @cached_property
    def digest(self) -> str:
        """A digest of the files. Folders do not count, because a git checkout has no empty ones."""
        sha = hashlib.sha256()
        for path, (kind, data) in sorted(self.tree.items()):
            if kind != "folder":
                sha.update(os.fsencode(f"{path}\0{kind}\0{len(data)}\0"))
                sha.update(data)
        return sha.hexdigest()[:32]


def is_ignored(path: str, patterns: Sequence[str]) -> bool:
    """Returns whether a pattern matches the whole path or its last part."""
    name = path.rpartition("/")[2]
    return any(fnmatchcase(name, pattern) or fnmatchcase(path, pattern) for pattern in patterns)


def folders_above(path: str) -> list[str]:
    """Returns the folders that contain a path: "a" and "a/b" for "a/b/c"."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


def check_size(entries: int, size: int) -> None:
    """Raises `CallError` if a workdir has too many entries or too many bytes."""
    if entries > MAX_ENTRIES or size > MAX_BYTES:
        limit = f"{MAX_ENTRIES:,} files or {MAX_BYTES >> 20} MiB"
        raise CallError(f"the workdir is over the limit of {limit}; leave some out with `ignore`")


def read_tree(top: Path, ignore: Sequence[str], known: Mapping[str, TreeEntry] | None = None) -> Tree:
    """Returns a folder's contents. Raises `OSError`, or `CallError` if they are over the limit.

    An entry that equals the one in `known` is replaced by it, so that the two trees share its memory.
    """
    tree: Tree = {}
    size = 0
    pending = [""]
    while pending:
        folder = pending.pop()
        with os.scandir(top / folder) as listing:
            children = list(listing)
        for child in children:
            path = folder + child.name
            if is_ignored(path, ignore):
                continue
            status = child.stat(follow_symlinks=False)
            size += status.st_size
            check_size(len(tree) + 1, size)
            if child.is_symlink():
                entry = TreeEntry("link", os.fsencode(Path(child).readlink()))
            elif child.is_dir():
                entry = FOLDER
                pending.append(f"{path}/")
            elif child.is_file():
                kind: FileKind = "executable" if status.st_mode & stat.S_IXUSR else "file"
                entry = TreeEntry(kind, _content(Path(child), (known or {}).get(path, FOLDER).data))
            else:
                continue  # a socket or a pipe holds nothing
            tree[path] = known[path] if known and known.get(path) == entry else entry
    return tree


def _content(path: Path, likely: bytes) -> bytes:
    """Returns a file's bytes. If they are the `likely` ones, no second copy of them is made."""
    with path.open("rb") as file:
        starts = range(0, len(likely), _CHUNK_BYTES)
        starts_alike = all(file.read(_CHUNK_BYTES) == likely[at : at + _CHUNK_BYTES] for at in starts)
        if starts_alike and not file.read(1):
            return likely
    return path.read_bytes()


def write_tree(tree: Tree, top: Path) -> None:
    """Writes a tree into a new folder.

    The folder's parent must exist. That keeps a late trial from recreating what the run has removed.
    """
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
    """Returns the tree with these entries added, and with the folders that they need.

    Raises `CallError` for a path that could lead out of the tree, since a stored run may come from anywhere.
    """
    tree = dict(tree)
    for path, entry in entries:
        if not _is_plain_relative_path(path):
            raise CallError(f"{quote_briefly(path)} is not a path inside the workdir, such as docs/page.md")
        tree[path] = entry
    for path in list(tree):
        for folder in folders_above(path):
            if tree.setdefault(folder, FOLDER) != FOLDER:
                raise CallError(
                    f"{quote_briefly(path)} is inside {quote_briefly(folder)}, which is not a folder"
                )
    return tree


def _is_plain_relative_path(path: str) -> bool:
    parts = path.split("/")
    is_normalized = parts == list(Path(path).parts)
    return is_normalized and not Path(path).anchor and ".." not in parts and "\0" not in path


def with_files(tree: Tree, files: Mapping[str, str] | None) -> Tree:
    """Returns the tree with a case's files added. One that replaces an executable is executable too."""
    if not files:
        return tree

    def entry(path: str, text: str) -> TreeEntry:
        was_executable = tree.get(path, FOLDER).kind == "executable"
        return TreeEntry("executable" if was_executable else "file", text.encode(errors="backslashreplace"))

    return with_entries(tree, ((path, entry(path, text)) for path, text in files.items()))


def check_files(tree: Tree, files: Mapping[str, str] | None) -> None:
    """Raises `EvalError` if a case's files can't be added to the tree."""
    try:
        with_files(tree, files)
    except CallError as error:
        raise EvalError(f"`files`: {error}") from None

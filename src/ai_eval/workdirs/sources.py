"""Reads a suite's workdir from a folder or from a git revision."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ai_eval.core.blobs import FileKind
from ai_eval.core.errors import CallError
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.git import Git, GitError
from ai_eval.workdirs.tree import (
    ALWAYS_IGNORED,
    Tree,
    TreeEntry,
    Workdir,
    check_size,
    folders_above,
    is_ignored,
    read_tree,
    with_entries,
)

_KINDS_BY_GIT_MODE: dict[bytes, FileKind] = {b"100755": "executable", b"120000": "link"}
# Git sets these for a hook. They are relative to the hook's folder, and would be wrong in the module's.
_GIT_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class _GitFile(NamedTuple):
    """One file in the listing of a git revision."""

    path: str
    kind: FileKind
    object_id: bytes
    size: int


def read_workdir(setting: Any, here: Path, environ: Mapping[str, str]) -> Workdir:
    """Returns the workdir that a setting names, or raises `EvalError`. `here` is the module's folder."""
    options = setting if isinstance(setting, Mapping) else {"path": setting}
    path = options.get("path")
    revision = options.get("git")
    patterns = [pattern.removeprefix("./").rstrip("/") for pattern in options.get("ignore", ())]
    ignore = (*ALWAYS_IGNORED, *patterns)
    try:
        if revision is not None:
            tree = with_entries({}, _read_revision(revision, path, here, ignore, environ))
        elif path is not None:
            tree = read_tree(here / path, ignore)
        else:
            tree = {}
    except CallError as error:
        raise EvalError(str(error)) from None
    except GitError as error:
        fix = "Check the name; a shallow clone needs that revision fetched."
        raise EvalError(Problem(f"git can't give the workdir at '{revision}': {error}", fix=fix)) from None
    except OSError as error:
        message = f"the workdir can't be read: {error.strerror}: {error.filename}"
        raise EvalError(Problem(message, fix="It is a folder, relative to the module.")) from None
    _check_links(tree)
    return Workdir(tree, ignore)


def _check_links(tree: Tree) -> None:
    """Raises `EvalError` for a symbolic link that is absolute or leads out of the workdir."""
    for path, (kind, data) in tree.items():
        if kind == "link":
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(data)))
            if target.partition("/")[0] in ("", ".."):
                message = f"'{path}' links to a place outside the workdir, which trials would share"
                raise EvalError(Problem(message, fix="Put a copy there, or list it under `ignore`."))


def _read_revision(
    revision: str, path: Any, here: Path, ignore: tuple[str, ...], environ: Mapping[str, str]
) -> Iterator[tuple[str, TreeEntry]]:
    """Yields the files of a revision. `git archive` is not used, since it drops `export-ignore` files."""
    git = Git(here, {name: value for name, value in environ.items() if name not in _GIT_HOOK_VARIABLES})
    tree_name = f"{revision}:" if path is None else f"{revision}:./{Path(path).as_posix()}"
    files = list(_list_files(git, tree_name, ignore))
    check_size(len(files), sum(file.size for file in files))
    # For each id, git prints a header line, the content and a newline.
    output = git.run("cat-file", "--batch", input=b"".join(file.object_id + b"\n" for file in files))
    header_start = 0
    for file in files:
        start = output.index(b"\n", header_start) + 1
        end = start + file.size
        yield file.path, TreeEntry(file.kind, output[start:end])
        header_start = end + 1


def _list_files(git: Git, tree_name: str, ignore: tuple[str, ...]) -> Iterator[_GitFile]:
    listing = git.run("ls-tree", "-rzl", "--full-tree", "--end-of-options", tree_name)
    for line in listing.split(b"\0")[:-1]:
        details, _, name = line.partition(b"\t")
        mode, object_type, object_id, size = details.split()
        path = os.fsdecode(name)
        ignored = any(is_ignored(part, ignore) for part in (*folders_above(path), path))
        if object_type == b"blob" and not ignored:
            yield _GitFile(path, _KINDS_BY_GIT_MODE.get(mode, "file"), object_id, int(size))

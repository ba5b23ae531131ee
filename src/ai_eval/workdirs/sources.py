"""Where a suite's workdir comes from: a folder, or a git revision."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ai_eval.core.errors import CallError
from ai_eval.core.results import FileKind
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

_KINDS: dict[bytes, FileKind] = {b"100755": "executable", b"120000": "link"}
# A git hook sets these, as paths from another folder than ours.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def read_workdir(given: Any, here: Path, environ: Mapping[str, str]) -> Workdir:
    """`given` is a suite's `workdir`, and `here` its module's folder. Raises `EvalError`."""
    options = given if isinstance(given, Mapping) else {"path": given}
    path, revision = options.get("path"), options.get("git")
    ignore = (*ALWAYS_IGNORED, *(each.removeprefix("./").rstrip("/") for each in options.get("ignore", ())))
    try:
        if revision is not None:
            tree = with_entries({}, _at_revision(revision, path, here, ignore, environ))
        else:
            tree = {} if path is None else read_tree(here / path, ignore)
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
    for path, (kind, data) in tree.items():
        if kind == "link":
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(data)))
            if target.partition("/")[0] in ("", ".."):
                message = f"'{path}' links to a place outside the workdir, which trials would share"
                raise EvalError(Problem(message, fix="Put a copy there, or list it under `ignore`."))


def _at_revision(
    revision: str, path: Any, here: Path, ignore: tuple[str, ...], environ: Mapping[str, str]
) -> Iterator[tuple[str, TreeEntry]]:
    """Not by `git archive`, which obeys `export-ignore`."""
    git = Git(here, {name: value for name, value in environ.items() if name not in _OF_A_HOOK})
    place = f"{revision}:" if path is None else f"{revision}:./{Path(path).as_posix()}"
    files = []
    for line in git.run("ls-tree", "-rzl", "--full-tree", "--end-of-options", place).split(b"\0")[:-1]:
        about, _, name = line.partition(b"\t")
        mode, kind, blob, size = about.split()
        file = os.fsdecode(name)
        if kind == b"blob" and not any(is_ignored(each, ignore) for each in (*folders_above(file), file)):
            files.append((file, _KINDS.get(mode, "file"), blob, int(size)))
    check_size(len(files), sum(each[3] for each in files))
    contents = git.run("cat-file", "--batch", input=b"".join(each[2] + b"\n" for each in files))
    end = -1
    for file, file_kind, _, length in files:
        start = contents.index(b"\n", end + 1) + 1
        end = start + length
        yield file, TreeEntry(file_kind, contents[start:end])

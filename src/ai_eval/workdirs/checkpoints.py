"""The files that steps kept: how they are held while a trial runs, and their stored form."""

from ai_eval.core.blobs import Blobs, Checkpoint, blob_digest
from ai_eval.core.errors import CallError
from ai_eval.workdirs.tree import MAX_BYTES, Tree, TreeEntry, with_entries

MAX_CHECKPOINTS = 200


class Checkpoints:
    """The workdir at each step that kept it. A file that several steps have is in memory once."""

    def __init__(self) -> None:
        self.trees: dict[int, Tree] = {}
        self._entries: dict[TreeEntry, TreeEntry] = {}
        self._size = 0

    def add(self, step: int, tree: Tree, start: Tree) -> None:
        """Keeps a step's files, or raises `CallError` past the limits."""
        for path, entry in tree.items():
            if start.get(path) != entry:
                self._size += 0 if entry in self._entries else len(entry.data)
                tree[path] = self._entries.setdefault(entry, entry)
        if len(self.trees) >= MAX_CHECKPOINTS or self._size > MAX_BYTES:
            limit = f"{MAX_CHECKPOINTS} checkpoints or {MAX_BYTES >> 20} MiB"
            raise CallError(f"the files that its steps keep are over the limit of {limit}")
        self.trees[step] = tree


def stored_checkpoint(step: int, tree: Tree, start: Tree, blobs: Blobs) -> Checkpoint:
    """Returns how a step's files differ from `start`, and adds their contents to `blobs`."""
    checkpoint = Checkpoint(step, removed=sorted(start.keys() - tree))
    for path, entry in sorted(tree.items()):
        if start.get(path) != entry:
            digest = blob_digest(entry.data)
            checkpoint.files[path] = (entry.kind, digest)
            if digest:
                blobs[digest] = entry.data
    return checkpoint


def tree_at(checkpoint: Checkpoint, start: Tree, blobs: Blobs) -> Tree:
    """Returns the files of a stored checkpoint. Raises `CallError` if they can't be rebuilt."""
    removed = set(checkpoint.removed)
    remaining = {path: entry for path, entry in start.items() if path not in removed}
    files = checkpoint.files.items()
    return with_entries(
        remaining, ((path, TreeEntry(kind, content_of(digest, blobs))) for path, (kind, digest) in files)
    )


def content_of(digest: str, blobs: Blobs) -> bytes:
    """Returns a blob's bytes, or raises `CallError` if the run lacks them."""
    if digest and not blobs.get(digest):
        raise CallError("the run lacks the content of an image or a file")
    return blobs.get(digest, b"")

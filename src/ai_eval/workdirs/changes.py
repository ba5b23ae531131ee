"""What a trial did to its workdir: the files, the diff, and their stored form."""

import difflib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from ai_eval.core.blobs import Blobs, blob_digest
from ai_eval.core.trial import FileChange, Loss, Work
from ai_eval.workdirs.checkpoints import content_of
from ai_eval.workdirs.tree import FOLDER, Tree, TreeEntry, with_entries

MAX_STORED_BYTES = 1024**2
MAX_STORED_FILES = 1000
MAX_STORED_DIFF = 50_000
# Aligning two texts takes quadratic time and memory. Longer ones get a count of lines, and no diff.
_MAX_LINES_DIFFED = 20_000

Mask = Callable[[str], str]


class _FileDiff(NamedTuple):
    """One file's unified diff, and how many lines it adds and removes."""

    text: str = ""
    added: int = 0
    removed: int = 0


class Changes:
    """The differences between a workdir before and after a trial."""

    def __init__(self, before: Tree, after: Tree) -> None:
        self.before = before
        self.after = after
        self._paths = sorted(path for path in before.keys() | after if before.get(path) != after.get(path))
        self.files = [path for path in self._paths if self._versions(path) != (None, None)]
        """The paths that differ, except those of folders, which git does not count either."""

    def _versions(self, path: str) -> tuple[TreeEntry | None, TreeEntry | None]:
        """Returns the file at a path before and after the trial."""
        return _file_at(self.before, path), _file_at(self.after, path)

    @cached_property
    def _diffs(self) -> dict[str, _FileDiff]:
        return {path: _diff_file(path, *self._versions(path)) for path in self.files}

    @property
    def diff(self) -> str:
        """The unified diff of all files."""
        return "".join(diff.text for diff in self._diffs.values())

    @property
    def lines(self) -> int:
        """The number of lines added plus the number removed."""
        return sum(diff.added + diff.removed for diff in self._diffs.values())

    def stored(self, start: str, mask: Mask, blobs: Blobs) -> tuple[Work, Loss | None]:
        """Returns the changes as a run stores them, and why the files' contents are left out, if they are.

        `start` is the digest of the suite's workdir. A content that is among `blobs` is only named.
        """
        loss = self._loss(mask, blobs)
        paths = self._paths[:MAX_STORED_FILES]
        files = [self._file_change(path, mask, blobs, with_content=loss is None) for path in paths]
        diff = self.masked_diff(mask)
        if len(diff) > MAX_STORED_DIFF:
            diff = diff[:MAX_STORED_DIFF] + "\n… the rest is left out\n"
        return Work(start=start, changed=len(self.files), files=files, diff=diff), loss

    def _loss(self, mask: Mask, blobs: Blobs) -> Loss | None:
        """Returns why the contents can't all be stored exactly as they are, or None if they can."""
        contents = [self.after[path].data for path in self._paths if path in self.after]
        contents = [content for content in contents if blob_digest(content) not in blobs]
        if len(self._paths) > MAX_STORED_FILES or sum(map(len, contents)) > MAX_STORED_BYTES:
            return "large"
        texts = self._paths + [content.decode(errors="replace") for content in contents]
        if any(mask(text) != text for text in texts):
            return "masked"
        return None

    def masked_diff(self, mask: Mask) -> str:
        """Returns the diff with secrets masked.

        Files are masked before they are compared. In a diff, the sign at the start of each line would keep
        a secret of several lines from being recognized.
        """
        texts = []
        for path in self.files[:MAX_STORED_FILES]:
            old, new = self._versions(path)
            masked = _masked(old, mask), _masked(new, mask)
            diff = self._diffs[path] if masked == (old, new) else _diff_file(path, *masked)
            texts.append(diff.text)
        return mask("".join(texts))

    def _file_change(self, path: str, mask: Mask, blobs: Blobs, with_content: bool) -> FileChange:
        diff = self._diffs.get(path, _FileDiff())
        change = FileChange(mask(path), "changed", lines_added=diff.added, lines_removed=diff.removed)
        if path not in self.after:
            change.change = "removed"
            change.kind = self.before[path].kind
            return change
        if path not in self.before:
            change.change = "added"
        entry = self.after[path]
        change.kind = entry.kind
        if (digest := blob_digest(entry.data)) in blobs:
            change.blob = digest
        elif with_content:
            text = _as_text(entry.data)
            if text is None:
                change.data = entry.data
            else:
                change.text = text
        return change


def apply_changes(work: Work, start: Tree, blobs: Blobs) -> Tree:
    """Returns the workdir as a stored trial left it."""
    removed = {file.path for file in work.files if file.change == "removed"}
    remaining = {path: entry for path, entry in start.items() if path not in removed}
    written = [
        (file.path, TreeEntry(file.kind, content_of(file.blob, blobs) or file.data or file.text.encode()))
        for file in work.files
        if file.change != "removed"
    ]
    return with_entries(remaining, written)


def _file_at(tree: Tree, path: str) -> TreeEntry | None:
    entry = tree.get(path)
    return None if entry == FOLDER else entry


def _as_text(data: bytes) -> str | None:
    """Returns a file's content as text, or None if it is binary."""
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def _masked(entry: TreeEntry | None, mask: Mask) -> TreeEntry | None:
    if entry is None:
        return None
    text = _as_text(entry.data)
    return entry if text is None else TreeEntry(entry.kind, mask(text).encode())


def _diff_file(path: str, old: TreeEntry | None, new: TreeEntry | None) -> _FileDiff:
    old_name = f"a/{path}" if old else "/dev/null"
    new_name = f"b/{path}" if new else "/dev/null"
    header = f"--- {old_name}\n+++ {new_name}\n"
    if old and new and old.kind != new.kind:
        header += f"\\ {old.kind} became {new.kind}\n"
    old_data = old.data if old else b""
    new_data = new.data if new else b""
    if old_data == new_data:
        return _FileDiff(header)
    before = old_data.splitlines(keepends=True)
    after = new_data.splitlines(keepends=True)
    is_long = max(len(before), len(after)) > _MAX_LINES_DIFFED
    if is_long or _as_text(old_data) is None or _as_text(new_data) is None:
        added, removed = _count_changed_lines(before, after)
        return _FileDiff(f"{header}\\ The file is binary or very long, and differs\n", added, removed)
    lines = list(_hunks([line.decode() for line in before], [line.decode() for line in after]))
    signs = Counter(line[0] for line in lines)
    body = "".join(line if line[-1] == "\n" else f"{line}\n\\ No newline at end of file\n" for line in lines)
    return _FileDiff(header + body, added=signs["+"], removed=signs["-"])


def _count_changed_lines(before: list[bytes], after: list[bytes]) -> tuple[int, int]:
    """Returns an estimate of the lines added and removed, without aligning the two files."""
    old_lines = Counter(before)
    new_lines = Counter(after)
    if old_lines == new_lines:  # the same lines in another order
        moved = sum(old != new for old, new in zip(before, after, strict=True))
        return moved, moved
    return (new_lines - old_lines).total(), (old_lines - new_lines).total()


class _FewestEditsMatcher(difflib.SequenceMatcher[str]):
    """Aligns two files with the fewest edits.

    difflib's own matching can take a minute on a long file, and reports lines that did not change.
    """

    def __init__(self, before: list[str], after: list[str]) -> None:
        from rapidfuzz.distance import Indel

        super().__init__()
        self._blocks = Indel.opcodes(before, after).as_matching_blocks()

    def get_matching_blocks(self) -> list[difflib.Match]:
        return [difflib.Match(block.a, block.b, block.size) for block in self._blocks]


def _hunks(before: list[str], after: list[str]) -> Iterator[str]:
    """Yields the lines of a unified diff, without its header."""
    for hunk in _FewestEditsMatcher(before, after).get_grouped_opcodes():
        _, old_start, _, new_start, _ = hunk[0]
        _, _, old_end, _, new_end = hunk[-1]
        yield f"@@ -{_line_range(old_start, old_end)} +{_line_range(new_start, new_end)} @@\n"
        for operation, old_start, old_end, new_start, new_end in hunk:
            if operation == "equal":
                yield from (f" {line}" for line in before[old_start:old_end])
            else:
                yield from (f"-{line}" for line in before[old_start:old_end])
                yield from (f"+{line}" for line in after[new_start:new_end])


def _line_range(start: int, end: int) -> str:
    """Returns a range as a hunk's header has it. Lines count from 1; an empty range names the line before."""
    first_line = start + 1 if end > start else start
    return f"{first_line},{end - start}"

"""What a trial did to its workdir: the files, the diff, and their stored form."""

import difflib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

from ai_eval.core.results import FileChange, Loss, Work
from ai_eval.workdirs.tree import FOLDER, Tree, TreeEntry, with_entries

MAX_STORED_BYTES = 1024**2
MAX_STORED_FILES = 1000
MAX_STORED_DIFF = 50_000
# Lining up two texts takes quadratic time and memory. Longer ones get a count of lines, and no diff.
_MAX_LINES_DIFFED = 20_000
_NOTHING = TreeEntry("file")

Clean = Callable[[str], str]


class Changes:
    def __init__(self, before: Tree, after: Tree) -> None:
        self.before, self.after = before, after
        self._paths = sorted(path for path in before.keys() | after if before.get(path) != after.get(path))
        self.files = [path for path in self._paths if self._sides(path) != (None, None)]

    def _sides(self, path: str) -> tuple[TreeEntry | None, TreeEntry | None]:
        """As to git, a folder is no file."""
        old, new = (
            None if tree.get(path) == FOLDER else tree.get(path) for tree in (self.before, self.after)
        )
        return old, new

    @cached_property
    def _compared(self) -> dict[str, tuple[str, int, int]]:
        return {path: _compare(path, *self._sides(path)) for path in self.files}

    @property
    def diff(self) -> str:
        return "".join(diff for diff, _, _ in self._compared.values())

    @property
    def lines(self) -> int:
        """Added and removed together."""
        return sum(added + removed for _, added, removed in self._compared.values())

    def stored(self, start: str, mask: Clean) -> tuple[Work, Loss | None]:
        """Contents are kept only if all of them can be, as they are."""
        new = [self.after[path].data for path in self._paths if path in self.after]
        loss: Loss | None = None
        if len(self._paths) > MAX_STORED_FILES or sum(map(len, new)) > MAX_STORED_BYTES:
            loss = "large"
        elif any(
            mask(text) != text for text in (*self._paths, *(each.decode(errors="replace") for each in new))
        ):
            loss = "masked"
        files = [self._change(path, mask, whole=not loss) for path in self._paths[:MAX_STORED_FILES]]
        diff = self.masked_diff(mask)
        cut = diff if len(diff) <= MAX_STORED_DIFF else diff[:MAX_STORED_DIFF] + "\n… the rest is left out\n"
        return Work(start, len(self.files), files, cut), loss

    def masked_diff(self, mask: Clean) -> str:
        """Files are masked before they are compared: a diff's margin would hide a secret of several lines."""
        diffs = []
        for path in self.files[:MAX_STORED_FILES]:
            sides = self._sides(path)
            old, new = (each and _masked(each, mask) for each in sides)
            diffs.append((self._compared[path] if (old, new) == sides else _compare(path, old, new))[0])
        return mask("".join(diffs))

    def _change(self, path: str, mask: Clean, whole: bool) -> FileChange:
        _, added, removed = self._compared.get(path, ("", 0, 0))
        if (entry := self.after.get(path)) is None:
            return FileChange(mask(path), "removed", self.before[path].kind, added, removed)
        change = FileChange(
            mask(path), "changed" if path in self.before else "added", entry.kind, added, removed
        )
        if whole:
            text = _text(entry.data)
            change.text, change.data = text or "", entry.data if text is None else b""
        return change


def applied(work: Work, start: Tree) -> Tree:
    """The workdir as a stored trial left it."""
    removed = {each.path for each in work.files if each.change == "removed"}
    return with_entries(
        {path: entry for path, entry in start.items() if path not in removed},
        (
            (each.path, TreeEntry(each.kind, each.data or each.text.encode()))
            for each in work.files
            if each.change != "removed"
        ),
    )


def _text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def _masked(entry: TreeEntry, mask: Clean) -> TreeEntry:
    text = _text(entry.data)
    return entry if text is None else TreeEntry(entry.kind, mask(text).encode())


def _compare(path: str, old: TreeEntry | None, new: TreeEntry | None) -> tuple[str, int, int]:
    """One file's diff, and how many lines it adds and removes."""
    head = f"--- {f'a/{path}' if old else '/dev/null'}\n+++ {f'b/{path}' if new else '/dev/null'}\n"
    if old and new and old.kind != new.kind:
        head += f"\\ {old.kind} became {new.kind}\n"
    contents = [(each or _NOTHING).data for each in (old, new)]
    before, after = (each.splitlines(keepends=True) for each in contents)
    if before == after:
        return head, 0, 0
    if max(len(before), len(after)) > _MAX_LINES_DIFFED or None in map(_text, contents):
        was, now = Counter(before), Counter(after)
        added, removed = (now - was).total(), (was - now).total()
        moved = sum(a != b for a, b in zip(before, after, strict=True)) if was == now else 0
        return f"{head}\\ The file is binary or very long, and differs\n", added + moved, removed + moved
    lines = list(_hunks([*map(bytes.decode, before)], [*map(bytes.decode, after)]))
    signs = Counter(line[0] for line in lines)
    body = "".join(line if line[-1] == "\n" else f"{line}\n\\ No newline at end of file\n" for line in lines)
    return head + body, signs["+"], signs["-"]


class _FewestEdits(difflib.SequenceMatcher[str]):
    """difflib's own matching can take a minute on a long file, and counts lines that did not change."""

    def __init__(self, before: list[str], after: list[str]) -> None:
        from rapidfuzz.distance import Indel

        super().__init__()
        self._blocks = Indel.opcodes(before, after).as_matching_blocks()

    def get_matching_blocks(self) -> list[difflib.Match]:
        return [difflib.Match(each.a, each.b, each.size) for each in self._blocks]


def _hunks(before: list[str], after: list[str]) -> Iterator[str]:
    def span(start: int, end: int) -> str:
        return f"{start + (end > start)},{end - start}"

    for hunk in _FewestEdits(before, after).get_grouped_opcodes():
        yield f"@@ -{span(hunk[0][1], hunk[-1][2])} +{span(hunk[0][3], hunk[-1][4])} @@\n"
        for kind, old_start, old_end, new_start, new_end in hunk:
            yield from ((" " if kind == "equal" else "-") + line for line in before[old_start:old_end])
            yield from ("+" + line for line in after[new_start:new_end] if kind != "equal")

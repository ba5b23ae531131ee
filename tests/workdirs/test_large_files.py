"""A workdir's files are archived and compared in slices, which must not show in the result."""

import pytest

from ai_eval.util.secrets import Masker
from ai_eval.workdirs import archive, tree
from ai_eval.workdirs.archive import WorkdirArchive
from ai_eval.workdirs.tree import FOLDER, TreeEntry, Workdir, read_tree

SECRET = "hunter2-hunter2"


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(archive, "_SLICE_BYTES", 6)
    monkeypatch.setattr(tree, "_CHUNK_BYTES", 4)


def test_an_archived_workdir_is_found_as_it_was(tmp_path):
    files = {f'é "/{size}': TreeEntry("executable", bytes(range(240, 240 + size))) for size in range(14)}
    workdir = Workdir({'é "': FOLDER, **files})
    WorkdirArchive(tmp_path).keep(workdir, Masker({}))
    assert WorkdirArchive(tmp_path).find(workdir.digest).tree == workdir.tree


def test_a_secret_across_slices_or_in_a_path_is_not_archived(tmp_path):
    for path, text in (("a", f"a key is {SECRET}."), (SECRET, "")):
        workdir = Workdir({path: TreeEntry("file", text.encode())})
        WorkdirArchive(tmp_path).keep(workdir, Masker({}, [SECRET]))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("before", [b"", b"12345678", b"123456789"])
def test_every_change_to_a_known_file_is_seen(tmp_path, before):
    for now in (before, before + b"0", before[:-1], before[:4], before[:-1] + b"x", b""):
        (tmp_path / "a").write_bytes(now)
        assert read_tree(tmp_path, (), {"a": TreeEntry("file", before)}) == {"a": TreeEntry("file", now)}

"""Writing a report or a run through a symbolic link."""

import pytest

from ai_eval.util.errors import EvalError
from ai_eval.util.files import write_file


@pytest.fixture
def link(tmp_path):
    """A link to a link to kept/report, which holds an earlier report."""
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/report").write_text("earlier")
    (tmp_path / "kept/newest").symlink_to("report")
    (tmp_path / "link").symlink_to("kept/newest")
    return tmp_path / "link"


def test_a_failure_midway_keeps_the_file_behind_a_link(link):
    def pieces():
        yield b"half"
        raise OSError(28, "No space left on device")

    with pytest.raises(EvalError, match="link: can't be written: No space"):
        write_file(link, pieces())
    assert link.read_text() == "earlier"
    assert sorted(path.name for path in link.resolve().parent.iterdir()) == ["newest", "report"]


def test_a_link_stays_a_link_and_its_file_keeps_its_mode(link):
    link.chmod(0o600)
    write_file(link, b"new")
    assert (link.is_symlink(), link.read_text(), link.stat().st_mode & 0o777) == (True, "new", 0o600)
    link.resolve().unlink()
    write_file(link, b"again")
    assert (link.is_symlink(), link.read_text()) == (True, "again")


def test_a_loop_of_links_is_an_error(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(EvalError, match="can't be written"):
        write_file(tmp_path / "loop", b"new")


def test_an_open_file_is_written_in_place(tmp_path):
    with (tmp_path / "out").open("w+") as redirected:
        (tmp_path / "stdout").symlink_to(f"/dev/fd/{redirected.fileno()}")
        write_file(tmp_path / "stdout", b"new")
        assert redirected.read() == "new"


def test_a_run_that_cannot_start_leaves_no_earlier_pass_behind_a_link(project, link):
    project.module("suite = 1 / 0")
    assert project.cli("--all", "--junit", link).code == 2
    assert (link.is_symlink(), (project.root / "kept/report").exists()) == (True, False)

"""A temporary checkout of the base commit. It is a repository of its own, so the user's is only read."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ai_eval.util.git import Git, GitError
from ai_eval.workdirs.temporary import TemporaryFolder

_GIT_TIMEOUT = 600
# Git sets these for a hook. They would point a command in the checkout at the user's repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class BaseError(Exception):
    """The base can't stand for its commit here. `reason` is in our own words; `detail` may quote anything."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason = reason
        self.detail = detail


@dataclass(frozen=True)
class WorkingTree:
    """The user's repository, with the environment as it was before any of the project's code ran."""

    top: Path
    environ: Mapping[str, str]

    @classmethod
    def around(cls, folder: Path, environ: Mapping[str, str]) -> "WorkingTree":
        environ = {name: value for name, value in environ.items() if name not in _HOOK_VARIABLES}
        top = Git(folder, environ).ask("rev-parse", "--show-toplevel")
        if not top:
            raise BaseError("the project is not in a git repository that git can read")
        return cls(Path(top).resolve(), environ)

    @property
    def git(self) -> Git:
        return Git(self.top, self.environ, _GIT_TIMEOUT)


class Checkout:
    """Owns a temporary folder. It is gone after `close`, and also if this process is killed."""

    def __init__(self, tree: WorkingTree, commit: str) -> None:
        self.tree = tree
        self.commit = commit
        self.temporary = TemporaryFolder(prefix="ai-eval-base-")
        self.folder = self.temporary.path
        self.top = self.folder / "checkout" / (tree.top.name or "repository")

    def fill(self, fetch_config: Mapping[str, str]) -> None:
        """Writes the commit's files. `fetch_config` has git's settings for a fetch, which no file gets."""
        try:
            self.top.mkdir(parents=True)
            object_format = "sha1" if len(self.commit) == 40 else "sha256"
            self._git("init", "--quiet", "--template=", f"--object-format={object_format}")
            if not self._borrow_objects():
                self._fetch(fetch_config)
                self._git("read-tree", "--reset", "-u", self.commit)
            self._git("update-ref", "--no-deref", "HEAD", self.commit)
        except (GitError, OSError) as error:
            raise BaseError(f"git could not check out `{self.commit[:7]}`", str(error)) from None

    def _git(self, *arguments: str) -> None:
        git = Git(self.top, self.tree.environ, _GIT_TIMEOUT)
        git.run("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", *arguments)

    def _borrow_objects(self) -> bool:
        """Checks out from the user's objects. Returns False if a shallow or partial clone lacks some."""
        objects = self.tree.top / self.tree.git.ask("rev-parse", "--git-path", "objects")
        alternates = self.top / ".git/objects/info/alternates"
        alternates.write_bytes(os.fsencode(objects) + b"\n")
        try:
            self._git("read-tree", "--reset", "-u", self.commit)
        except GitError:
            alternates.unlink()
            return False
        return True

    def _fetch(self, config: Mapping[str, str]) -> None:
        url = self.tree.git.ask("remote", "get-url", "origin")
        if not url:
            raise GitError("this clone lacks the commit, and has no remote `origin` to fetch it from")
        # The environment keeps a token out of the list of processes.
        environ = {**self.tree.environ, "GIT_TERMINAL_PROMPT": "0"}
        first = int(environ.get("GIT_CONFIG_COUNT") or 0)
        for number, (key, value) in enumerate(config.items(), first):
            environ |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        environ["GIT_CONFIG_COUNT"] = str(first + len(config))
        # It runs in the user's folder, since the URL may be a relative path.
        Git(self.tree.top, environ, _GIT_TIMEOUT).run(
            *("-c", f"core.hooksPath={os.devnull}", "-c", "maintenance.auto=false"),
            f"--git-dir={self.top / '.git'}",
            *("fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", url),
            self.commit,
        )

    def changed_files(self) -> list[str]:
        """Returns the paths at which the working tree differs from the commit, but for ignored files."""
        both = (f"--git-dir={self.top / '.git'}", f"--work-tree={self.tree.top}", "--no-optional-locks")
        git = self.tree.git
        try:
            edited = _paths(git.run(*both, "diff", "--name-only", "--no-renames", "-z"))
            on_base = _paths(git.run(*both, "ls-files", "-z"))
            here = _paths(git.run("ls-files", "--cached", "--others", "--exclude-standard", "-z"))
        except (GitError, OSError) as error:
            raise BaseError("git could not list what has changed", str(error)) from None
        return sorted(edited | (here - on_base))

    def share_keys(self, project_root: Path, env_file: str) -> list[str]:
        """Copies an ignored `.env` or `env_file`, which hold keys, to the checkout. Returns their texts."""
        root = project_root.resolve()
        texts = []
        for file in dict.fromkeys(
            (root / ".env", self.tree.top / ".env", Path(os.path.normpath(root / env_file)))
        ):
            if not file.is_relative_to(self.tree.top):
                continue
            copy = self.top / file.relative_to(self.tree.top)
            if file.is_file() and not copy.exists() and self.tree.git.ask("check-ignore", str(file)):
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(file.read_bytes())
                texts.append(file.read_text("latin-1"))
        return texts

    def close(self) -> None:
        self.temporary.close()


def _paths(listing: bytes) -> set[str]:
    return {os.fsdecode(path) for path in listing.split(b"\0") if path}

"""The one way to call git."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct


class GitError(Exception):
    """Git ran and failed. The message is git's own reason."""


class Git(Struct, frozen=True):
    """Runs git in one folder. By default, that is the process's own folder and environment."""

    folder: Path | None = None
    environ: Mapping[str, str] | None = None
    timeout: float | None = None

    def run(self, *arguments: str, input: bytes = b"") -> bytes:
        """Returns what git prints. Raises `GitError` if git fails, and `OSError` if it can't be started."""
        command = ["git", *arguments]
        try:
            result = subprocess.run(
                command,
                cwd=self.folder,
                env=self.environ,
                input=input,
                capture_output=True,
                timeout=self.timeout,
            )
        except subprocess.TimeoutExpired:
            raise GitError(f"git gave no answer in {self.timeout} seconds") from None
        if result.returncode:
            raise GitError(result.stderr.decode(errors="replace").strip().removeprefix("fatal: "))
        return result.stdout

    def ask(self, *arguments: str) -> str:
        """Returns what git prints as text, or "" if it fails, as it does outside a repository."""
        try:
            return self.run(*arguments).decode(errors="replace").strip()
        except (GitError, OSError):
            return ""

"""The browsers that are signed in. Each has an empty file in the data folder, so a restart keeps it in."""

import hmac
import secrets
import time
from dataclasses import dataclass
from pathlib import Path

from ai_eval.store.database import StoreError
from ai_eval.store.folder import make_data_folder
from ai_eval.util.errors import Problem

COOKIE = "ai-eval-session"
SESSION_SECONDS = 30 * 86400


@dataclass(frozen=True)
class Sessions:
    """Gives each browser a cookie of its own, which lapses with time, on signing out, or with the token."""

    data_folder: Path
    token: str

    def begin(self) -> str:
        """Returns the cookie of a new session, and clears lapsed sessions away."""
        cookie = secrets.token_hex(32)
        file = self._file_of(cookie)
        try:
            make_data_folder(self.data_folder)
            file.parent.mkdir(exist_ok=True)
            for other in file.parent.iterdir():
                if not _is_current(other):
                    other.unlink(missing_ok=True)
            file.touch()
        except OSError as error:
            raise self._unwritable(error) from None
        return cookie

    def is_open(self, cookie: str) -> bool:
        return _is_current(self._file_of(cookie))

    def end(self, cookie: str) -> None:
        try:
            self._file_of(cookie).unlink(missing_ok=True)
        except OSError as error:
            raise self._unwritable(error) from None

    def _file_of(self, cookie: str) -> Path:
        """Returns a path that does not give the cookie away, and that another token would not lead to."""
        return (
            self.data_folder / "sessions" / hmac.digest(self.token.encode(), cookie.encode(), "sha256").hex()
        )

    def _unwritable(self, error: OSError) -> StoreError:
        fix = "Set EVAL_DATA_DIR to a folder that can be written to, and has room."
        return StoreError(Problem(f"sessions can't be kept: {error.strerror}", fix=fix))


def _is_current(file: Path) -> bool:
    try:
        return time.time() - file.stat().st_mtime < SESSION_SECONDS
    except OSError:
        return False

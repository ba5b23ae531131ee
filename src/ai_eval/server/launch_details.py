"""What a run of a stored suite was made of. The suite may be edited, so each run has its own file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from ai_eval.store.folder import launch_file
from ai_eval.util.files import write_file


@dataclass(frozen=True)
class LaunchDetails:
    """The models and stored endpoints that a run's subject was to call."""

    models: list[str]
    endpoints: list[str]
    format: Literal[1] = 1

    def save(self, data_folder: Path, run_id: str) -> None:
        write_file(launch_file(data_folder, run_id), msgspec.json.encode(self))

    @classmethod
    def load(cls, data_folder: Path, run_id: str) -> "LaunchDetails | None":
        """Returns None for a run that was started elsewhere, or by a release that kept no details."""
        try:
            return msgspec.json.decode(launch_file(data_folder, run_id).read_bytes(), type=cls)
        except (OSError, msgspec.MsgspecError):
            return None

"""Where a project's stored data is."""

import os
from pathlib import Path


def data_folder(project_root: Path) -> Path:
    """Returns the folder of the database: EVAL_DATA_DIR, or else `.ai-eval` in the project."""
    return configured_data_folder() or project_root / ".ai-eval"


def make_data_folder(folder: Path) -> None:
    """Creates the folder if need be, hidden from git."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):  # A folder that holds other things must not be hidden.
        (folder / ".gitignore").write_text("*\n")


def configured_data_folder() -> Path | None:
    folder = os.environ.get("EVAL_DATA_DIR")
    return Path(folder).absolute() if folder else None


def archive_folder(data: Path) -> Path:
    """Returns the folder that keeps the workdirs which trials started from."""
    return data / "workdirs"


def launch_file(data: Path, run_id: str) -> Path:
    """Returns the file in which the dashboard keeps what it started a run with."""
    return data / "launches" / f"{run_id}.json"

"""`ai-eval prune` removes old runs and their workdirs."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ai_eval.cli.history import open_store
from ai_eval.cli.options import Parser, bounded
from ai_eval.cli.output import say
from ai_eval.store.database import Listed, Store
from ai_eval.store.folder import archive_folder, launch_file
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import pluralize
from ai_eval.workdirs.archive import WorkdirArchive


def main(argv: list[str]) -> int:
    parser = Parser(
        "prune", "Say how much space the stored runs take, and remove old ones with their workdirs."
    )
    add = parser.add_argument
    add("--keep", type=bounded(int, 0, 10**9), metavar="N", help="remove all but the newest N runs")
    add("--older-than", type=bounded(float, 0, 10**5), metavar="DAYS", help="remove only runs of this age")
    add("--dry-run", action="store_true", help="list what would be removed")
    arguments = parser.parse_args(argv)
    with open_store() as store:
        runs = store.listing(sys.maxsize)
        voted_on = store.voted_on()
    say(f"Stored: {_disk_usage(store, len(runs))}.")
    if arguments.keep is None and arguments.older_than is None:
        say("Nothing was removed. Add --keep N or --older-than DAYS.")
        return 0
    limit = datetime.now(UTC) - timedelta(days=arguments.older_than or 0)
    old = [
        run.id
        for run in runs[arguments.keep or 0 :]
        if run.state != "running"
        and (not arguments.older_than or datetime.fromisoformat(run.started) < limit)
    ]
    if spared := voted_on.intersection(old):
        say(f"Keeping {pluralize(len(spared), 'older run')} with votes.")
        old = [id for id in old if id not in spared]
    removed_ids = set(old)
    with open_store() as store:
        unused = _unused_workdirs(store, [run for run in runs if run.id not in removed_ids])
        amount = f"{pluralize(len(old), 'run')} and {pluralize(len(unused), 'workdir')}"
        if arguments.dry_run:
            say("\n".join([*old, f"Would remove {amount}."]))
            return 0
        if old:
            store.delete(old)
    try:
        for file in [*unused, *(launch_file(store.folder, id) for id in old)]:
            file.unlink(missing_ok=True)
    except OSError as error:
        raise EvalError(Problem(f"can't be removed: {error.strerror}", error.filename)) from None
    say(f"Removed {amount}. Left: {_disk_usage(store, len(runs) - len(old))}.")
    return 0


def _unused_workdirs(store: Store, kept_runs: list[Listed]) -> list[Path]:
    """Returns the archived workdirs that no kept run started from."""
    files = WorkdirArchive(archive_folder(store.folder)).files()
    for listed in kept_runs:
        if listed.state == "running" or not files:  # A run in progress may yet need any of them.
            return []
        run = store.get(listed.id)
        if run is None:
            continue
        for suite in run.suites:
            for trial in suite.trials:
                if trial.work:
                    files.pop(trial.work.start, None)
    return list(files.values())


def _disk_usage(store: Store, runs: int) -> str:
    workdirs = WorkdirArchive(archive_folder(store.folder)).files().values()
    return (
        f"{pluralize(runs, 'run')} in {_size(store.folder.glob('runs.db*'))}, "
        f"and {pluralize(len(workdirs), 'workdir')} in {_size(workdirs)}"
    )


def _size(files: Iterable[Path]) -> str:
    from rich.filesize import decimal

    total = 0
    for file in files:
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return decimal(total)

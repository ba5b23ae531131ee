"""The runs of a project. Each trial is written as it finishes, so a run that is killed keeps its work."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ai_eval.core.blobs import fill_in_repeats
from ai_eval.core.run import Run, blobs_in, read_run, run_pieces
from ai_eval.core.trial import Trial
from ai_eval.store.folder import make_data_folder
from ai_eval.store.migrations import DELETE_RUN, MIGRATIONS
from ai_eval.store.summaries import write_summaries
from ai_eval.util.errors import EvalError, NewerFormatError, Problem
from ai_eval.util.json_pieces import encode_copy
from ai_eval.util.spill import LARGE_BYTES, SpillFile


class StoreError(EvalError):
    """The database can't be used, through no fault of the request."""


@dataclass(frozen=True)
class Listed:
    """A run, as `ai-eval runs` lists it."""

    id: str
    started: str
    state: str
    suites: list[str]
    trials: int


class Store:
    """One connection to the database, which is created and migrated at its first use."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file = folder / "runs.db"
        self._connection: sqlite3.Connection | None = None
        self._claims: dict[str, sqlite3.Connection] = {}
        self._blob_holders: dict[str, dict[str, tuple[int, str, int]]] = {}
        """For each run being written, the suite, case and attempt of the trial that has each blob's bytes."""

    @property
    def exists(self) -> bool:
        return self._file.exists()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Yields the connection, and commits on leaving. Any failure becomes a `StoreError`."""
        try:
            self._connection = self._connection or self._open()
            with self._connection:
                yield self._connection
        except (OSError, sqlite3.Error, msgspec.MsgspecError) as error:
            damaged = type(error) is sqlite3.DatabaseError or isinstance(error, msgspec.MsgspecError)
            fix = "Set EVAL_DATA_DIR to a folder that can be written to, and has room."
            if damaged:
                fix = "Move it away to start afresh."
            message = f"the run database can't be used: {getattr(error, 'strerror', None) or error}"
            raise StoreError(Problem(message, str(self._file), fix=fix)) from None

    def rows(self, statement: str, values: Sequence[Any] | Mapping[str, Any] = ()) -> list[tuple[Any, ...]]:
        """Runs one statement as a transaction of its own, and returns its rows."""
        with self.transaction() as database:
            return database.execute(statement, values).fetchall()

    def _open(self) -> sqlite3.Connection:
        make_data_folder(self.folder)
        connection = sqlite3.connect(self._file, timeout=30)
        try:
            if connection.execute("PRAGMA user_version").fetchone()[0] != len(MIGRATIONS):
                self._migrate(connection)
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA cache_size = 64")  # In pages. The system caches the file anyway.
        except BaseException:
            connection.close()
            raise
        return connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        # Under a lock of its own: SQLite does not wait for another process when it switches to WAL.
        with closing(sqlite3.connect(self.folder / "migration.lock", timeout=60)) as lock, connection:
            lock.execute("BEGIN EXCLUSIVE")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > len(MIGRATIONS):
                message = f"it has version {version}, and this ai-eval reads up to {len(MIGRATIONS)}"
                raise NewerFormatError(Problem(message, str(self._file), fix="Upgrade ai-eval."))
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("BEGIN IMMEDIATE")
            for statements in MIGRATIONS[version:]:
                for statement in statements:
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def close(self) -> None:
        for id, claim in self._claims.items():
            claim.close()
            self._claim_file(id).unlink(missing_ok=True)
        if self._connection:
            self._connection.close()
        self._connection = None
        self._claims = {}

    def _claim_file(self, id: str) -> Path:
        return self.folder / f"{id}.lock"

    def claim(self, id: str) -> bool:
        """Marks a run as in progress until `close` or the process ends. Returns False if another has it."""
        with self.transaction():
            if id not in self._claims and (lock := _try_lock(self._claim_file(id))):
                self._claims[id] = lock
        return id in self._claims

    def is_claimed(self, id: str) -> bool:
        """Says whether some process is making this run now."""
        if not self._claim_file(id).exists():
            return False
        if lock := _try_lock(self._claim_file(id)):
            lock.close()
        return lock is None

    def put(self, run: Run, trials: Iterable[tuple[int, Trial]] = ()) -> None:
        """Writes the run, and of its trials only the given ones. A finished run is never changed."""
        without_trials = replace(run, suites=[replace(suite, trials=[]) for suite in run.suites])
        in_trials = [digest for suite in run.suites for trial in suite.trials for digest in trial.blobs]
        names = msgspec.json.encode(list(dict.fromkeys(suite.name for suite in run.suites))).decode()
        started = run.started.astimezone(UTC).isoformat()
        # The document is encoded twice, so that it is never in memory whole.
        size = sum(map(len, run_pieces(without_trials, in_trials)))
        with self.transaction() as database:
            written = database.execute(
                """INSERT INTO runs (id, started, finished, verdict, suites, document)
                VALUES (:id, :started, :finished, :verdict, :names, zeroblob(:size))
                ON CONFLICT (id) DO UPDATE SET
                    finished = :finished, verdict = :verdict, document = zeroblob(:size)
                WHERE NOT finished""",
                {
                    "id": run.id,
                    "started": started,
                    "finished": run.finished,
                    "verdict": run.verdict,
                    "names": names,
                    "size": size,
                },
            )
            if written.rowcount:
                number = _row_number(database, run.id)
                with database.blobopen("runs", "document", number) as blob:  # A bound value is copied twice.
                    for piece in run_pieces(without_trials, in_trials):
                        blob.write(piece)
                self._write_trials(database, run.id, trials)
                write_summaries(database, number, run)

    def put_trials(self, id: str, trials: Iterable[tuple[int, Trial]]) -> None:
        with self.transaction() as database:
            self._write_trials(database, id, trials)

    def _write_trials(
        self, database: sqlite3.Connection, id: str, trials: Iterable[tuple[int, Trial]]
    ) -> None:
        number = _row_number(database, id)
        holders = self._blob_holders.setdefault(id, {})

        def row(suite: int, trial: Trial) -> tuple[Any, ...]:
            key = (suite, trial.case, trial.attempt)
            if trial.blobs:
                blobs = {
                    digest: data if data and holders.setdefault(digest, key) == key else b""
                    for digest, data in trial.blobs.items()
                }
                trial = replace(trial, blobs=blobs)
            return number, *key, encode_copy(trial)

        rows = (row(suite, trial) for suite, trial in trials)
        database.executemany("INSERT OR REPLACE INTO trials VALUES (?, ?, ?, ?, ?)", rows)

    def delete(self, ids: Iterable[str]) -> None:
        """Removes these runs and the votes on them, and frees their space on disk."""
        with self.transaction() as database:
            for id in ids:
                self._blob_holders.pop(id, None)
                for (number,) in database.execute("SELECT number FROM runs WHERE id = ?", (id,)).fetchall():
                    for statement in DELETE_RUN:
                        database.execute(statement, {"number": number})
        with self.transaction() as database:
            database.execute("VACUUM")

    def get(self, id: str) -> Run | None:
        if not self.exists:
            return None
        with self.transaction() as database:
            row = database.execute("SELECT number FROM runs WHERE id = ?", (id,)).fetchone()
            if not row:
                return None
            (number,) = row
            spill = SpillFile()
            with database.blobopen("runs", "document", number, readonly=True) as blob:
                run = read_run(blob, f"{self._file}, run {id}", spill, size=len(blob))
            decode = msgspec.json.Decoder(Trial).decode
            for position, suite in enumerate(run.suites):
                query = "SELECT document FROM trials WHERE run = ? AND suite = ?"
                suite.trials = []
                for (document,) in database.execute(query, (number, position)):
                    suite.trials.append(decode(document))
                    if len(document) >= LARGE_BYTES:
                        spill.take_from(suite.trials[-1])
            try:
                fill_in_repeats(blobs_in(run))
            except ValueError as error:
                raise sqlite3.DatabaseError(error) from None
        for suite in run.suites:
            suite.sort_trials()
        return run

    def listing(self, limit: int, *, unfinished: bool = False) -> list[Listed]:
        """Returns up to `limit` runs, the newest first."""
        if not self.exists:
            return []
        with self.transaction() as database:
            rows = database.execute(
                """SELECT id, started, finished, verdict, suites,
                    (SELECT count(*) FROM trials WHERE run = number)
                FROM runs WHERE NOT (finished AND ?) ORDER BY julianday(started) DESC, number DESC LIMIT ?""",
                (unfinished, limit),
            )
            runs = []
            for id, started, finished, verdict, suites, trials in rows:
                state = run_state(finished, verdict, is_running=not finished and self.is_claimed(id))
                runs.append(Listed(id, started, state, msgspec.json.decode(suites), trials))
            return runs

    def voted_on(self) -> set[str]:
        """Returns the ids of the runs that people have cast votes on."""
        if not self.exists:
            return set()
        with self.transaction() as database:
            voted = "SELECT left_run FROM votes UNION SELECT right_run FROM votes"
            return {id for (id,) in database.execute(f"SELECT id FROM runs WHERE number IN ({voted})")}


def run_state(finished: bool, verdict: str | None, is_running: bool) -> str:
    """Returns the word that lists show for a run."""
    if finished:
        return verdict or "shard"
    return "running" if is_running else "interrupted"


def _row_number(database: sqlite3.Connection, id: str) -> int:
    return int(database.execute("SELECT number FROM runs WHERE id = ?", (id,)).fetchone()[0])


def _try_lock(file: Path) -> sqlite3.Connection | None:
    """Takes a lock, or returns None if another holds it. It is portable, and ends with its process."""
    lock = sqlite3.connect(file, timeout=0.05)
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        lock.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return None
    return lock
